#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "storage/names.hpp"

namespace bloomsrv::storage {

/// Estimates the work of replaying the mutations applied so far, as the size of a journal of plain
/// adds that takes as long. A record's own size is no bound: a merge, a create with new settings, a
/// prefix flush or a tick on a large window takes a few bytes and can take milliseconds. The
/// estimate affects only when snapshots start, so it need not be deterministic. Thread-safe.
class ReplayCostMeter {
 public:
  explicit ReplayCostMeter(const Catalog& catalog) : catalog_(catalog) {}

  /// Calls `apply_mutations` and records its duration.
  template <typename Function>
  void measure_call(const Function& apply_mutations) {
    const auto start = std::chrono::steady_clock::now();
    apply_mutations();
    add_duration(std::chrono::steady_clock::now() - start);
  }

  void add_duration(std::chrono::nanoseconds duration) {
    nanoseconds_.fetch_add(duration.count(), std::memory_order_relaxed);
  }

  /// Never decreases. Helper threads compute large merges and free large filters outside
  /// `measure_call`, so those count by the memory that they discard.
  [[nodiscard]] std::uint64_t get_total_bytes() const {
    return nanoseconds_ / nanoseconds_per_journal_byte +
           catalog_.get_discarded_bytes() / filter_bytes_per_journal_byte;
  }

 private:
  // Slower than plain adds, so that their snapshots depend on the journal's size alone.
  static constexpr std::uint64_t nanoseconds_per_journal_byte = 16;
  static constexpr std::uint64_t filter_bytes_per_journal_byte = 4;

  const Catalog& catalog_;
  std::atomic<std::uint64_t> nanoseconds_ = 0;
};

}  // namespace bloomsrv::storage
