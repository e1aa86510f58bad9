// Many small filters: throughput and memory compared with a peer, and how costs scale with the
// filter count.

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

#include "servers.hpp"
#include "small_filters.hpp"
#include "suites.hpp"
#include "support/client.hpp"
#include "table.hpp"

namespace bloomsrv::bench {
namespace {

constexpr std::uint64_t filter_count = 500'000;

Measurement measure_random_commands(const Endpoint& server, const std::string& command_name,
                                    std::uint64_t count) {
  const double start = get_cpu_seconds(server.pid);
  run_program({"redis-benchmark", "-h", "127.0.0.1", "-p", std::to_string(server.port), "-q", "-P",
               "32", "-c", "32", "-r", std::to_string(filter_count), "-n", std::to_string(count),
               command_name, "u:__rand_int__", "i:__rand_int__"});
  return {1e-6 * static_cast<double>(count) / (get_cpu_seconds(server.pid) - start)};
}

double get_resident_bytes(const Endpoint& server) {
  std::istringstream pages(testing::read_file(fmt::format("/proc/{}/statm", server.pid)));
  double mapped = 0;
  double resident = 0;
  pages >> mapped >> resident;
  return resident * getpagesize();
}

/// The state of one of the two compared servers.
struct MeasuredServer {
  /// Deletes all filters or restarts the server, and returns its endpoint.
  std::function<Endpoint()> reset;
  Endpoint server{};
  double bytes_when_empty = 0;
  std::vector<double> bytes_per_filter{};
};

/// Adds three rows. Within a round, each row depends on the state that the previous one leaves.
void add_rows(Table& table, MeasuredServer& measured, const std::string& prefix,
              bool has_baseline) {
  const auto add = [&](const std::string& name, double target,
                       std::function<Measurement()> measure) {
    table.add_row({prefix + name, std::move(measure), has_baseline ? "peer " + name : "", target});
  };
  add("first adds", 1.5, [&measured] {
    measured.server = measured.reset();
    // Measured only once, since a peer may retain memory that an earlier round freed.
    if (measured.bytes_when_empty == 0)
      measured.bytes_when_empty = get_resident_bytes(measured.server);
    return measure_random_commands(measured.server, "BF.ADD", filter_count);
  });
  add("later adds", 2, [&measured] {
    // The random names of "first adds" miss over a third of the filters.
    make_small_filters(measured.server, filter_count);
    return measure_random_commands(measured.server, "BF.ADD", 2 * filter_count);
  });
  add("`BF.EXISTS`", 2, [&measured] {
    measured.bytes_per_filter.push_back(
        (get_resident_bytes(measured.server) - measured.bytes_when_empty) / filter_count);
    return measure_random_commands(measured.server, "BF.EXISTS", 2 * filter_count);
  });
}

void compare_with_peer(const BenchOptions& bench_options) {
  const bool has_peer = bench_options.peer_port != 0;
  Server server;
  MeasuredServer subject{[&] {
    server = start_bloomsrv({"--in-memory"});
    return server.resp;
  }};
  MeasuredServer peer{[&] {
    const Endpoint endpoint = find_peer(bench_options.peer_port);
    send_command(endpoint, {"FLUSHALL"});
    send_command(endpoint, {"MEMORY", "PURGE"});
    return endpoint;
  }};
  Table table("M commands per CPU second", &Measurement::per_cpu_second);
  add_rows(table, subject, "", has_peer);
  if (has_peer) add_rows(table, peer, "peer ", false);
  table.measure_and_print(bench_options.rounds);
  const double bytes = compute_median(subject.bytes_per_filter);
  fmt::print("\nResident bytes for each filter: {:.0f}; target 450 {}\n", bytes,
             bytes <= 450 ? "met" : "**missed**");
  if (has_peer) {
    fmt::print("The peer's: {:.0f}\n", compute_median(peer.bytes_per_filter));
    peer.reset();
  }
}

/// Pages through GET /filters, and returns the number of filters listed.
std::uint64_t page_by_name(const Endpoint& server) {
  constexpr std::string_view field = R"("name":")";
  testing::Client client(server.port);
  std::uint64_t count = 0;
  for (std::string after;;) {
    const std::string page = client.send_request("GET", "/filters?limit=1000" + after).body;
    std::size_t name_offset = 0;
    for (std::size_t offset = 0; (offset = page.find(field, name_offset)) != std::string::npos;
         ++count) {
      name_offset = offset + field.size();
    }
    if (name_offset == 0) return count;
    after = "&after=" + page.substr(name_offset, page.find('"', name_offset) - name_offset);
  }
}

/// Pages through SCAN, and returns the number of filters listed.
std::uint64_t page_by_cursor(const Endpoint& server) {
  testing::Client client(server.port);
  std::uint64_t count = 0;
  std::string cursor = "0";
  do {
    client.send(testing::format_command({"SCAN", cursor, "COUNT", "1000"}));
    // "*2 $LENGTH CURSOR *COUNT", then the names.
    std::istringstream reply(client.receive_reply());
    std::string word;
    if (!(reply >> word >> word >> cursor >> word) || !word.starts_with('*')) {
      throw std::runtime_error("request rejected: " + reply.str());
    }
    count += std::stoull(word.substr(1));
  } while (cursor != "0");
  return count;
}

/// Prints one table row: the microseconds per filter to create, save, stop, start and list `count`
/// filters.
void measure_phases(std::uint64_t count) {
  const testing::TempDir directory;
  const auto start = [&] { return start_bloomsrv({"--data-dir", directory / "data"}, both_cpus); };
  const auto measure_phase = [count](const std::function<void()>& action) {
    fmt::print(" {:.2f} |", 1e6 * measure_seconds(action) / static_cast<double>(count));
    std::fflush(stdout);
  };
  const auto expect_all = [count](std::uint64_t listed_count) {
    if (listed_count != count)
      throw std::runtime_error(fmt::format("found {} of {} filters", listed_count, count));
  };
  Server server = start();
  fmt::print("| {} |", count);
  measure_phase([&] { make_small_filters(server.resp, count); });
  measure_phase([&] { save_snapshot(server); });
  const std::uint64_t peak_bytes = server.process->get_memory_bytes("VmHWM");
  measure_phase([&] { server.process->wait(SIGTERM); });
  measure_phase([&] {
    server = start();
    expect_all(count_filters(server.resp));
  });
  measure_phase([&] { expect_all(page_by_name(server.endpoint)); });
  measure_phase([&] { expect_all(page_by_cursor(server.resp)); });
  fmt::print(" {} |\n", std::max(peak_bytes, server.process->get_memory_bytes("VmHWM")) / count);
}

}  // namespace

void measure_filters(const BenchOptions& bench_options) {
  compare_with_peer(bench_options);
  fmt::print("\nMicroseconds for each filter, with a data directory:\n\n");
  fmt::print(
      "| filters | create | `SAVE` | stop | start | `GET /filters` | `SCAN` | peak bytes each |\n");
  fmt::print("| --- | --- | --- | --- | --- | --- | --- | --- |\n");
  for (const std::uint64_t count : bench_options.filter_counts) measure_phases(count);
}

}  // namespace bloomsrv::bench
