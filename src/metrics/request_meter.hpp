#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

#include "metrics/counters.hpp"

namespace bloomsrv::metrics {

/// Counts and times one client's requests. The requests of a batch are timed together, so a
/// pipelined request costs neither a clock read nor an atomic write.
class RequestMeter {
 public:
  RequestMeter(Protocol protocol, CallCounters& calls) : protocol_(protocol), calls_(calls) {}
  ~RequestMeter() { flush_call_count(); }
  RequestMeter(const RequestMeter&) = delete;
  RequestMeter& operator=(const RequestMeter&) = delete;

  void restart_timer() { start_time_ = std::chrono::steady_clock::now(); }

  void count_request(std::size_t call_index) {
    if (request_count_++ == 0) restart_timer();
    if (call_index != call_index_) flush_call_count();
    call_index_ = call_index;
    ++unflushed_count_;
  }

  /// Counts a request that matched no route or command.
  void count_unmatched_request() {
    if (request_count_++ == 0) restart_timer();
    increment_counter(get_thread_counters(protocol_).other_requests);
  }

  void count_items(std::size_t item_count) const {
    if (item_count != 0) increment_counter(get_thread_counters(protocol_).items, item_count);
  }

  /// Records the latency of the requests counted since the last call.
  /// REQUIRES: all have replies.
  void record_latency() {
    if (request_count_ == 0) return;
    flush_call_count();
    const std::chrono::nanoseconds elapsed = std::chrono::steady_clock::now() - start_time_;
    const auto* const bound =
        std::ranges::lower_bound(latency_bounds_us, (elapsed.count() + 999) / 1000);
    Counters& counters = get_thread_counters(protocol_);
    increment_counter(counters.latencies[bound - latency_bounds_us.data()], request_count_);
    increment_counter(counters.latency_ns, elapsed.count() * std::exchange(request_count_, 0));
  }

 private:
  void flush_call_count() {
    if (unflushed_count_ != 0)
      increment_counter(calls_.get_thread_counter(call_index_), std::exchange(unflushed_count_, 0));
  }

  const Protocol protocol_;
  CallCounters& calls_;
  std::chrono::steady_clock::time_point start_time_;
  std::uint64_t request_count_ = 0;
  std::size_t call_index_ = 0;
  std::uint64_t unflushed_count_ = 0;
};

}  // namespace bloomsrv::metrics
