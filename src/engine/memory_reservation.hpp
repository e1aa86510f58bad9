#pragma once

#include <utility>

#include "engine/store_state.hpp"

namespace bloomsrv::engine {

/// Memory that counts against --max-memory for filters that are not in the catalog yet.
class MemoryReservation {
 public:
  explicit MemoryReservation(StoreState& store) : store_(store) {}
  ~MemoryReservation() { release(); }
  MemoryReservation(const MemoryReservation&) = delete;
  MemoryReservation& operator=(const MemoryReservation&) = delete;

  /// Reserves `bytes` more, even past the limit, and returns `is_within_limit()`.
  bool try_grow(std::uint64_t bytes) {
    store_.add_reserved_bytes(bytes);
    bytes_ += bytes;
    return is_within_limit();
  }

  void release() { store_.subtract_reserved_bytes(std::exchange(bytes_, 0)); }

  /// Returns whether this is empty, or the filters and all reservations are within the limit.
  [[nodiscard]] bool is_within_limit() const {
    return bytes_ == 0 || store_.is_within_memory_limit();
  }

 private:
  StoreState& store_;
  std::uint64_t bytes_ = 0;
};

}  // namespace bloomsrv::engine
