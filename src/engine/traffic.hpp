#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

namespace bloomsrv::engine {

/// Counts the hits, misses and adds of this process, in total and for the busiest filter names. Its
/// memory is fixed, so busier names evict the counts of others. Thread-safe.
class Traffic {
 public:
  enum Event : std::uint8_t { hit, miss, new_add, repeated_add, rejected_add, event_count };
  using Counts = std::array<std::uint64_t, event_count>;

  struct Stats {
    Counts counts{};
    /// An exponentially decayed item count, only for comparing names.
    std::int64_t recent_weight = 0;
  };

  void record(std::string_view name, const Counts& counts);

  [[nodiscard]] Counts get_totals() const;
  [[nodiscard]] std::optional<Stats> find_stats(std::string_view name) const;
  /// Halves each `recent_weight` for every minute since the last call.
  void decay();

 private:
  using Counters = std::array<std::atomic<std::uint64_t>, event_count>;

  struct alignas(64) Slot {
    /// A hash of the name, or 0 while the slot is free.
    std::atomic<std::uint64_t> key = 0;
    std::atomic<std::int64_t> recent_weight = 0;
    Counters counters{};
  };
  // A name may be in any slot of one set.
  using Set = std::array<Slot, 4>;
  static constexpr std::size_t set_count = 1024;

  Slot* acquire_slot(std::uint64_t key, std::int64_t items);

  const std::unique_ptr<Set[]> sets_ = std::make_unique<Set[]>(set_count);
  // Each thread adds to one of these, which avoids most contention.
  std::array<Slot, 16> totals_{};
  std::atomic<std::int64_t> last_decay_minute_ = 0;
};

}  // namespace bloomsrv::engine
