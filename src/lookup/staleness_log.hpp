#pragma once

#include <string>

#include "operations/clock.hpp"
#include "util/mutex.hpp"
#include "util/timer.hpp"

namespace bloomsrv::lookup {

/// Logs when late heartbeats make a loaded filter stale, at most once a minute, and when the filter
/// recovers. The check runs on the timer thread, because the follower's thread is blocked while a
/// heartbeat is late.
class StalenessLog {
 public:
  /// Here and in mark_caught_up(), `heartbeat_time` is when the latest completed heartbeat was
  /// sent.
  StalenessLog(std::string label, std::chrono::milliseconds freshness,
               engine::Instant heartbeat_time);
  void mark_caught_up(engine::Instant heartbeat_time);

 private:
  void check_age();
  /// Returns the maximum age that the latest heartbeat reached since the previous call.
  engine::Instant take_max_age();

  const std::string label_;
  const std::chrono::milliseconds freshness_;
  Mutex mutex_;
  engine::Instant heartbeat_time_ GUARDED_BY(mutex_);
  engine::Instant max_age_ GUARDED_BY(mutex_){};
  // Accessed only on the timer thread.
  bool has_warned_ = false;
  engine::Instant next_warning_time_{};
  Timer timer_;
};

}  // namespace bloomsrv::lookup
