#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <optional>

#include "operations/clock.hpp"

namespace bloomsrv::cluster {

inline constexpr engine::Instant max_lease_duration = std::chrono::seconds(1);

/// Chooses the duration of a replica's read lease. A lease lets the replica answer reads from
/// memory, but requires continuous journal syncs and delays the other replicas' write replies by
/// that duration. A lease is therefore requested only while reads are frequent, and is no longer
/// than the database's latency requires.
class LeasePolicy {
 public:
  using Instant = engine::Instant;

  /// With `fixed_duration`, the duration does not adapt to the latency.
  explicit LeasePolicy(std::optional<Instant> fixed_duration)
      : is_fixed_(fixed_duration.has_value()), duration_(fixed_duration.value_or(margin)) {}

  /// Thread-safe. Reads within a millisecond count as one, which limits cache line contention.
  void record_read(Instant arrival_time) {
    const Instant last = last_read_time_.load(std::memory_order_relaxed);
    if (arrival_time < last + std::chrono::milliseconds(1)) return;
    previous_read_time_ = last;
    last_read_time_ = arrival_time;
  }

  /// Adapts the lease duration, which must span from the start of one sync to the end of the next.
  void record_sync_duration(Instant duration) {
    if (is_fixed_) return;
    sync_durations_[sync_count_++ % sync_durations_.size()] = duration;
    std::array sorted = sync_durations_;
    const auto upper_quartile = sorted.begin() + sorted.size() * 3 / 4;
    std::nth_element(sorted.begin(), upper_quartile, sorted.end());
    const Instant target_duration = std::min(*upper_quartile * 5 / 2 + margin, max_lease_duration);
    // Changing a lease locks the journal's head, so small differences are ignored.
    if (target_duration > duration_ + duration_ / 16 || target_duration < duration_ - duration_ / 4)
      duration_ = target_duration;
  }

  /// Returns zero for no lease, in which case each read waits for a sync that starts after it
  /// arrived.
  [[nodiscard]] Instant get_requested_duration(Instant now) const {
    const Instant activity_window = std::max<Instant>(4 * duration_, std::chrono::milliseconds(25));
    return now < previous_read_time_.load() + activity_window ? duration_ : Instant::zero();
  }

 private:
  // Covers the store thread's wake-up latency, and limits the commit rate on a low-latency
  // database.
  static constexpr Instant margin = std::chrono::milliseconds(2);

  const bool is_fixed_;
  Instant duration_;
  std::array<Instant, 16> sync_durations_{};
  std::size_t sync_count_ = 0;
  std::atomic<Instant> last_read_time_ = Instant::min();
  std::atomic<Instant> previous_read_time_ = Instant::min();
};

}  // namespace bloomsrv::cluster
