#pragma once

#include <atomic>
#include <functional>
#include <utility>
#include <vector>

#include "util/mutex.hpp"

namespace bloomsrv::engine {

/// Bounds the memory of batches that wait for a store. A client with much input checks it before
/// parsing, so each event loop can exceed the limit by one batch. Thread-safe.
class ScratchBudget {
 public:
  explicit ScratchBudget(std::size_t limit) : limit_(limit) {}

  /// Returns whether usage is below the limit. If not, any thread later calls `wake` once it may
  /// be.
  bool has_capacity_or_subscribe(const std::function<void()>& wake) {
    if (used_bytes_ < limit_) return true;
    const MutexLock lock(mutex_);
    if (used_bytes_ < limit_) return true;
    subscribers_.push_back(wake);
    return false;
  }

  /// Like `has_capacity_or_subscribe`, but also reserves the whole limit and returns that size, so
  /// at most one caller holds it. Returns 0 if the caller must wait.
  std::size_t reserve_all_or_subscribe(const std::function<void()>& wake) {
    const MutexLock lock(mutex_);
    if (used_bytes_ >= limit_) {
      subscribers_.push_back(wake);
      return 0;
    }
    used_bytes_ += limit_;
    return limit_;
  }

  void reserve(std::size_t bytes) { used_bytes_ += bytes; }

  void release(std::size_t bytes) {
    const std::size_t previous_bytes = used_bytes_.fetch_sub(bytes);
    if (previous_bytes < limit_ || previous_bytes - bytes >= limit_) return;
    const MutexLock lock(mutex_);
    for (const std::function<void()>& wake : std::exchange(subscribers_, {})) wake();
  }

 private:
  const std::size_t limit_;
  std::atomic<std::size_t> used_bytes_ = 0;
  Mutex mutex_;
  std::vector<std::function<void()>> subscribers_ GUARDED_BY(mutex_);
};

}  // namespace bloomsrv::engine
