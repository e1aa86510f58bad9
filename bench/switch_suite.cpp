// Migration: filters copied from RedisBloom compared with RedisBloom, and backups and restores.

#include <fmt/format.h>

#include <filesystem>

#include "servers.hpp"
#include "small_filters.hpp"
#include "suites.hpp"
#include "table.hpp"

namespace bloomsrv::bench {
namespace {

std::string format_url(const Server& server) {
  return fmt::format("http://127.0.0.1:{}", server.endpoint.port);
}

double measure_copy_seconds(const std::string& from, const std::string& to) {
  return measure_seconds([&] { run_program({BLOOMSRV_BINARY, "copy", from, to}); });
}

void measure_batches(const BenchOptions& bench_options) {
  // RedisBloom takes nearly a minute to add `default_item_count` items.
  constexpr std::uint64_t size = default_item_count / 5;
  const Endpoint peer = find_peer(bench_options.peer_port);
  const Server server = start_bloomsrv({"--in-memory"});
  const auto make_on_both = [&](const std::string& name, std::uint64_t items) {
    make_resp_filter(peer, name, size, items);
    run_program({BLOOMSRV_BINARY, "copy", "--replace", "--match", name,
                 fmt::format("redis://127.0.0.1:{}", peer.port), format_url(server)});
  };
  make_on_both("full", size);
  const Load lookups{make_resp_batch("BF.MEXISTS", "full", 1000), 8, first_absent_key, size,
                     bench_options.seconds};
  const Load adds{make_resp_batch("BF.MADD", "new", 1000),
                  8,
                  first_absent_key,
                  0,
                  bench_options.seconds,
                  size * 9 / 10};

  Table table(cpu_rate_heading, &Measurement::per_cpu_second);
  table.add_row({"RedisBloom `BF.MEXISTS`", [&] { return run_load(peer, lookups); }});
  table.add_row({"`BF.MEXISTS`, its filter", [&] { return run_load(server.resp, lookups); },
                 "RedisBloom `BF.MEXISTS`", 2.5});
  table.add_row({"RedisBloom `BF.MADD`", [&] {
                   // Enough items to touch every page on both servers.
                   make_on_both("new", size / 100);
                   return run_load(peer, adds);
                 }});
  table.add_row({"`BF.MADD`, its filter", [&] { return run_load(server.resp, adds); },
                 "RedisBloom `BF.MADD`", 2.5});
  table.measure_and_print(bench_options.rounds);
}

/// Compares a backup and a restore with dd. Each row's time includes syncing its output to disk.
void measure_large_backup(const BenchOptions& bench_options) {
  constexpr std::uint64_t capacity = 500'000'000;
  const testing::TempDir directory;
  const std::string backup = directory / "backup";
  const std::string scratch = directory / "scratch";
  const Server server =
      start_bloomsrv({"--data-dir", directory / "data", "--sync=second"}, both_cpus);
  // Enough items to touch every page, so that the backup holds the entire filter.
  make_filter(server.endpoint, "large", capacity, capacity / 100);
  save_snapshot(server);
  measure_copy_seconds(format_url(server), backup);
  const double gibibytes = static_cast<double>(std::filesystem::file_size(backup)) / 0x1p30;
  const auto finish_round = [&](double seconds) {
    std::filesystem::remove_all(scratch);
    run_program({"sync", "--file-system", backup});
    return Measurement{.per_second = gibibytes / seconds};
  };

  Table table(fmt::format("GiB per second, of {:.2f}", gibibytes), &Measurement::per_second);
  table.add_row({"`dd` with a sync", [&] {
                   return finish_round(measure_seconds([&] {
                     run_program({"dd", "if=" + backup, "of=" + scratch, "bs=1M", "conv=fsync"});
                   }));
                 }});
  table.add_row({"backup",
                 [&] { return finish_round(measure_copy_seconds(format_url(server), scratch)); },
                 "`dd` with a sync", 0.7});
  table.add_row({"restore",
                 [&] {
                   const double seconds = measure_copy_seconds(
                       backup, format_url(start_bloomsrv({"--data-dir", scratch}, both_cpus)));
                   return finish_round(seconds);
                 },
                 "`dd` with a sync", 0.7});
  table.measure_and_print(bench_options.rounds);
}

void measure_small_restores(const BenchOptions& bench_options) {
  constexpr std::uint64_t count = 200'000;
  const testing::TempDir directory;
  const std::string backup = directory / "backup";
  {
    const Server server = start_bloomsrv({"--in-memory"}, both_cpus);
    make_small_filters(server.resp, count);
    const double seconds = measure_copy_seconds(format_url(server), backup);
    fmt::print("\nA backup of 200,000 small filters takes {:.1f} s and {} MB\n", seconds,
               std::filesystem::file_size(backup) / 1'000'000);
  }
  const auto restore_to = [&](const Server& server) {
    const double seconds = measure_copy_seconds(backup, format_url(server));
    if (count_filters(server.resp) != count) throw std::runtime_error("a restore lost filters");
    return seconds;
  };
  std::vector<double> single_server_seconds;
  std::vector<double> cluster_seconds;
  for (int round = 0; round < bench_options.rounds; ++round) {
    const testing::TempDir data;
    single_server_seconds.push_back(
        restore_to(start_bloomsrv({"--data-dir", data / "data"}, both_cpus)));
    const testing::Database database = start_database();
    cluster_seconds.push_back(restore_to(start_replica(database.get_url(), both_cpus)));
  }
  const auto report = [](const char* deployment, double seconds, double target) {
    fmt::print("Restoring them {}: {:.1f} s; target {} s, {}\n", deployment, seconds, target,
               seconds <= target ? "met" : "**missed**");
  };
  report("on one durable server", compute_median(single_server_seconds), 10);
  report("on a cluster", compute_median(cluster_seconds), 60);
}

}  // namespace

void measure_switch(const BenchOptions& bench_options) {
  if (bench_options.peer_port != 0) {
    measure_batches(bench_options);
  } else {
    fmt::print("\nThe batches are left out: give --peer-port, with RedisBloom behind it.\n");
  }
  pin_to_cpus({0, 1});
  measure_large_backup(bench_options);
  measure_small_restores(bench_options);
  pin_to_cpus({1});
}

}  // namespace bloomsrv::bench
