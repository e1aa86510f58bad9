// Drives real servers over loopback and prints the tables of docs/performance.md.

#include <CLI/CLI.hpp>
#include <iostream>
#include <map>

#include "servers.hpp"
#include "suites.hpp"

int main(int argc, char** argv) try {
  using namespace bloomsrv::bench;
  const std::map<std::string, void (*)(const BenchOptions&)> suites{
      {"speed", measure_speed},           {"shapes", measure_shapes},
      {"window", measure_window},         {"durable", measure_durable},
      {"large", measure_large},           {"calls", measure_calls},
      {"source", measure_source},         {"cluster", measure_cluster},
      {"fairness", measure_fairness},     {"filters", measure_filters},
      {"cuckoo", measure_cuckoo},         {"shell", measure_shell},
      {"switch", measure_switch},         {"distance", measure_distance},
      {"frozen", measure_frozen},         {"heartbeat", measure_heartbeat},
      {"compare", measure_compare},       {"claims", measure_claims},
      {"blocklists", measure_blocklists},
  };
  BenchOptions bench_options;
  std::vector<std::string> selected_suites{"speed"};
  CLI::App app("Measures bloomsrv beside its peers");
  app.add_option("suites", selected_suites, "What to measure (speed)")
      ->check(CLI::IsMember(suites));
  app.add_option("--rounds", bench_options.rounds, "Runs of each workload")
      ->check(CLI::Range(1, 99));
  app.add_option("--seconds", bench_options.seconds, "Length of a run")
      ->check(CLI::Range(0.1, 60.0));
  app.add_option("--peer-port", bench_options.peer_port,
                 "A BF.* server on 127.0.0.1, pinned to CPU 0; its keys full and new are replaced, "
                 "the filters, claims and blocklists suites delete all of its keys, and compare "
                 "and claims turn appendonly on");
  app.add_option("--earlier", bench_options.earlier_program,
                 "The program of an earlier release, for compare, claims and blocklists")
      ->check(CLI::ExistingFile);
  app.add_option_function<std::string>("--instruction-set", force_instruction_set,
                                       "What every bloomsrv probes with (the fastest)")
      ->check(CLI::IsMember({"avx512", "avx2", "portable"}));
  app.add_option("--workloads", bench_options.workloads,
                 "Only the compare suite's workloads whose names contain one of these")
      ->delimiter(',');
  app.add_option("--rows", bench_options.rows, "Rows of the fairness suite (all)")
      ->delimiter(',')
      ->check(CLI::IsMember(get_fairness_row_names()));
  app.add_option("--setups", bench_options.setups, "Where the fairness suite runs (both)")
      ->delimiter(',')
      ->check(CLI::IsMember(bench_options.setups));
  app.add_option("--filter-counts", bench_options.filter_counts,
                 "Sizes for the filters suite (1, 3 and 10 million)")
      ->delimiter(',')
      ->check(CLI::Range(1, 100'000'000));
  CLI11_PARSE(app, argc, argv);

  pin_to_cpus({1});
  for (const std::string& name : selected_suites) suites.at(name)(bench_options);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
