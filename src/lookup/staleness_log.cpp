#include "lookup/staleness_log.hpp"

#include <spdlog/spdlog.h>

#include <utility>

namespace bloomsrv::lookup {

using namespace std::chrono_literals;
using engine::get_uptime;
using engine::Instant;

StalenessLog::StalenessLog(std::string label, std::chrono::milliseconds freshness,
                           Instant heartbeat_time)
    : label_(std::move(label)), freshness_(freshness), heartbeat_time_(heartbeat_time) {
  timer_.run_every(1s, [this] { check_age(); });
}

void StalenessLog::mark_caught_up(Instant heartbeat_time) {
  const MutexLock lock(mutex_);
  max_age_ = std::max(max_age_, get_uptime() - std::exchange(heartbeat_time_, heartbeat_time));
}

Instant StalenessLog::take_max_age() {
  const MutexLock lock(mutex_);
  return std::max(std::exchange(max_age_, {}), get_uptime() - heartbeat_time_);
}

void StalenessLog::check_age() {
  const Instant age = take_max_age();
  if (age <= freshness_) {
    if (std::exchange(has_warned_, false))
      spdlog::info("the filter over {} is back in use", label_);
  } else if (!has_warned_ && get_uptime() >= next_warning_time_) {
    spdlog::warn(
        "the filter over {} is out of use while heartbeats are late, and the database answers "
        "/check: the latest grew {} ms old, and --source-freshness-ms is {}",
        label_, age / 1ms, freshness_.count());
    has_warned_ = true;
    next_warning_time_ = get_uptime() + 1min;
  }
}

}  // namespace bloomsrv::lookup
