#pragma once

#include <atomic>
#include <cstdint>
#include <stdexcept>

namespace bloomsrv {

/// A limit on the bytes that several filters reserve together. Thread-safe.
class MemoryBudget {
 public:
  explicit MemoryBudget(std::uint64_t limit = UINT64_MAX) : limit_(limit) {}

  [[nodiscard]] bool try_reserve(std::uint64_t bytes) {
    std::uint64_t used = used_;
    do {
      if (bytes > limit_ || used > limit_ - bytes) return false;
    } while (!used_.compare_exchange_weak(used, used + bytes));
    return true;
  }

  /// Reserves even past the limit.
  void overdraw(std::uint64_t bytes) { used_ += bytes; }
  void release(std::uint64_t bytes) { used_ -= bytes; }

  /// A `limit` below `used()` releases nothing; it only rejects further reservations.
  void set_limit(std::uint64_t limit) { limit_ = limit; }

  [[nodiscard]] std::uint64_t limit() const { return limit_; }
  [[nodiscard]] std::uint64_t used() const { return used_; }

 private:
  std::atomic<std::uint64_t> limit_;
  std::atomic<std::uint64_t> used_ = 0;
};

struct OverBudget : std::runtime_error {
  OverBudget() : std::runtime_error("the filter does not fit in the memory budget") {}
};

}  // namespace bloomsrv
