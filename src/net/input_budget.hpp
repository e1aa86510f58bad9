#pragma once

#include <cstddef>
#include <deque>
#include <functional>

#include "util/mutex.hpp"

namespace bloomsrv::net {

/// Limits the total memory of large input buffers. Buffers grow as bytes arrive, never from a
/// length that a client declares. Partially read requests could exhaust the budget and deadlock, so
/// one client at a time may exceed the limit until its request is complete. Thread-safe.
class InputBudget {
 public:
  /// The bytes that one connection has reserved.
  class Reservation {
   public:
    explicit Reservation(InputBudget& budget) : budget_(budget) {}
    ~Reservation() { release(); }
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;

    /// Grows the reservation to `bytes` and returns true, if they are available and no client is
    /// waiting.
    bool try_grow(std::size_t bytes);

    /// Like `try_grow`, but may exceed the limit. If it returns false, `on_granted` is called from
    /// any thread once the reservation has grown.
    bool grow_or_wait(std::size_t bytes, std::function<void()> on_granted);

    void release();

   private:
    friend InputBudget;
    InputBudget& budget_;
    std::size_t bytes_ = 0;
  };

  explicit InputBudget(std::size_t limit_bytes) : limit_bytes_(limit_bytes) {}

 private:
  struct Waiter {
    Reservation* reservation;
    std::size_t bytes;
    std::function<void()> on_granted;
  };

  /// Returns whether a request of up to 1 MiB fits in 1.5 times the limit. This headroom keeps a
  /// few very large requests from blocking smaller ones.
  [[nodiscard]] bool fits_in_headroom(std::size_t bytes) const REQUIRES(mutex_);
  /// Grows `reservation` to `bytes` if they fit, or if `may_overcommit` and no other reservation
  /// exceeds the limit. Returns whether it did.
  bool try_reserve(Reservation& reservation, std::size_t bytes, bool may_overcommit)
      REQUIRES(mutex_);

  const std::size_t limit_bytes_;
  Mutex mutex_;
  std::size_t used_bytes_ GUARDED_BY(mutex_) = 0;
  const Reservation* overcommitted_ GUARDED_BY(mutex_) = nullptr;
  std::deque<Waiter> waiters_ GUARDED_BY(mutex_);
};

}  // namespace bloomsrv::net
