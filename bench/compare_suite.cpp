// The main workloads, interleaved on this build, an earlier release and a peer.

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <future>
#include <list>
#include <sstream>

#include "bloomsrv/instruction_set.hpp"
#include "servers.hpp"
#include "suites.hpp"
#include "table.hpp"

namespace bloomsrv::bench {
namespace {

/// A filter that `BF.ADD` creates has a capacity of 100, and 17 layers at this item count.
constexpr std::uint64_t grown_item_count = 10'000'000;
/// The same filter gets its 17th layer at 6.6 million items.
constexpr std::uint64_t growing_start_count = 7'000'000;

/// A server under test.
struct ComparedServer {
  std::string label;
  Endpoint resp;
  /// The port is 0 for the peer, which has no REST API.
  Endpoint rest;
  /// The names of the lookup filters that have been filled so far.
  std::vector<std::string> filled_filters{};
};

struct Workload {
  enum FilterState { full, fresh, grown, growing };

  std::string name;
  FilterState filter_state;
  RequestTemplate request_template;
  std::size_t connections;
  /// The target throughput as a multiple of release 1.0.0's, or 0 for no target.
  double target_ratio;
  /// The name of the equivalent workload on the peer.
  std::string peer_name = name;
};

void make_grown_filter(const Endpoint& server, const std::string& name, std::uint64_t items) {
  run_program({"redis-cli", "-p", std::to_string(server.port), "DEL", name});
  run_load(server, {.request_template = make_resp_batch("BF.MADD", name, 1000),
                    .seconds = 900,
                    .max_items = items});
}

Measurement measure_workload(const BenchOptions& bench_options, ComparedServer& compared_server,
                             const Workload& workload, bool is_durable) {
  const auto is_first_use = [&](const std::string& name) {
    return !std::ranges::contains(compared_server.filled_filters, name) &&
           (compared_server.filled_filters.push_back(name), true);
  };
  Load load{workload.request_template, workload.connections, first_absent_key, 0,
            bench_options.seconds};
  switch (workload.filter_state) {
    case Workload::full:
      if (is_first_use("full"))
        make_resp_filter(compared_server.resp, "full", default_item_count, default_item_count);
      load.member_count = default_item_count;
      break;
    case Workload::grown:
      if (is_first_use("grown")) make_grown_filter(compared_server.resp, "grown", grown_item_count);
      load.member_count = grown_item_count;
      break;
    case Workload::fresh:
      make_resp_filter(compared_server.resp, "new", default_item_count,
                       compared_server.rest.port != 0 ? 4'000'000 : 200'000);
      load.max_items = default_item_count * 9 / 10;
      if (!is_durable) break;
      // The run must be long enough to include its own snapshots, and must exclude the snapshot
      // that the initial fill causes.
      load.seconds *= 5;
      if (compared_server.rest.port != 0)
        run_program({"redis-cli", "-e", "-p", std::to_string(compared_server.resp.port), "SAVE"});
      break;
    case Workload::growing:
      make_grown_filter(compared_server.resp, "new", growing_start_count);
      load.max_items = 13'000'000 - growing_start_count;
      break;
  }
  return run_load(
      workload.request_template.response_count != 0 ? compared_server.rest : compared_server.resp,
      load);
}

/// Returns the version that `program` reports, such as "2.0.0".
std::string query_version(const std::string& program) {
  std::string name;
  std::string version;
  if (!(std::istringstream(run_program({program, "--version"})) >> name >> version))
    throw std::runtime_error(program + " --version printed no version");
  return version;
}

/// Returns a row for each selected workload on each server. This build's rows are compared with
/// those of release `earlier_version`, unless that is empty.
Table make_comparison_table(const BenchOptions& bench_options,
                            std::vector<ComparedServer>& compared_servers,
                            const std::vector<Workload>& workloads,
                            const std::string& earlier_version, bool is_durable) {
  Table table(cpu_rate_heading, &Measurement::per_cpu_second);
  for (const Workload& workload : workloads) {
    if (std::ranges::none_of(bench_options.workloads, [&](const std::string& part) {
          return workload.name.contains(part);
        })) {
      continue;
    }
    for (ComparedServer& compared_server : compared_servers) {
      if (compared_server.rest.port == 0 && workload.request_template.response_count != 0) continue;
      Table::Row row{compared_server.label + workload.name, [&, is_durable] {
                       return measure_workload(bench_options, compared_server, workload,
                                               is_durable);
                     }};
      if (compared_server.label.empty()) {
        row.baseline = earlier_version.empty() ? "" : earlier_version + " " + workload.name;
        row.target_ratio = earlier_version == "1.0.0" ? workload.target_ratio : 1;
        row.peer = "peer " + workload.peer_name;
      }
      table.add_row(std::move(row));
    }
  }
  return table;
}

std::vector<Workload> make_memory_workloads() {
  using enum Workload::FilterState;
  const char* const forced = std::getenv("BLOOMSRV_INSTRUCTION_SET");
  const bool is_avx512 = (forced != nullptr ? forced : instruction_sets().front()) == "avx512";
  const double check_target = is_avx512 ? 1.05 : 1.2;
  const double add_target = is_avx512 ? 1.1 : 1.4;
  return {
      {"`check`", full, make_rest_batch("/filters/full/check", 1000), 8, check_target,
       "`BF.MEXISTS`"},
      {"`add`", fresh, make_rest_batch("/filters/new/add", 1000), 8, add_target, "`BF.MADD`"},
      {"`BF.MEXISTS`", full, make_resp_batch("BF.MEXISTS", "full", 1000), 8, check_target},
      {"`BF.MADD`", fresh, make_resp_batch("BF.MADD", "new", 1000), 8, add_target},
      {"17 layers, lookups", grown, make_resp_batch("BF.MEXISTS", "grown", 1000), 8, 1.5},
      {"17 layers, adds", growing, make_resp_batch("BF.MADD", "new", 1000), 8, 1.5},
      {"lookup ×32", full, make_rest_singles("GET", "full", 32), 64, 1.4, "`BF.EXISTS` ×32"},
      {"`BF.EXISTS` ×32", full, make_resp_singles("BF.EXISTS", "full", 32), 64, 0},
      {"`BF.ADD` ×32", fresh, make_resp_singles("BF.ADD", "new", 32), 64, 0},
      {"lookup, one at a time", full, make_rest_singles("GET", "full", 1), 64, 1,
       "`BF.EXISTS`, one at a time"},
      {"`BF.EXISTS`, one at a time", full, make_resp_singles("BF.EXISTS", "full", 1), 64, 1},
      {"`BF.ADD`, one at a time", fresh, make_resp_singles("BF.ADD", "new", 1), 64, 1},
  };
}

std::vector<Workload> make_durable_workloads() {
  using enum Workload::FilterState;
  return {
      {"durable `add`", fresh, make_rest_batch("/filters/new/add", 1000), 8, 1.5,
       "durable `BF.MADD`"},
      {"durable `BF.MADD`", fresh, make_resp_batch("BF.MADD", "new", 1000), 8, 1.5},
      {"durable `BF.MADD`, 64 clients", fresh, make_resp_batch("BF.MADD", "new", 1000), 64, 1.5},
      {"durable `BF.ADD`, one at a time", fresh, make_resp_singles("BF.ADD", "new", 1), 64, 1},
  };
}

void compare_servers(const BenchOptions& bench_options, bool is_durable) {
  const testing::TempDir directory;
  std::list<Server> servers;
  std::vector<ComparedServer> compared_servers;
  const auto start_server = [&](const std::string& label, const std::string& program) {
    const Server& server = servers.emplace_back(
        is_durable
            ? start_bloomsrv({"--data-dir", directory / (label + "data")}, both_cpus, program)
            : start_bloomsrv({"--in-memory"}, "0", program));
    compared_servers.push_back({label, server.resp, server.endpoint});
  };
  start_server("", BLOOMSRV_BINARY);
  std::string earlier_version;
  if (!bench_options.earlier_program.empty()) {
    earlier_version = query_version(bench_options.earlier_program);
    start_server(earlier_version + " ", bench_options.earlier_program);
  }
  if (bench_options.peer_port != 0) {
    compared_servers.push_back({"peer ", find_peer(bench_options.peer_port), {}});
    run_program({"redis-cli", "-e", "-p", std::to_string(bench_options.peer_port), "CONFIG", "SET",
                 "appendfsync", "always", "appendonly", is_durable ? "yes" : "no"});
  }
  const std::vector workloads = is_durable ? make_durable_workloads() : make_memory_workloads();
  Table table = make_comparison_table(bench_options, compared_servers, workloads, earlier_version,
                                      is_durable);
  table.measure_and_print(bench_options.rounds);
  if (is_durable) table.print_results("M items per second", &Measurement::per_second);
}

double get_journal_thread_cpu_seconds(pid_t pid) {
  for (const auto& task : std::filesystem::directory_iterator(fmt::format("/proc/{}/task", pid))) {
    std::string name;
    double nanoseconds = 0;
    std::ifstream(task.path() / "comm") >> name;
    std::ifstream(task.path() / "schedstat") >> nanoseconds;
    // A snapshot thread starts with the same name, but is listed later.
    if (name == "journal") return 1e-9 * nanoseconds;
  }
  throw std::runtime_error("the server has no journal thread");
}

/// Prints the journal thread's share of the CPU time. Every write passes through that thread, so
/// the share bounds the speedup from more cores.
void measure_serial_share(const BenchOptions& bench_options) {
  constexpr int filter_count = 8;
  const testing::TempDir directory;
  const Server server =
      start_bloomsrv({"--data-dir", directory / "data", "--threads=4"}, both_cpus);
  const pid_t pid = server.resp.pid;
  std::vector<double> shares;
  for (int round = 0; round < bench_options.rounds; ++round) {
    for (int i = 0; i < filter_count; ++i)
      make_resp_filter(server.resp, std::to_string(i), default_item_count / filter_count, 100'000);
    const double journal_start_seconds = get_journal_thread_cpu_seconds(pid);
    const double process_start_seconds = get_cpu_seconds(pid);
    std::array<std::future<Measurement>, filter_count> loads;
    for (int i = 0; i < filter_count; ++i) {
      loads[i] = std::async(
          std::launch::async, run_load, server.resp,
          Load{make_resp_batch("BF.MADD", std::to_string(i), 1000), 8, first_absent_key, 0,
               5 * bench_options.seconds, default_item_count / filter_count * 9 / 10});
    }
    for (std::future<Measurement>& load : loads) load.get();
    shares.push_back((get_journal_thread_cpu_seconds(pid) - journal_start_seconds) /
                     (get_cpu_seconds(pid) - process_start_seconds));
  }
  fmt::print("\nDurable adds to {} filters: the journal's thread takes {:.0f}% of the CPU time.\n",
             filter_count, 100 * compute_median(shares));
}

}  // namespace

void compare_batches_with_earlier(const BenchOptions& bench_options) {
  if (bench_options.earlier_program.empty())
    return fmt::print("\nGive --earlier PROGRAM to compare `check` and `add` with that release.\n");
  BenchOptions batch_options = bench_options;
  batch_options.peer_port = 0;
  batch_options.workloads = {"`check`", "`add`"};
  compare_servers(batch_options, false);
}

void measure_compare(const BenchOptions& bench_options) {
  compare_servers(bench_options, false);
  compare_servers(bench_options, true);
  measure_serial_share(bench_options);
}

}  // namespace bloomsrv::bench
