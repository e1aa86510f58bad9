#pragma once

#include <optional>

#include "catalog/catalog.hpp"

namespace bloomsrv::engine {

/// Derives a store's elapsed time from the machine's clocks, and decides when the catalog needs a
/// ClockUpdate. The const members are thread-safe. The others are for the store's thread.
class Timekeeper {
 public:
  /// An unsynchronized wall clock is trusted once it has not stepped for this long.
  static constexpr Time steady_period_ms = 60'000;

  Timekeeper(const Catalog& catalog, Clock clock) : catalog_(catalog), clock_(std::move(clock)) {}

  [[nodiscard]] Time get_elapsed_time() const {
    return std::max(clock_.read().uptime + uptime_offset_, catalog_.get_time());
  }
  [[nodiscard]] Time get_wall_time() const { return clock_.read().wall; }

  /// Continues elapsed time from the catalog's clock reading. If only the wall clock can tell the
  /// downtime, that counts at once if the clock is synchronized or if the downtime is less than
  /// `max_unconfirmed_downtime`. Otherwise it counts once a ClockUpdate confirms the clock.
  void resume(Time max_unconfirmed_downtime = 0);

  /// Takes elapsed time from the catalog's clock reading, whatever the downtime since.
  void adopt_reading();

  /// Returns whether the catalog's reading disagrees with the present one.
  [[nodiscard]] bool is_reading_outdated() const;

  /// Returns the update that the catalog needs, if any. Call it often, since it also watches the
  /// wall clock for steps.
  [[nodiscard]] std::optional<ClockUpdate> poll_update();

 private:
  const Catalog& catalog_;
  const Clock clock_;
  // Elapsed time minus uptime.
  std::atomic<Time> uptime_offset_ = 0;
  // The catalog's `reboot_count` when `resume` deferred the downtime.
  std::optional<std::uint32_t> reboot_count_at_resume_;
  // The machine's clocks when the wall clock last stepped, or when it was first read.
  std::optional<MachineTime> steady_since_;
};

}  // namespace bloomsrv::engine
