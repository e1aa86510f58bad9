#include <fmt/format.h>

#include <future>
#include <thread>

#include "servers.hpp"
#include "suites.hpp"
#include "support/client.hpp"
#include "support/database.hpp"
#include "support/delay_proxy.hpp"
#include "table.hpp"

namespace bloomsrv::bench {

using namespace std::chrono_literals;

namespace {

/// Exports filter `name` from `from` and imports it into `to`. Filling a single server and copying
/// is much faster than filling a cluster.
void copy_filter(const Server& from, const Server& to, const std::string& name) {
  const auto format_filter_url = [&](const Server& server) {
    return fmt::format("http://127.0.0.1:{}/filters/{}", server.endpoint.port, name);
  };
  run_program({"bash", "-o", "pipefail", "-c",
               fmt::format("curl -sSf {}/export | curl -sSf -T - '{}/import?replace=true'",
                           format_filter_url(from), format_filter_url(to))});
}

void measure_lookups(const BenchOptions& bench_options, const Server& single,
                     const Server& replica) {
  make_filter(single.endpoint, "full", default_item_count, default_item_count);
  copy_filter(single, replica, "full");
  Table table(cpu_rate_heading, &Measurement::per_cpu_second);
  for (const bool is_batch : {true, false}) {
    const std::string name = is_batch ? "`check`" : "lookup ×1";
    const Load load = make_default_lookup_load(is_batch, bench_options.seconds);
    table.add_row(
        {name + ", single server", [&, load] { return run_load(single.endpoint, load); }});
    table.add_row({name + ", replica", [&, load] { return run_load(replica.endpoint, load); },
                   name + ", single server", 0.9});
  }
  table.measure_and_print(bench_options.rounds);
}

void measure_writes(const BenchOptions& bench_options, const testing::Database& database) {
  const Server one = start_replica(database.get_url(), "0,1");
  const Server other = start_replica(database.get_url(), "0,1");
  make_filter(one.endpoint, "new", 2 * default_item_count, 0);
  std::uint64_t first_key = 0;
  const auto start_adds = [&](const Server& server, const RequestTemplate& request_template,
                              std::size_t connections) {
    return std::async(std::launch::async, run_load, server.endpoint,
                      Load{request_template, connections, first_key += first_absent_key, 0, 2});
  };
  const auto measure_on_both_replicas = [&](const RequestTemplate& request_template,
                                            std::size_t connections) {
    return [&, request_template, connections] {
      std::future<Measurement> first = start_adds(one, request_template, connections);
      Measurement both = start_adds(other, request_template, connections).get();
      both.per_second += first.get().per_second;
      return both;
    };
  };
  database.execute("CREATE TABLE commits (n int)");
  Table table("M items per second", &Measurement::per_second);
  table.add_row({"`add`, two replicas, 64 connections each",
                 measure_on_both_replicas(make_rest_batch("/filters/new/add", 1000), 64)});
  table.add_row({"insert ×1, two replicas, 256 connections each",
                 measure_on_both_replicas(make_rest_singles("POST", "new", 1), 256)});
  table.add_row({"insert ×1, one connection",
                 [&] { return start_adds(one, make_rest_singles("POST", "new", 1), 1).get(); }});
  table.add_row({"a bare commit, every 10 ms", [&] {
                   const auto connection = database.connect();
                   std::vector<double> latencies;
                   for (; latencies.size() < 100; std::this_thread::sleep_for(10ms)) {
                     const double start_time = get_monotonic_seconds();
                     connection->query("INSERT INTO commits VALUES (1)");
                     latencies.push_back(1e6 * (get_monotonic_seconds() - start_time));
                   }
                   return Measurement{.p50_us = compute_median(latencies)};
                 }});
  table.measure_and_print(bench_options.rounds);
  fmt::print("\nTargets: 3 M items a second in batches; one insert within 5,000 µs.\n");
}

Server start_proxied_replica(const testing::DelayProxy& proxy, const char* cpus) {
  return start_replica(fmt::format("postgresql://admin@127.0.0.1:{}/postgres", proxy.get_port()),
                       cpus);
}

/// Prints the rate of write transactions that three lookups per second cause, over two seconds.
void measure_idle_load(const testing::Database& database, const Server& replica) {
  const auto get_next_transaction_id = [&] {
    return std::stod(database.query_value("pg_current_xact_id()"));
  };
  std::this_thread::sleep_for(1s);
  const double before = get_next_transaction_id();
  for (int i = 0; i < 6; ++i, std::this_thread::sleep_for(333ms))
    testing::Client(replica.endpoint.port).send_request("GET", "/filters/near/items?item=a");
  fmt::print("\nThree lookups a second cause {:.0f} commits a second, on two replicas.\n",
             (get_next_transaction_id() - before - 1) / 2);
}

void measure_round_trips(const BenchOptions& bench_options, const testing::Database& database,
                         const Server& single) {
  testing::DelayProxy proxy(database.get_port());
  const Server remote = start_proxied_replica(proxy, "0");
  const Server other = start_proxied_replica(proxy, both_cpus);
  for (const Server* server : {&single, &remote})
    make_filter(server->endpoint, "near", default_item_count, 0);
  measure_idle_load(database, remote);
  const Load lookups{make_rest_singles("GET", "near", 1), 1, 0, 0, bench_options.seconds};
  std::uint64_t first_key = 0;
  const auto write = [&](const RequestTemplate& request_template, std::size_t connections,
                         bool has_readers) {
    std::future<Measurement> reads;
    if (has_readers) reads = std::async(std::launch::async, run_load, remote.endpoint, lookups);
    return run_load(other.endpoint, {request_template, connections, first_key += first_absent_key,
                                     0, bench_options.seconds});
  };
  Table table("M items per second", &Measurement::per_second);
  table.add_row({"lookup ×1, single server", [&] { return run_load(single.endpoint, lookups); }});
  for (const int round_trip_ms : {0, 2, 10, 20}) {
    const auto with_round_trip = [&, round_trip_ms](const std::function<Measurement()>& measure) {
      return [&, round_trip_ms, measure] {
        proxy.set_round_trip(std::chrono::milliseconds(round_trip_ms));
        // Warm up, so that the replica has measured the new round-trip time.
        run_load(remote.endpoint, {lookups.request_template, 1, 0, 0, 0.5});
        return measure();
      };
    };
    table.add_row({fmt::format("lookup ×1, replica at {} ms", round_trip_ms),
                   with_round_trip([&] { return run_load(remote.endpoint, lookups); }),
                   "lookup ×1, single server", 0.9});
    if (round_trip_ms != 0 && round_trip_ms != 20) continue;
    for (const bool has_readers : {false, true}) {
      const bool is_batch = round_trip_ms != 0;
      table.add_row(
          {fmt::format("{} at {} ms, the other replica {}",
                       is_batch ? "`add` on 8 connections" : "insert ×1", round_trip_ms,
                       has_readers ? "busy" : "idle"),
           with_round_trip([&, is_batch, has_readers] {
             return is_batch ? write(make_rest_batch("/filters/near/add", 1000), 8, has_readers)
                             : write(make_rest_singles("POST", "near", 1), 1, has_readers);
           })});
    }
  }
  table.measure_and_print(bench_options.rounds);
  proxy.set_round_trip({});
  fmt::print("\nTargets: lookups with a p99 under 1,000 µs; one insert at 0 ms within 5,000 µs.\n");
}

void measure_start(const BenchOptions& bench_options, const testing::Database& database,
                   const Server& single) {
  constexpr std::uint64_t billion = 1'000'000'000;
  {
    const Server replica = start_replica(database.get_url(), "0,1");
    run_program({"redis-cli", "-p", std::to_string(replica.resp.port), "FLUSHALL"});
    // Enough items to touch every page. PostgreSQL stores the chunks uncompressed.
    make_filter(single.endpoint, "large", billion, billion / 100);
    copy_filter(single, replica, "large");
    save_snapshot(replica);
  }
  database.execute("CHECKPOINT");
  const std::string chunks =
      "FROM bloomsrv.chunks WHERE folder = (SELECT snapshot_folder FROM bloomsrv.head)";
  const double gibibytes =
      std::stod(database.query_value("SELECT sum(length(bytes)) " + chunks)) / 0x1p30;
  const auto make_timed_measurement = [&](const std::function<void()>& action) {
    return [=] {
      const double start_time = get_monotonic_seconds();
      action();
      return Measurement{.per_second = gibibytes / (get_monotonic_seconds() - start_time)};
    };
  };
  Table table(fmt::format("GiB per second, of {:.2f}", gibibytes), &Measurement::per_second);
  table.add_row({"binary `COPY` with psql", make_timed_measurement([&] {
                   run_program({"psql", database.get_url(), "-o", "/dev/null", "-c",
                                "COPY (SELECT bytes " + chunks + ") TO STDOUT (FORMAT binary)"});
                 })});
  table.add_row({"a new replica, until ready",
                 make_timed_measurement([&] { start_replica(database.get_url(), "0,1"); }),
                 "binary `COPY` with psql", 0.5});
  table.measure_and_print(bench_options.rounds);
}

}  // namespace

void measure_distance(const BenchOptions& bench_options) {
  pin_to_cpus({0, 1});
  const testing::Database database = start_database();
  measure_round_trips(bench_options, database, start_bloomsrv({"--in-memory"}));
  pin_to_cpus({1});
}

void measure_cluster(const BenchOptions& bench_options) {
  pin_to_cpus({0, 1});
  const testing::Database database = start_database();
  const Server single = start_bloomsrv({"--in-memory"});
  {
    const Server replica = start_replica(database.get_url(), "0");
    pin_to_cpus({1});
    measure_lookups(bench_options, single, replica);
    pin_to_cpus({0, 1});
  }
  measure_writes(bench_options, database);
  measure_start(bench_options, database, single);
  pin_to_cpus({1});
}

}  // namespace bloomsrv::bench
