#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>

namespace bloomsrv::testing {

/// A loopback TCP proxy that simulates network latency. It keeps the byte order and does not limit
/// the bandwidth. A close is forwarded with the same delay as data. Thread-safe.
class DelayProxy {
 public:
  /// The initial delay is 0.
  explicit DelayProxy(std::uint16_t target_port);
  ~DelayProxy();
  DelayProxy(const DelayProxy&) = delete;
  DelayProxy& operator=(const DelayProxy&) = delete;

  [[nodiscard]] std::uint16_t get_port() const { return port_; }
  /// Delays each direction by half of `round_trip`. Bytes already queued keep their delay.
  void set_round_trip(std::chrono::microseconds round_trip) { round_trip_ = round_trip; }

 private:
  void run_event_loop(std::uint16_t target_port) const;

  const int listener_;
  std::uint16_t port_ = 0;
  std::atomic<std::chrono::microseconds> round_trip_{};
  std::thread thread_;
};

}  // namespace bloomsrv::testing
