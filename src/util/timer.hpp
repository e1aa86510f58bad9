#pragma once

#include <chrono>
#include <functional>
#include <stop_token>

namespace bloomsrv {

/// Schedules actions on the process's one timer thread. Actions run one at a time, so they must be
/// short, and must not throw. Thread-safe.
class Timer {
 public:
  using Action = std::move_only_function<void()>;

  Timer() = default;
  /// Drops this timer's pending actions, and waits for one that is running.
  /// REQUIRES: not called from one of those actions.
  ~Timer();
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  void run_after(std::chrono::nanoseconds delay, Action action);
  /// Runs `action` repeatedly, each time `period` after the last run ended.
  void run_every(std::chrono::nanoseconds period, Action action);
};

/// Sleeps for `duration`, or until a stop is requested. Returns whether one has been.
bool sleep_unless_stopped(const std::stop_token& stop, std::chrono::nanoseconds duration);

}  // namespace bloomsrv
