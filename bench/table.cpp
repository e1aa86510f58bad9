#include "table.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace bloomsrv::bench {

double compute_median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

void Table::measure_and_print(int rounds) {
  for (int round = 0; round < rounds; ++round) {
    for (const Row& row : rows_) results_[row.name].push_back(row.measure());
  }
  print_results(heading_, rate_);
}

void Table::print_results(const std::string& heading, double Measurement::* field) const {
  const auto get_median = [&](const std::string& name, double Measurement::* metric) {
    std::vector<double> values;
    for (const Measurement& result : results_.at(name)) values.push_back(result.*metric);
    return compute_median(values);
  };
  const auto format_latency = [](double value) {
    return value == 0 ? "" : fmt::format("{:.0f}", value);
  };

  fmt::print("\n| workload | {} | p50 µs | p99 µs | ratio | target | to the peer |\n", heading);
  fmt::print("| --- | --- | --- | --- | --- | --- | --- |\n");
  for (const Row& row : rows_) {
    const double rate = get_median(row.name, field);
    std::string ratio_text;
    std::string verdict;
    if (!row.baseline.empty()) {
      const double ratio = rate / get_median(row.baseline, field);
      ratio_text = fmt::format("{:.2f} × {}", ratio, row.baseline);
      if (row.target_ratio != 0) {
        verdict = fmt::format("{:.3g} {}", row.target_ratio,
                              ratio >= row.target_ratio ? "met" : "**missed**");
      }
    }
    fmt::print("| {} | {:.3g} | {} | {} | {} | {} | {} |\n", row.name, rate,
               format_latency(get_median(row.name, &Measurement::p50_us)),
               format_latency(get_median(row.name, &Measurement::p99_us)), ratio_text, verdict,
               results_.contains(row.peer)
                   ? fmt::format("{:.1f} ×", rate / get_median(row.peer, field))
                   : "");
  }
  std::fflush(stdout);
}

}  // namespace bloomsrv::bench
