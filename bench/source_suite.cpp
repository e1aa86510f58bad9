#include <fmt/format.h>

#include <deque>

#include "servers.hpp"
#include "suites.hpp"
#include "support/client.hpp"
#include "support/database.hpp"
#include "support/delay_proxy.hpp"
#include "table.hpp"

namespace bloomsrv::bench {
namespace {

constexpr std::uint64_t table_row_count = 10'000'000;
// The number of rows that lookups hit, which fit in PostgreSQL's buffers.
constexpr std::uint64_t hot_row_count = 200'000;

/// Returns the SQL that creates the table "users", with the keys that `write_key_digits` generates.
std::string format_table_sql() {
  std::string key = "'user:'";
  for (const int half : {0, 4}) {
    for (int byte = 0; byte < 3; ++byte)
      key += fmt::format(" || chr(97 + (n >> {} & 15))", 8 * byte + half);
    key += " || 'aaaaa'";
  }
  return fmt::format(
      "CREATE TABLE users (id int, username text);"
      "INSERT INTO users SELECT n, {} FROM generate_series(0, {}) n;"
      "INSERT INTO users SELECT n, n FROM generate_series(1, {}) n;"
      "CREATE UNIQUE INDEX ON users (username)",
      key, table_row_count - hot_row_count - 1, hot_row_count);
}

/// Runs pgbench lookups of random numeric names from `first` on. The table has the names 1 to
/// `hot_row_count`.
Measurement run_pgbench(const testing::Database& database, std::uint64_t first, int connections) {
  const testing::TempDir directory;
  testing::write_file(
      directory / "check.sql",
      fmt::format(
          "\\set name random({}, {})\nSELECT EXISTS (SELECT FROM users WHERE username = :name);\n",
          first, first + hot_row_count - 1));
  const std::string report =
      run_program({"pgbench", "-n", "-M", "prepared", "-T", "1", "-c", std::to_string(connections),
                   "-f", directory / "check.sql", database.get_url()});
  const double rate = std::stod(report.substr(report.find("tps = ") + 6));
  return {.per_second = 1e-6 * rate, .p50_us = 1e6 * connections / rate};
}

Measurement compute_row_rate(double start_time) {
  return {.per_second = 1e-6 * table_row_count / (get_monotonic_seconds() - start_time)};
}

Server start_and_wait_for_filter(const std::string& url, const char* cpus) {
  Server server = start_bloomsrv({"--in-memory", "--source-url", url}, cpus);
  testing::wait_until_or_throw([&] { return server.process->read_stderr().contains("is loaded"); });
  return server;
}

/// Returns the percentage of absent values that the filter answers. Lookups are sent at a fixed
/// rate: a closed loop would undersample the periods when the filter is stale, since lookups are
/// slow then.
double measure_filter_answer_percent(const Server& server) {
  constexpr int lookup_count = 1000;
  std::deque<testing::Client> clients;
  int filter_answer_count = 0;
  const auto collect = [&] {
    filter_answer_count +=
        clients.front().receive_response().body.contains(R"("source":"bloom")") ? 1 : 0;
    clients.pop_front();
  };
  const auto start_time = std::chrono::steady_clock::now();
  for (int i = 0; i < lookup_count; ++i) {
    std::this_thread::sleep_until(start_time + i * std::chrono::milliseconds(5));
    clients.emplace_back(server.endpoint.port)
        .send(testing::format_request("GET", fmt::format("/check?username=absent{}", i)));
    if (clients.size() > 200) collect();
  }
  while (!clients.empty()) collect();
  return 100.0 * filter_answer_count / lookup_count;
}

}  // namespace

void measure_heartbeat(const BenchOptions& bench_options) {
  const testing::Database database;
  database.execute(
      "CREATE TABLE users AS SELECT generate_series(1, 100000)::text AS username;"
      "CREATE UNIQUE INDEX ON users (username)");
  run_program({BLOOMSRV_BINARY, "source", "install", "--source-url", database.get_url()});
  testing::DelayProxy proxy(database.get_port());
  const Server server = start_and_wait_for_filter(
      fmt::format("postgresql://admin@127.0.0.1:{}/postgres", proxy.get_port()), "0");
  Table table("% of absent values answered by the filter", &Measurement::per_second);
  for (const int round_trip_ms : {0, 10, 20}) {
    table.add_row({fmt::format("a round trip of {} ms", round_trip_ms), [&, round_trip_ms] {
                     proxy.set_round_trip(std::chrono::milliseconds(round_trip_ms));
                     return Measurement{.per_second = measure_filter_answer_percent(server)};
                   }});
  }
  table.measure_and_print(bench_options.rounds);
}

void measure_source(const BenchOptions& bench_options) {
  pin_to_cpus({0});
  const testing::Database database(
      {"fsync=off", "shared_buffers=2GB", "maintenance_work_mem=1GB", "max_wal_size=8GB"});
  pin_to_cpus({1});
  database.execute(format_table_sql());
  database.execute("VACUUM (FREEZE, ANALYZE) users");
  database.execute("CHECKPOINT");
  run_program({BLOOMSRV_BINARY, "source", "install", "--source-url", database.get_url()});

  Table builds("M rows per second", &Measurement::per_second);
  builds.add_row({"`COPY TO` with psql", [&] {
                    const double start_time = get_monotonic_seconds();
                    run_program({"psql", database.get_url(), "-o", "/dev/null", "-c",
                                 "COPY users (username) TO STDOUT"});
                    return compute_row_rate(start_time);
                  }});
  builds.add_row({"start and build",
                  [&] {
                    const double start_time = get_monotonic_seconds();
                    const Server server = start_and_wait_for_filter(database.get_url(), "1");
                    return compute_row_rate(start_time);
                  },
                  "`COPY TO` with psql", 1 / 1.5});
  builds.measure_and_print(bench_options.rounds);

  const Server server = start_and_wait_for_filter(database.get_url(), "0");
  const auto make_check_measurement = [&](std::size_t connections, bool are_taken) {
    return [&, connections, are_taken] {
      return run_load(server.endpoint,
                      {make_pipelined_requests("GET /check?username=", 1), connections,
                       first_absent_key, are_taken ? hot_row_count : 0, 1, UINT64_MAX, are_taken});
    };
  };
  Table table("M lookups per second", &Measurement::per_second);
  table.add_row({"pgbench, absent, 16 connections",
                 [&] { return run_pgbench(database, table_row_count, 16); }});
  table.add_row({"available, 16 connections", make_check_measurement(16, false),
                 "pgbench, absent, 16 connections", 4});
  table.add_row({"available, one connection", make_check_measurement(1, false)});
  table.add_row({"pgbench, present, one connection", [&] { return run_pgbench(database, 1, 1); }});
  table.add_row({"taken, one connection", make_check_measurement(1, true),
                 "pgbench, present, one connection", 0.5});
  table.add_row({"pgbench, present, 16 connections", [&] { return run_pgbench(database, 1, 16); }});
  table.add_row({"taken, 16 connections", make_check_measurement(16, true),
                 "pgbench, present, 16 connections"});
  table.measure_and_print(bench_options.rounds);
}

}  // namespace bloomsrv::bench
