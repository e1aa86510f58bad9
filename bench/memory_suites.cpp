#include <fmt/format.h>

#include <fstream>

#include "bloomsrv/sizing.hpp"
#include "keys.hpp"
#include "servers.hpp"
#include "suites.hpp"
#include "support/client.hpp"
#include "table.hpp"

namespace bloomsrv::bench {
namespace {

using MeasureFunction = std::function<Measurement()>;

/// Returns a measurement of lookups, half of which hit a filter that holds `member_count` keys.
MeasureFunction make_lookup_measurement(const BenchOptions& bench_options, const Endpoint& server,
                                        const RequestTemplate& request_template,
                                        std::size_t connections,
                                        std::uint64_t member_count = default_item_count) {
  return [=] {
    return run_load(server, {request_template, connections, first_absent_key, member_count,
                             bench_options.seconds});
  };
}

/// Returns a measurement of inserts into the filter "new". `reset` must recreate that filter with
/// enough items to make its pages resident.
MeasureFunction make_insert_measurement(const BenchOptions& bench_options, const Endpoint& server,
                                        const RequestTemplate& request_template,
                                        std::size_t connections,
                                        const std::function<void()>& reset) {
  return [=] {
    reset();
    return run_load(server, {request_template, connections, first_absent_key, 0,
                             bench_options.seconds, default_item_count * 9 / 10});
  };
}

std::uint64_t write_keys(const std::string& path, std::uint64_t bytes) {
  std::ofstream file(path);
  std::string line = make_key_template(21) + '\n';
  const std::uint64_t count = bytes / line.size();
  for (std::uint64_t i = 0; i < count; ++i) {
    write_key_digits(&line[21 - key_digit_count], first_absent_key + i);
    file << line;
  }
  return count;
}

Measurement load_file(const Endpoint& server, const std::string& path, std::uint64_t items) {
  make_filter(server, "new", 2 * default_item_count, 2'000'000);
  const double start = get_cpu_seconds(server.pid);
  run_program({"curl", "-sSf", "-T", path,
               fmt::format("http://127.0.0.1:{}/filters/new/load", server.port)});
  return {1e-6 * static_cast<double>(items) / (get_cpu_seconds(server.pid) - start)};
}

/// Adds the BF.* rows for `server`. The rows have targets unless `is_peer`.
void add_bloom_rows(Table& table, const BenchOptions& bench_options, const Endpoint& server,
                    const std::function<void()>& reset, bool is_peer) {
  const auto add = [&](const std::string& name, MeasureFunction measure,
                       const std::string& baseline, double target) {
    table.add_row(is_peer ? Table::Row{"peer " + name, std::move(measure)}
                          : Table::Row{name, std::move(measure), baseline, target, "peer " + name});
  };
  add("`BF.MEXISTS`",
      make_lookup_measurement(bench_options, server, make_resp_batch("BF.MEXISTS", "full", 1000),
                              8),
      "Redis batch", 2.2);
  add("`BF.MADD`",
      make_insert_measurement(bench_options, server, make_resp_batch("BF.MADD", "new", 1000), 8,
                              reset),
      "Redis batch", 2.2);
  for (const auto& [depth, target] : {std::pair{32, 1.6}, {1, 1.1}}) {
    const std::string depth_suffix = fmt::format(" ×{}", depth);
    add("`BF.EXISTS`" + depth_suffix,
        make_lookup_measurement(bench_options, server,
                                make_resp_singles("BF.EXISTS", "full", depth), 64),
        "Redis" + depth_suffix, target);
    add("`BF.ADD`" + depth_suffix,
        make_insert_measurement(bench_options, server, make_resp_singles("BF.ADD", "new", depth),
                                64, reset),
        "Redis" + depth_suffix, target);
  }
}

}  // namespace

void measure_speed(const BenchOptions& bench_options) {
  const testing::TempDir directory;
  const Server redis = start_redis();
  const Server nginx = start_nginx(directory);
  const Server bloomsrv = start_bloomsrv({"--in-memory"});
  const Endpoint rest = bloomsrv.endpoint;
  make_filter(rest, "full", default_item_count, default_item_count);
  const auto reset = [rest] { make_filter(rest, "new", default_item_count, 4'000'000); };
  const std::uint64_t file_item_count = write_keys(directory / "keys", 2'000'000'000);

  Table table(cpu_rate_heading, &Measurement::per_cpu_second);
  table.add_row(
      {"Redis batch", make_lookup_measurement(bench_options, redis.endpoint,
                                              make_resp_batch("SMISMEMBER", "none", 1000), 8)});
  for (const bool as_json : {false, true}) {
    const std::string format = as_json ? "JSON" : "lines";
    const double target = as_json ? 1.6 : 2.2;
    table.add_row(
        {"`check` " + format,
         make_lookup_measurement(bench_options, rest,
                                 make_rest_batch("/filters/full/check", 1000, as_json), 8),
         "Redis batch", target, "peer `BF.MEXISTS`"});
    table.add_row(
        {"`add` " + format,
         make_insert_measurement(bench_options, rest,
                                 make_rest_batch("/filters/new/add", 1000, as_json), 8, reset),
         "Redis batch", target, "peer `BF.MADD`"});
  }
  table.add_row({"`load` 2 GB",
                 [&] { return load_file(rest, directory / "keys", file_item_count); },
                 "`add` lines", 1, "peer `BF.MADD`"});
  table.add_row({"nginx ×32", make_lookup_measurement(bench_options, nginx.endpoint,
                                                      make_rest_singles("GET", "full", 32), 64)});
  table.add_row(
      {"lookup ×32",
       make_lookup_measurement(bench_options, rest, make_rest_singles("GET", "full", 32), 64),
       "nginx ×32", 12, "peer `BF.EXISTS` ×32"});
  table.add_row({"nginx ×1", make_lookup_measurement(bench_options, nginx.endpoint,
                                                     make_rest_singles("GET", "full", 1), 64)});
  table.add_row(
      {"lookup ×1",
       make_lookup_measurement(bench_options, rest, make_rest_singles("GET", "full", 1), 64),
       "nginx ×1", 1.15, "peer `BF.EXISTS` ×1"});
  table.add_row(
      {"insert ×1",
       make_insert_measurement(bench_options, rest, make_rest_singles("POST", "new", 1), 64, reset),
       "nginx ×1", 1.15, "peer `BF.ADD` ×1"});
  for (const std::size_t depth : {32, 1}) {
    table.add_row({fmt::format("Redis ×{}", depth),
                   make_lookup_measurement(bench_options, redis.endpoint,
                                           make_resp_singles("SISMEMBER", "none", depth), 64)});
  }
  add_bloom_rows(table, bench_options, bloomsrv.resp, reset, false);
  if (bench_options.peer_port != 0) {
    const Endpoint peer = find_peer(bench_options.peer_port);
    make_resp_filter(peer, "full", default_item_count, default_item_count);
    add_bloom_rows(
        table, bench_options, peer,
        [peer] { make_resp_filter(peer, "new", default_item_count, 200'000); }, true);
  }
  table.measure_and_print(bench_options.rounds);

  const Server fresh = start_bloomsrv({"--in-memory"});
  load_file(fresh.endpoint, directory / "keys", file_item_count);
  fmt::print("\nPeak memory after `load` into a filter of {} MB: {} MB.\n",
             bloomsrv::plan({.item_count = 2 * default_item_count, .false_positive_rate = 0.001})
                     .size_bytes() /
                 1'000'000,
             fresh.process->get_memory_bytes("VmHWM") / 1'000'000);
}

void measure_shapes(const BenchOptions& bench_options) {
  const Server bloomsrv = start_bloomsrv({"--in-memory"});
  const Endpoint rest = bloomsrv.endpoint;
  Table table(cpu_rate_heading, &Measurement::per_cpu_second);
  const auto add_row = [&](const std::string& label, const std::string& filter,
                           std::uint64_t member_count, std::size_t batch_size = 1000,
                           std::size_t key_size = 21) {
    const RequestTemplate request_template =
        make_rest_batch("/filters/" + filter + "/check", batch_size, false, key_size);
    table.add_row({label,
                   make_lookup_measurement(bench_options, rest, request_template, 8, member_count),
                   label == "usual" ? "" : "usual"});
  };
  constexpr std::uint64_t billion = 1'000'000'000;
  make_filter(rest, "billion", billion, billion);
  fmt::print("\nA billion items take {} MB in all: {}\n",
             bloomsrv.process->get_memory_bytes("VmRSS") / 1'000'000,
             testing::Client(rest.port).send_request("GET", "/filters/billion").body);
  make_filter(rest, "full", default_item_count, default_item_count);
  make_filter(rest, "urls", default_item_count, 10'000'000, 200);
  make_filter(rest, "small", 100'000, 100'000);
  make_filter(rest, "grown", default_item_count / 1000, default_item_count);
  add_row("usual", "full", default_item_count);
  add_row("batches of 10", "full", default_item_count, 10);
  add_row("batches of 100", "full", default_item_count, 100);
  add_row("200-byte URLs", "urls", 10'000'000, 1000, 200);
  add_row("100,000 items", "small", 100'000);
  add_row("a billion items", "billion", billion);
  add_row("grown 1,000-fold", "grown", default_item_count);
  table.measure_and_print(bench_options.rounds);
}

}  // namespace bloomsrv::bench
