#include "catalog/timekeeper.hpp"

#include <spdlog/spdlog.h>

namespace bloomsrv::engine {

void Timekeeper::resume(Time max_unconfirmed_downtime) {
  const bool is_synchronized = clock_.is_synchronized();
  const MachineTime machine = clock_.read();
  const ClockState& state = catalog_.get_clock_state();
  const Time downtime = state.reading.get_elapsed_at(machine) - catalog_.get_time();
  steady_since_ = machine;
  const bool is_new_catalog = catalog_.get_time() == 0;
  // An earlier downtime that is still unconfirmed must not be counted as part of this one.
  if (is_new_catalog || state.reading.is_same_boot(machine) ||
      std::abs(downtime) < max_unconfirmed_downtime || (is_synchronized && !state.downtime)) {
    return adopt_reading();
  }
  // The increment separates the adds before the downtime from those after it.
  uptime_offset_ = catalog_.get_time() + 1 - machine.uptime;
  reboot_count_at_resume_ = state.reboot_count;
  if (catalog_.count_deadlines() != 0) {
    spdlog::info(
        "the wall clock gives a downtime of {} s, which counts toward expiry once the clock is "
        "synchronized or has been steady for {} s",
        std::max<Time>(0, downtime) / 1000, steady_period_ms / 1000);
  }
}

void Timekeeper::adopt_reading() {
  const MachineTime machine = clock_.read();
  const Time elapsed = catalog_.get_clock_state().reading.get_elapsed_at(machine);
  uptime_offset_ = std::max(catalog_.get_time(), elapsed) - machine.uptime;
}

bool Timekeeper::is_reading_outdated() const {
  return catalog_.get_clock_state().reading.is_outdated_by({get_elapsed_time(), clock_.read()});
}

std::optional<ClockUpdate> Timekeeper::poll_update() {
  using enum ClockUpdate::Cause;
  const ClockState& state = catalog_.get_clock_state();
  const ClockReading present{get_elapsed_time(), clock_.read()};
  const MachineTime& machine = present.machine;
  if (!steady_since_ || std::abs(machine.wall - steady_since_->wall -
                                 (machine.uptime - steady_since_->uptime)) > clock_tolerance_ms) {
    steady_since_ = machine;
  }
  if (reboot_count_at_resume_ == state.reboot_count) return ClockUpdate{present, reboot};
  const bool needs_confirmation =
      state.downtime || present.get_wall_offset() - state.date_offset > clock_tolerance_ms;
  if (needs_confirmation) {
    if (machine.uptime - steady_since_->uptime >= steady_period_ms)
      return ClockUpdate{present, confirmation};
    // The reading comes second, since the clock may step just before it is synchronized.
    if (clock_.is_synchronized())
      return ClockUpdate{{get_elapsed_time(), clock_.read()}, confirmation};
  }
  if (state.reading.is_outdated_by(present)) return ClockUpdate{present, step};
  return std::nullopt;
}

}  // namespace bloomsrv::engine
