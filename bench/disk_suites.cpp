#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <thread>

#include "servers.hpp"
#include "suites.hpp"
#include "support/client.hpp"
#include "table.hpp"

namespace bloomsrv::bench {

using namespace std::chrono_literals;

namespace {

/// Measures dd's synced writes of `batch_count` batches each, in items per second at 16 bytes per
/// item.
Measurement measure_dd_rate(const std::string& path, int batch_count) {
  constexpr int write_count = 1000;
  const double seconds = measure_seconds([&] {
    run_program({"dd", "if=/dev/zero", "of=" + path, "oflag=dsync",
                 fmt::format("bs={}", 16'000 * batch_count), fmt::format("count={}", write_count)});
  });
  std::filesystem::remove(path);
  return {0, 1e-3 * batch_count * write_count / seconds};
}

void evict_from_cache(const std::string& directory) {
  for (const auto& entry : std::filesystem::directory_iterator(directory)) {
    const int fd = open(entry.path().c_str(), O_RDONLY);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    close(fd);
  }
}

void measure_restart(const BenchOptions& bench_options, const std::string& label,
                     const std::string& directory, bool is_cold) {
  std::vector<double> start_seconds;
  std::vector<double> read_seconds;
  for (int round = 0; round < bench_options.rounds; ++round) {
    if (is_cold) evict_from_cache(directory);
    read_seconds.push_back(measure_seconds([&] {
      run_program({"taskset", "-c", both_cpus, "sh", "-c", R"(cat "$0"/* >/dev/null)", directory});
    }));
    if (is_cold) evict_from_cache(directory);
    Server server;
    start_seconds.push_back(
        measure_seconds([&] { server = start_bloomsrv({"--data-dir", directory}, both_cpus); }));
  }
  fmt::print("Restart with {}, {} cache: {:.2f} s; cat takes {:.2f} s; ratio {:.2f}\n", label,
             is_cold ? "cold" : "warm", compute_median(start_seconds), compute_median(read_seconds),
             compute_median(start_seconds) / compute_median(read_seconds));
}

/// Measures single lookups on 16 connections while another thread repeats `action`.
template <typename Action>
Measurement measure_lookups_during(const Server& server, Action action) {
  std::atomic<bool> is_done = false;
  auto background = std::async(std::launch::async, [&] {
    while (!is_done) action();
  });
  const Measurement result = run_load(
      server.endpoint, {make_rest_singles("GET", "large", 1), 16, first_absent_key, 1'000'000, 3});
  is_done = true;
  background.get();
  return result;
}

void measure_transfer(const Server& server, const std::string& path) {
  const std::string url = fmt::format("http://127.0.0.1:{}/filters/", server.endpoint.port);
  const auto time_command = [](std::vector<std::string> command) {
    command.insert(command.begin(), {"taskset", "-c", both_cpus});
    return measure_seconds([&] { run_program(command); });
  };
  const double export_seconds = time_command({"curl", "-sSf", "-o", path, url + "large/export"});
  const std::uint64_t peak_bytes = server.process->get_memory_bytes("VmHWM");
  run_program({"sync", path});
  const double copy_seconds =
      time_command({"dd", "if=" + path, "of=" + path + ".copy", "bs=1M", "conv=fsync"});
  const double import_seconds = time_command({"curl", "-sSf", "-T", path, url + "copy/import"});
  fmt::print(
      "Export {:.1f} s (peak {} MB), import {:.1f} s (peak {} MB), dd with a sync {:.1f} s\n",
      export_seconds, peak_bytes / 1'000'000, import_seconds,
      server.process->get_memory_bytes("VmHWM") / 1'000'000, copy_seconds);
  testing::Client(server.endpoint.port).send_request("DELETE", "/filters/copy");
  save_snapshot(server);
}

}  // namespace

void measure_durable(const BenchOptions& bench_options) {
  const testing::TempDir directory;
  const Server memory = start_bloomsrv({"--in-memory"}, both_cpus);
  const Server always = start_bloomsrv({"--data-dir", directory / "always"}, both_cpus);
  const Server second =
      start_bloomsrv({"--data-dir", directory / "second", "--sync=second"}, both_cpus);
  const Server redis = start_redis({"--dir", directory / "", "--appendonly", "yes", "--appendfsync",
                                    "always", "--auto-aof-rewrite-percentage", "0"},
                                   both_cpus);
  std::uint64_t next_key = first_absent_key;
  const auto make_insert_measurement = [&](const Server& server, const Endpoint& endpoint,
                                           const RequestTemplate& request_template,
                                           std::size_t connections) {
    return [&, request_template, connections] {
      if (&server != &redis) make_filter(server.endpoint, "new", default_item_count, 1'000'000);
      return run_load(endpoint, {request_template, connections, next_key += default_item_count, 0,
                                 bench_options.seconds, default_item_count * 9 / 10});
    };
  };
  const auto make_lookup_measurement = [&](const Server& server) {
    make_filter(server.endpoint, "full", default_item_count, default_item_count);
    return [&] {
      return run_load(server.endpoint,
                      {make_rest_batch("/filters/full/check", 1000), 8, first_absent_key,
                       default_item_count, bench_options.seconds});
    };
  };
  const RequestTemplate batch = make_rest_batch("/filters/new/add", 1000);

  Table table("M items per second", &Measurement::per_second);
  table.add_row({"`check` in memory", make_lookup_measurement(memory)});
  table.add_row({"`check`, durable", make_lookup_measurement(always), "`check` in memory", 1});
  table.add_row({"`dd`, 16 kB", [&] { return measure_dd_rate(directory / "dd", 1); }});
  table.add_row({"`dd`, 128 kB", [&] { return measure_dd_rate(directory / "dd", 8); }});
  table.add_row({"Redis `SADD`", make_insert_measurement(redis, redis.endpoint,
                                                         make_resp_singles("SADD", "new", 1), 64)});
  table.add_row(
      {"insert ×1",
       make_insert_measurement(always, always.endpoint, make_rest_singles("POST", "new", 1), 64),
       "Redis `SADD`", 1.5});
  table.add_row(
      {"`BF.ADD` ×1",
       make_insert_measurement(always, always.resp, make_resp_singles("BF.ADD", "new", 1), 64),
       "Redis `SADD`", 1.5});
  table.add_row({"`BF.ADD` ×10,000, one connection",
                 make_insert_measurement(always, always.resp,
                                         make_resp_singles("BF.ADD", "new", 10'000), 1)});
  table.add_row({"`add` in memory", make_insert_measurement(memory, memory.endpoint, batch, 8)});
  table.add_row({"`add`, `--sync always`",
                 make_insert_measurement(always, always.endpoint, batch, 8), "`add` in memory",
                 0.5});
  table.add_row({"the same, 64 connections",
                 make_insert_measurement(always, always.endpoint, batch, 64), "`add` in memory"});
  table.add_row({"`add`, `--sync second`",
                 make_insert_measurement(second, second.endpoint, batch, 8), "`add` in memory"});
  table.measure_and_print(bench_options.rounds);
}

void measure_large(const BenchOptions& bench_options) {
  const testing::TempDir directory;
  {
    const Server server =
        start_bloomsrv({"--data-dir", directory / "large", "--sync=second"}, both_cpus);
    // Enough items to touch every page, so that the snapshot writes the entire filter.
    make_filter(server.endpoint, "large", 1'000'000'000, 20'000'000);
    testing::Client rest(server.endpoint.port);
    testing::Client resp(server.resp.port);
    int item = 0;
    const auto snapshot = [&] {
      rest.send_request("POST", "/filters/large/items", std::to_string(++item));
      resp.send("SAVE\r\n");
      if (resp.receive_bytes(5) != "+OK\r\n") throw std::runtime_error("SAVE failed");
    };
    fmt::print("\nA snapshot of 1.76 GiB takes {:.1f} s\n", measure_seconds(snapshot));
    const auto churn = [&] {
      rest.send_request("PUT", "/filters/churn",
                        R"({"item_count":1.15e9,"false_positive_rate":0.001})");
      for (const char* method : {"PUT", "DELETE"}) {
        rest.send_request("POST", "/filters/churn/items", "first");
        std::this_thread::sleep_for(400ms);
        rest.send_request(method, method[0] == 'P' ? "/filters/churn/clear" : "/filters/churn");
      }
    };
    const auto report = [&](const char* label, auto action) {
      std::vector<double> p99_latencies;
      std::vector<double> max_latencies;
      for (int round = 0; round < bench_options.rounds; ++round) {
        const Measurement result = measure_lookups_during(server, action);
        p99_latencies.push_back(result.p99_us);
        max_latencies.push_back(result.max_latency_us);
      }
      fmt::print("Lookups {}: p99 {:.0f} µs, worst {:.0f} µs\n", label,
                 compute_median(p99_latencies), compute_median(max_latencies));
    };
    report("alone", [] { std::this_thread::sleep_for(100ms); });
    report("during snapshots", snapshot);
    fmt::print("Peak memory: {} MB\n", server.process->get_memory_bytes("VmHWM") / 1'000'000);
    measure_transfer(server, directory / "export");
    report("while a 2 GiB filter is created, cleared and deleted", churn);
    server.process->wait(SIGTERM);
  }
  measure_restart(bench_options, "1.76 GiB", directory / "large", true);
  measure_restart(bench_options, "1.76 GiB", directory / "large", false);

  const Server server = start_bloomsrv({"--data-dir", directory / "small"}, both_cpus);
  std::string commands;
  for (int i = 0; i < 100'000; ++i) commands += fmt::format("BF.ADD customer:{} item\r\n", i);
  testing::Client resp(server.resp.port);
  resp.send(commands);
  resp.receive_bytes(400'000);
  const auto get_resident_megabytes = [](const Server& measured_server) {
    return measured_server.process->get_memory_bytes("VmRSS") / 1'000'000;
  };
  fmt::print("100,000 filters take {} MB\n", get_resident_megabytes(server));
  server.process->wait(SIGKILL);
  measure_restart(bench_options, "100,000 filters in the journal", directory / "small", true);
  start_bloomsrv({"--data-dir", directory / "small"}).process->wait(SIGTERM);
  measure_restart(bench_options, "100,000 filters in a snapshot", directory / "small", true);
  fmt::print("They then take {} MB\n",
             get_resident_megabytes(start_bloomsrv({"--data-dir", directory / "small"})));
}

}  // namespace bloomsrv::bench
