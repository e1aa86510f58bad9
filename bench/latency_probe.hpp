#pragma once

#include <atomic>
#include <cstdint>
#include <future>
#include <string>

#include "load.hpp"

namespace bloomsrv::bench {

/// Measures the maximum latency that a client with its own small filter sees. It sends single
/// lookups on one connection and single adds on another, each 1 ms apart.
class LatencyProbe {
 public:
  struct Stats {
    double max_lookup_seconds = 0;
    double max_add_seconds = 0;
    std::uint64_t error_reply_count = 0;
    /// True if a connection closed or a reply timed out.
    bool was_disconnected = false;
  };

  /// Starts probing the Redis endpoint `server`. A non-empty `token` is sent with AUTH.
  explicit LatencyProbe(const Endpoint& server, std::string token = {});
  ~LatencyProbe() { is_done_ = true; }

  /// Stops probing. The result includes the commands in flight. REQUIRES: called at most once.
  Stats finish();

 private:
  double measure_max_latency(std::uint16_t port, const char* command_name);

  const std::string token_;
  std::atomic<bool> is_done_ = false;
  std::atomic<bool> was_disconnected_ = false;
  std::atomic<std::uint64_t> error_reply_count_ = 0;
  // Declared last, since their destructors wait for threads that use the members above.
  std::future<double> lookups_;
  std::future<double> adds_;
};

}  // namespace bloomsrv::bench
