#include "latency_probe.hpp"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "small_filters.hpp"
#include "support/client.hpp"

namespace bloomsrv::bench {

using namespace std::chrono_literals;

LatencyProbe::LatencyProbe(const Endpoint& server, std::string token) : token_(std::move(token)) {
  send_command(server, {"DEL", "probe"}, token_);
  send_command(server, {"BF.RESERVE", "probe", "0.001", "50000"}, token_);
  lookups_ = std::async(std::launch::async, &LatencyProbe::measure_max_latency, this, server.port,
                        "BF.EXISTS");
  adds_ = std::async(std::launch::async, &LatencyProbe::measure_max_latency, this, server.port,
                     "BF.ADD");
  // Let both threads start sending before the measured work begins.
  std::this_thread::sleep_for(50ms);
}

LatencyProbe::Stats LatencyProbe::finish() {
  is_done_ = true;
  return {lookups_.get(), adds_.get(), error_reply_count_, was_disconnected_};
}

double LatencyProbe::measure_max_latency(std::uint16_t port, const char* command_name) {
  testing::Client client(port);
  authenticate_client(client, token_);
  double max_seconds = 0;
  for (std::uint64_t item = 0; !is_done_ && !was_disconnected_;
       ++item, std::this_thread::sleep_for(1ms)) {
    const double start_time = get_monotonic_seconds();
    try {
      client.send(testing::format_command({command_name, "probe", std::to_string(item)}));
      if (client.receive_reply().starts_with('-')) ++error_reply_count_;
    } catch (const std::runtime_error&) {
      was_disconnected_ = true;
    }
    max_seconds = std::max(max_seconds, get_monotonic_seconds() - start_time);
  }
  return max_seconds;
}

}  // namespace bloomsrv::bench
