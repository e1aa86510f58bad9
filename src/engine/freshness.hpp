#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>

#include "operations/clock.hpp"

namespace bloomsrv::engine {

/// Decides whether a read may use memory in place of PostgreSQL. It may once a catch-up has
/// finished that began at most Δ before the read arrived. One thread changes it, and any may read
/// it.
class Freshness {
 public:
  explicit Freshness(Instant get_delta) : delta_(get_delta) {}

  /// Returns how long after a commit every reader with `delta` either has the commit or does not
  /// use its memory. The extra 1% covers clocks that run at different rates.
  static Instant add_drift_margin(Instant delta) { return delta + delta / 100; }

  void record_catch_up(Instant start_time) {
    last_catch_up_ = start_time;
    valid_until_ = start_time + get_delta();
  }
  void invalidate() { valid_until_ = Instant::min(); }
  /// A shorter Δ takes effect at once, and a longer one at the next catch-up.
  void set_delta(Instant delta) {
    delta_ = delta;
    valid_until_ = std::min(valid_until_.load(), last_catch_up_.load() + delta);
  }

  /// Returns whether a read that arrived at `arrival_time` may use memory.
  [[nodiscard]] bool covers(Instant arrival_time) const {
    return arrival_time <= valid_until_.load();
  }
  [[nodiscard]] Instant get_delta() const { return delta_; }
  [[nodiscard]] Instant get_commit_wait() const { return add_drift_margin(delta_); }
  /// Returns the start time of the last finished catch-up, or the construction time if there is
  /// none.
  [[nodiscard]] Instant get_last_catch_up() const { return last_catch_up_; }

 private:
  std::atomic<Instant> delta_;
  std::atomic<Instant> last_catch_up_ = get_uptime();
  std::atomic<Instant> valid_until_ = Instant::min();
};

}  // namespace bloomsrv::engine
