#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

// Process-wide request counters.
namespace bloomsrv::metrics {

enum Protocol { http, resp };

inline constexpr std::array<std::int64_t, 16> latency_bounds_us{
    10,   25,     50,     100,    250,     500,     1000,      2500,
    5000, 10'000, 25'000, 50'000, 100'000, 250'000, 1'000'000, 5'000'000};

using Counter = std::atomic<std::uint64_t>;

struct alignas(64) Counters {
  /// Requests that matched no route or command.
  Counter other_requests;
  /// Non-cumulative histogram: one bucket for each of `latency_bounds_us`, then one for overflow.
  std::array<Counter, latency_bounds_us.size() + 1> latencies;
  Counter latency_ns;
  Counter items;
  /// The index is the HTTP status minus 400. The Redis protocol uses only index 0.
  std::array<Counter, 200> errors;
};

/// Counters are sharded by thread, so that threads seldom share a cache line.
inline constexpr std::size_t shard_count = 16;

inline std::size_t get_thread_shard() {
  static std::atomic<std::size_t> thread_count = 0;
  thread_local const std::size_t index = thread_count++ % shard_count;
  return index;
}

inline std::array<std::array<Counters, shard_count>, 2> all_counters;

inline Counters& get_thread_counters(Protocol protocol) {
  return all_counters[protocol][get_thread_shard()];
}

/// Request counts for each route or command of a protocol. `call_index` is the index in that
/// protocol's table.
class CallCounters {
 public:
  explicit CallCounters(std::vector<std::string> call_names) : names(std::move(call_names)) {
    for (auto& shard : counts_) shard = std::vector<Counter>(names.size());
  }

  Counter& get_thread_counter(std::size_t call_index) {
    return counts_[get_thread_shard()][call_index];
  }

  [[nodiscard]] std::uint64_t get_total(std::size_t call_index) const {
    std::uint64_t sum = 0;
    for (const auto& shard : counts_) sum += shard[call_index];
    return sum;
  }

  const std::vector<std::string> names;

 private:
  std::array<std::vector<Counter>, shard_count> counts_;
};

inline void increment_counter(Counter& counter, std::uint64_t amount = 1) {
  counter.fetch_add(amount, std::memory_order_relaxed);
}

}  // namespace bloomsrv::metrics
