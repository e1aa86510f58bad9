#pragma once

#include <array>
#include <chrono>
#include <ctime>
#include <functional>
#include <optional>

#include "core/format/bytes.hpp"

// Expiry runs on "elapsed time", which starts at the wall clock's reading and from there neither
// stands still nor jumps, whatever is done to the wall clock.
namespace bloomsrv::engine {

/// Time since the machine started. Unlike steady_clock's, it runs on through a suspend.
using Instant = std::chrono::nanoseconds;

inline Instant get_uptime() {
  timespec time{};
  clock_gettime(CLOCK_BOOTTIME, &time);
  return std::chrono::seconds(time.tv_sec) + Instant(time.tv_nsec);
}

/// The values of a machine's clocks at one moment, in milliseconds.
struct MachineTime {
  Time wall = 0;
  Time uptime = 0;
  /// The id of the current boot, or zeros if it is not known.
  std::array<std::uint8_t, 16> boot_id{};
};

MachineTime read_machine_time();

/// Returns whether the kernel reports that a time service has set the wall clock.
bool is_wall_clock_synchronized();

/// A machine's clocks. Both functions may be called from any thread.
struct Clock {
  std::function<MachineTime()> read = read_machine_time;
  std::function<bool()> is_synchronized = is_wall_clock_synchronized;
};

/// A smaller step of the wall clock is ignored.
inline constexpr Time clock_tolerance_ms = 1000;

/// Elapsed time beside the machine's clocks. The journal has one from each start and from each step
/// of the wall clock, so that the next start can tell how long the server was down.
struct ClockReading {
  /// Returns the wall clock minus elapsed time.
  [[nodiscard]] Time get_wall_offset() const { return machine.wall - elapsed; }
  [[nodiscard]] bool is_same_boot(const MachineTime& later) const;

  /// The elapsed time when the machine's clocks say `later`. Within one boot the wall clock plays
  /// no part.
  [[nodiscard]] Time get_elapsed_at(const MachineTime& later) const;

  /// Returns whether a start that relied on this reading would compute a wrong elapsed time for
  /// `later`, in this boot or after a reboot.
  [[nodiscard]] bool is_outdated_by(const ClockReading& later) const;

  Time elapsed = 0;
  MachineTime machine{};
};

/// What a catalog knows about the wall clock.
struct ClockState {
  /// A downtime whose length only an unconfirmed wall clock can tell.
  struct Downtime {
    /// The elapsed time at which the server came back.
    Time start = 0;
    /// The wall offset before it. The confirmed offset minus this is its length.
    Time wall_offset = 0;
  };

  ClockReading reading{};
  /// The wall offset that converts dates to elapsed time. It follows a step back at once, and a
  /// step forward only when that is confirmed.
  Time date_offset = reading.get_wall_offset();
  /// The starts that deferred their downtime.
  std::uint32_t reboot_count = 0;
  std::optional<Downtime> downtime{};
};

/// Writes `reading` to a ByteWriter, or reads it from a ByteReader, which throws FormatError.
template <typename Io, typename Reading>
void serialize_reading(Io& io, Reading& reading) {
  io(reading.elapsed, reading.machine.wall, reading.machine.uptime, reading.machine.boot_id);
  if constexpr (!std::is_const_v<Reading>) {
    for (const Time time : {reading.elapsed, reading.machine.wall, reading.machine.uptime})
      validate_stored_time(time);
  }
}

}  // namespace bloomsrv::engine
