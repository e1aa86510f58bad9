#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

// The load generator: one thread, with one round trip in flight on each connection.
namespace bloomsrv::bench {

/// The request bytes of one round trip. Before each send, new key digits are written at
/// `key_offsets`.
struct RequestTemplate {
  std::string bytes;
  std::vector<std::size_t> key_offsets;
  /// The number of HTTP responses to wait for. If it is 0, `reply_line_count` RESP lines are
  /// expected.
  std::size_t response_count = 0;
  std::size_t reply_line_count = 0;
  /// For `Load::get_request`: the number of items that this round trip completes.
  std::size_t item_count = 0;
};

/// Returns one POST to `path` with `item_count` keys, as lines or as JSON.
RequestTemplate make_rest_batch(const std::string& path, std::size_t item_count,
                                bool as_json = false, std::size_t key_size = 21);
/// Returns `depth` pipelined HTTP requests. `start` is the request line up to the key.
RequestTemplate make_pipelined_requests(const std::string& start, std::size_t depth);
/// Returns `depth` pipelined requests to the /items route of `filter`, with one key each.
RequestTemplate make_rest_singles(const std::string& method, const std::string& filter,
                                  std::size_t depth);
/// Returns one command with `item_count` keys. A non-empty `option` goes between `filter` and the
/// keys.
RequestTemplate make_resp_batch(const std::string& command, const std::string& filter,
                                std::size_t item_count, std::string_view option = {});
/// Returns `depth` pipelined commands, with one key each.
RequestTemplate make_resp_singles(const std::string& command, const std::string& filter,
                                  std::size_t depth);

/// A loopback listener, and the process whose CPU time is measured.
struct Endpoint {
  std::uint16_t port;
  pid_t pid;
  /// If true, the load generator blocks while it waits. Otherwise it busy-polls, so that wakeups do
  /// not add to the server's CPU time.
  bool shares_load_cpu = false;
  bool uses_tls = false;
};

/// The parameters of one `run_load` call.
struct Load {
  RequestTemplate request_template{};
  std::size_t connection_count = 8;
  /// Key numbers count up from `first_key`. If `member_count` is not 0, every second key is below
  /// `member_count` instead.
  std::uint64_t first_key = 0;
  std::uint64_t member_count = 0;
  /// The run ends after `seconds` or `max_items`, whichever comes first.
  double seconds = 1;
  std::uint64_t max_items = UINT64_MAX;
  /// If true, every key is below `member_count`.
  bool only_members = false;
  /// If set, returns the next request for the connection with the given index, which is sent as it
  /// is. `request_template` and the key fields are then unused.
  std::function<const RequestTemplate&(std::size_t)> get_request{};
};

/// Returns lookups in the filter "full", half of which hit: batches of 1,000 if `in_batches`, and
/// otherwise single requests.
Load make_default_lookup_load(bool in_batches, double seconds);

/// Rates are in millions of items per second. Latencies are per round trip.
struct Measurement {
  double per_cpu_second = 0;
  double per_second = 0;
  double p50_us = 0;
  double p99_us = 0;
  double max_latency_us = 0;
};

/// Sends `load` to `server` and measures it. Throws on an error reply.
Measurement run_load(const Endpoint& server, Load load);

double get_cpu_seconds(pid_t pid);
double get_monotonic_seconds();

template <typename Action>
double measure_seconds(const Action& action) {
  const double start = get_monotonic_seconds();
  action();
  return get_monotonic_seconds() - start;
}

}  // namespace bloomsrv::bench
