#include "operations/clock.hpp"

#include <sys/timex.h>

#include <algorithm>
#include <fstream>

#include "operations/identity.hpp"

namespace bloomsrv::engine {
namespace {

FilterId read_boot_id() {
  std::string text;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> text;
  return parse_id(text).value_or(FilterId{});
}

}  // namespace

MachineTime read_machine_time() {
  using namespace std::chrono_literals;
  static const FilterId boot_id = read_boot_id();
  return {std::max<Time>(0, std::chrono::system_clock::now().time_since_epoch() / 1ms),
          get_uptime() / 1ms, boot_id};
}

bool is_wall_clock_synchronized() {
  timex query{};
  const int state = adjtimex(&query);
  return state != -1 && state != TIME_ERROR;
}

bool ClockReading::is_same_boot(const MachineTime& later) const {
  return later.boot_id != FilterId{} && later.boot_id == machine.boot_id &&
         later.uptime >= machine.uptime;
}

Time ClockReading::get_elapsed_at(const MachineTime& later) const {
  return elapsed + (is_same_boot(later) ? later.uptime - machine.uptime
                                        : std::max<Time>(0, later.wall - machine.wall));
}

bool ClockReading::is_outdated_by(const ClockReading& later) const {
  const Time elapsed_delta = later.elapsed - elapsed;
  return later.machine.boot_id != machine.boot_id ||
         std::abs(later.machine.wall - machine.wall - elapsed_delta) > clock_tolerance_ms ||
         std::abs(get_elapsed_at(later.machine) - later.elapsed) > clock_tolerance_ms;
}

}  // namespace bloomsrv::engine
