#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace bloomsrv::bench {

struct BenchOptions {
  int rounds = 5;
  double seconds = 0.6;
  /// The port of a BF.* server to compare with, or 0 for none.
  std::uint16_t peer_port = 0;
  /// The path of an earlier release's program, or empty.
  std::string earlier_program;
  /// For the compare suite: substrings that select workloads by name.
  std::vector<std::string> workloads{""};
  /// For the fairness suite. If `rows` is empty, all rows run.
  std::vector<std::string> rows;
  std::vector<std::string> setups{"alone", "replica"};
  /// For the filters suite.
  std::vector<std::uint64_t> filter_counts{1'000'000, 3'000'000, 10'000'000};
};

/// The item count of the default filter, whose false positive rate is 0.001.
inline constexpr std::uint64_t default_item_count = 50'000'000;
/// The lookup filters hold no key with this number or a higher one.
inline constexpr std::uint64_t first_absent_key = std::uint64_t{1} << 40;

/// The suites. Each `measure_NAME` runs the suite NAME and prints its tables to stdout.
void measure_speed(const BenchOptions& bench_options);
void measure_compare(const BenchOptions& bench_options);
void measure_shapes(const BenchOptions& bench_options);
void measure_cuckoo(const BenchOptions& bench_options);
void measure_shell(const BenchOptions& bench_options);
void measure_window(const BenchOptions& bench_options);
void measure_durable(const BenchOptions& bench_options);
void measure_calls(const BenchOptions& bench_options);
void measure_large(const BenchOptions& bench_options);
void measure_source(const BenchOptions& bench_options);
void measure_heartbeat(const BenchOptions& bench_options);
void measure_cluster(const BenchOptions& bench_options);
void measure_distance(const BenchOptions& bench_options);
void measure_frozen(const BenchOptions& bench_options);
void measure_fairness(const BenchOptions& bench_options);
void measure_filters(const BenchOptions& bench_options);
void measure_switch(const BenchOptions& bench_options);
void measure_claims(const BenchOptions& bench_options);
void measure_blocklists(const BenchOptions& bench_options);

/// Prints the compare suite's `check` and `add` rows, on a `bytes` filter with no claims. Without
/// `earlier_program`, it prints only a note.
void compare_batches_with_earlier(const BenchOptions& bench_options);

std::vector<std::string> get_fairness_row_names();

}  // namespace bloomsrv::bench
