#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "load.hpp"

namespace bloomsrv::bench {

/// The heading of a table whose rate is `Measurement::per_cpu_second`.
inline constexpr const char* cpu_rate_heading = "M items per CPU second";

/// Measures workloads in interleaved rounds, so that noise affects them equally, and prints the
/// medians as a Markdown table.
class Table {
 public:
  struct Row {
    std::string name;
    std::function<Measurement()> measure;
    /// The name of the row to compare with, or empty. A `target_ratio` of 0 means no target.
    std::string baseline{};
    double target_ratio = 0;
    /// The name of a second row to compare with. Ignored if the table has no such row.
    std::string peer{};
  };

  Table(std::string heading, double Measurement::* rate)
      : heading_(std::move(heading)), rate_(rate) {}

  void add_row(Row row) { rows_.push_back(std::move(row)); }
  /// Measures every row `rounds` times, and prints the table.
  void measure_and_print(int rounds);
  /// Prints the existing measurements, with `field` as the rate column.
  void print_results(const std::string& heading, double Measurement::* field) const;

 private:
  std::string heading_;
  double Measurement::* rate_;
  std::vector<Row> rows_;
  std::map<std::string, std::vector<Measurement>> results_;
};

double compute_median(std::vector<double> values);

}  // namespace bloomsrv::bench
