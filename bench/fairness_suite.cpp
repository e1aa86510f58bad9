// The latency that heavy but valid requests cause for another client.

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <thread>

#include "latency_probe.hpp"
#include "servers.hpp"
#include "small_filters.hpp"
#include "suites.hpp"
#include "support/client.hpp"
#include "support/cyclic_cuckoo.hpp"

namespace bloomsrv::bench {

using namespace std::chrono_literals;

namespace {

/// The new server of one scenario: a replica if `database` is not null, and otherwise a single
/// server with a data directory.
struct ScenarioContext {
  const testing::Database* database;
  Server server;
  /// Has all rights. Empty if the server needs no token.
  std::string token;
};

constexpr const char* admin_token = "admin-secret";
/// May manage the filters of `make_small_filters`.
constexpr const char* prefixed_token = "prefixed-secret";

std::string format_latency(double seconds, double target_ms) {
  return fmt::format("{:.1f}{}", 1000 * seconds, 1000 * seconds < target_ms ? "" : " **missed**");
}

/// Runs `work` while a LatencyProbe runs, and prints one table row. `work` returns the text of the
/// result column, which may be empty.
void measure_latency_during(const ScenarioContext& context, std::string_view label,
                            const std::function<std::string()>& work) {
  LatencyProbe probe(context.server.resp, context.token);
  std::string result;
  const double seconds = measure_seconds([&] { result = work(); });
  const LatencyProbe::Stats stats = probe.finish();
  const auto append_note = [&](const std::string& text) {
    result += (result.empty() ? "" : "; ") + text;
  };
  if (stats.error_reply_count != 0) {
    append_note(fmt::format("the probe got {} errors", stats.error_reply_count));
  }
  if (stats.was_disconnected && context.server.process->get_pid() != 0)
    append_note("**the probe was disconnected**");
  fmt::print("| {} | {:.2f} | {} | {} | {} |\n", label, seconds,
             format_latency(stats.max_lookup_seconds, 50),
             format_latency(stats.max_add_seconds, 250), result);
  std::fflush(stdout);
}

std::string format_peak_memory(const ScenarioContext& context) {
  return fmt::format("peak {} MiB resident",
                     context.server.process->get_memory_bytes("VmHWM") >> 20);
}

/// Returns the response body. Throws unless the status is 200.
std::string send_request(const Server& server, std::string_view method, std::string_view target,
                         std::string_view body = {}) {
  testing::Response response =
      testing::Client(server.endpoint.port).send_request(method, target, body);
  if (response.status != 200) throw std::runtime_error("request rejected: " + response.body);
  return std::move(response.body);
}

/// Sends `count` keys that `make_filter` does not use to `path`, `batch_size` per request.
void send_absent_keys(const Server& server, const std::string& path, std::uint64_t count,
                      std::size_t batch_size) {
  run_load(server.endpoint, {make_rest_batch(path, batch_size), 1, first_absent_key, 0, 60, count});
}

/// Runs `work`. Returns false if the server rejects it for lack of memory, and rethrows any other
/// error.
bool fits_in_memory(const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const std::runtime_error& error) {
    const std::string_view text = error.what();
    const auto has = [text](const char* part) { return text.contains(part); };
    if (has("HTTP/1.1 507") || has("--max-memory")) return false;
    throw;
  }
}

std::uint64_t get_filter_stat(const Server& server, const std::string& filter,
                              const std::string& field) {
  const std::string info = send_request(server, "GET", "/filters/" + filter);
  const std::string start = fmt::format("\"{}\":", field);
  return std::stoull(info.substr(info.find(start) + start.size()));
}

void check_many_layers(const ScenarioContext& context) {
  const Server& server = context.server;
  const Server other =
      context.database ? start_replica(context.database->get_url(), both_cpus) : Server{};
  send_command(server.resp, {"BF.RESERVE", "f", "0.01", "100", "EXPANSION", "1"});
  measure_latency_during(context, "`EXPANSION 1`: 400,000 adds, then a `check` of 500,000", [&] {
    std::future<void> work = std::async(std::launch::async, [&] {
      run_load(server.endpoint, {make_rest_batch("/filters/f/add", 400'000), 1, 0, 0, 60, 400'000});
      send_absent_keys(server, "/filters/f/check", 500'000, 500'000);
    });
    bool stayed_ready = true;
    while (other.process &&
           work.wait_for(std::chrono::milliseconds(5)) == std::future_status::timeout) {
      stayed_ready &=
          testing::Client(other.endpoint.port).send_request("GET", "/readyz").status == 200;
    }
    work.get();
    std::string result = fmt::format("{} layers", get_filter_stat(server, "f", "layers"));
    if (other.process) {
      result +=
          stayed_ready ? "; a second replica stayed ready" : "; **a second replica went unready**";
    }
    return result;
  });
}

void add_large_bodies(const ScenarioContext& context) {
  make_filter(context.server.endpoint, "f", 1000, 0);
  std::string body;
  for (int i = 0; i < 15'000'000; ++i) body += {static_cast<char>('a' + i % 26), '\n'};
  const testing::TempDir directory;
  testing::write_file(directory / "body", body);
  // Use child processes, since copying this much data here would delay the probe's threads.
  const std::vector<std::string> curl{
      "curl",
      "-sSf",
      "-m",
      "120",
      "-o",
      "/dev/null",
      "-X",
      "POST",
      "-T",
      directory / "body",
      fmt::format("http://127.0.0.1:{}/filters/f/add", context.server.endpoint.port)};
  measure_latency_during(context, "four `add` bodies of 30 MB at once, under 64 MiB", [&] {
    std::vector<std::future<std::string>> adds(4);
    for (auto& add : adds) add = std::async(std::launch::async, run_program, curl);
    for (auto& add : adds) add.get();
    return format_peak_memory(context);
  });
}

void expire_simultaneously(const ScenarioContext& context) {
  constexpr std::uint64_t count = 500'000;
  const Endpoint& server = context.server.resp;
  make_small_filters(server, count);
  // Time a first pass, to choose a deadline that the second pass finishes before.
  const double pass_seconds =
      measure_seconds([&] { expire_small_filters(server, count, get_monotonic_seconds() + 3600); });
  const double deadline = get_monotonic_seconds() + 1.5 * pass_seconds + 1;
  expire_small_filters(server, count, deadline);
  std::this_thread::sleep_for(
      std::chrono::duration<double>(deadline - 0.2 - get_monotonic_seconds()));
  measure_latency_during(context, "500,000 expiries that fall due together", [&] {
    testing::wait_until_or_throw([&] { return count_filters(server) == 1; });
    const double delay = get_monotonic_seconds() - deadline;
    // Keep probing: memory may be freed after the filters disappear.
    std::this_thread::sleep_for(1s);
    return fmt::format("all gone after {:.2f} s", delay);
  });
}

void iterate_all_filters(const ScenarioContext& context) {
  make_small_filters(context.server.resp, 990'000);
  for (const std::vector<std::string>& words :
       {std::vector<std::string>{"KEYS", "*"}, {"SAVE"}, {"FLUSHALL"}}) {
    measure_latency_during(context, fmt::format("`{}` with 990,000 filters", words[0]), [&] {
      const double seconds = measure_seconds([&] { send_command(context.server.resp, words); });
      // Memory may be freed after the reply.
      std::this_thread::sleep_for(1s);
      return fmt::format("the reply took {:.2f} s", seconds);
    });
  }
}

void match_long_keys(const ScenarioContext& context) {
  const Endpoint& server = context.server.resp;
  for (int i = 0; i < 4096; ++i)
    send_command(server, {"BF.ADD", fmt::format("{:01024}", i), "item"});
  const std::string pattern = "*" + std::string(500, '0') + "z";
  const std::string subject = "with `*`, 500 zeros and `z`, over 4,096 keys of 1 KiB";
  measure_latency_during(context, "`KEYS` " + subject, [&] {
    send_command(server, {"KEYS", pattern});
    return "";
  });
  measure_latency_during(context, "`SCAN` " + subject, [&] {
    send_command(server, {"SCAN", "0", "MATCH", pattern, "COUNT", "4096"});
    return "";
  });
  measure_latency_during(context, "a backup " + subject, [&] {
    send_request(context.server, "GET", "/backup?match=" + pattern);
    return "";
  });
}

constexpr std::uint64_t backup_filter_count = 1'000'000;

/// Writes a backup of `backup_filter_count` small filters to `path`.
void write_small_filters_backup(const std::string& path) {
  const Server source = start_bloomsrv({"--in-memory"});
  make_small_filters(source.resp, backup_filter_count);
  run_program({"curl", "-sSf", "-m", "300", "-o", path,
               fmt::format("http://127.0.0.1:{}/backup", source.endpoint.port)});
}

/// Restores the backup at `path` with curl, since copying the file in this process would delay the
/// probe's threads.
void restore_backup(const ScenarioContext& context, const std::string& path) {
  std::vector<std::string> curl{
      "curl",
      "-sSf",
      "-m",
      "300",
      "-T",
      path,
      fmt::format("http://127.0.0.1:{}/restore", context.server.endpoint.port)};
  if (!context.token.empty()) curl.insert(curl.end(), {"--oauth2-bearer", context.token});
  run_program(curl);
}

void restore_many_filters(const ScenarioContext& context) {
  const testing::TempDir directory;
  write_small_filters_backup(directory / "backup");
  measure_latency_during(context, "a restore of 1,000,000 filters", [&] {
    restore_backup(context, directory / "backup");
    return fmt::format("{} restored", count_filters(context.server.resp) - 1);
  });
}

void flush_prefix(const ScenarioContext& context) {
  const testing::TempDir directory;
  write_small_filters_backup(directory / "backup");
  restore_backup(context, directory / "backup");
  measure_latency_during(context, "a prefixed token's `FLUSHALL` of 1,000,000 filters", [&] {
    const double seconds =
        measure_seconds([&] { send_command(context.server.resp, {"FLUSHALL"}, prefixed_token); });
    // Memory may be freed after the reply.
    std::this_thread::sleep_for(1s);
    return fmt::format("the reply took {:.2f} s", seconds);
  });
}

void add_to_cyclic_cuckoo(const ScenarioContext& context) {
  send_request(context.server, "PUT", "/filters/f/import",
               testing::make_cyclic_cuckoo_file(4'000'000));
  measure_latency_during(
      context, "500,000 adds to a cuckoo filter with one fingerprint in 92% of its buckets", [&] {
        send_absent_keys(context.server, "/filters/f/add", 500'000, 100'000);
        return "";
      });
}

void merge_large(const ScenarioContext& context) {
  // Enough items to touch every page.
  make_filter(context.server.endpoint, "to", 510'000'000, 2'000'000);
  make_filter(context.server.endpoint, "from", 510'000'000, 0);
  send_absent_keys(context.server, "/filters/from/add", 2'000'000, 10'000);
  measure_latency_during(context, "a merge of 0.9 GiB", [&] {
    send_request(context.server, "POST", "/filters/to/merge", R"({"from":"from"})");
    return "";
  });
}

void fill_with_small_filters(const ScenarioContext& context) {
  constexpr std::uint64_t count = 286'000;
  measure_latency_during(context, "286,000 small filters with expiry, under 192 MiB", [&] {
    const Endpoint& server = context.server.resp;
    const bool all_fit = fits_in_memory([&] { make_small_filters(server, count); });
    expire_small_filters(server, count, get_monotonic_seconds() + 3600);
    return fmt::format("{} fit; {}", all_fit ? "all" : std::to_string(count_filters(server) - 1),
                       format_peak_memory(context));
  });
  measure_latency_during(context, "a snapshot of those", [&] {
    save_snapshot(context.server);
    return format_peak_memory(context);
  });
}

void create_during_import(const ScenarioContext& context) {
  constexpr std::uint64_t capacity = 85'000'000;
  const std::string request = [] {
    const Server source = start_bloomsrv({"--in-memory"});
    make_filter(source.endpoint, "f", capacity, 1'000'000);
    return testing::format_request("PUT", "/filters/f/import",
                                   send_request(source, "GET", "/filters/f/export"));
  }();
  measure_latency_during(context, "a create during an import, 153 MiB each, under 256 MiB", [&] {
    testing::Client importer(context.server.endpoint.port);
    // Half of the request exceeds the socket buffers, so the server has begun the import.
    const std::string_view bytes = request;
    importer.send(bytes.substr(0, bytes.size() / 2));
    const unsigned create_status =
        testing::Client(context.server.endpoint.port)
            .send_request(
                "PUT", "/filters/other",
                fmt::format(R"({{"item_count":{},"false_positive_rate":0.001}})", capacity))
            .status;
    importer.send(bytes.substr(bytes.size() / 2));
    const unsigned import_status = importer.receive_response().status;
    return fmt::format("the create was {} ({}), the import got {}; {}",
                       create_status == 201 ? "**accepted**" : "rejected", create_status,
                       import_status, format_peak_memory(context));
  });
}

void grow_near_limit(const ScenarioContext& context) {
  constexpr std::uint64_t capacity = 40'000'000;
  make_filter(context.server.endpoint, "f", capacity, capacity - 100'000);
  measure_latency_during(context, "adds to a full 72 MiB filter, under 256 MiB", [&] {
    const bool all_fit = fits_in_memory(
        [&] { send_absent_keys(context.server, "/filters/f/add", 2'000'000, 10'000); });
    const char* error_note = all_fit ? "" : ", and **an add was rejected**";
    return fmt::format(
        "{} {} MiB{}; {}",
        get_filter_stat(context.server, "f", "layers") > 1 ? "grew to" : "**stayed at**",
        get_filter_stat(context.server, "f", "size_bytes") >> 20, error_note,
        format_peak_memory(context));
  });
}

void stop_after_one_add(const ScenarioContext& context) {
  constexpr std::string_view label = "SIGTERM after one add to a 2 GiB filter";
  if (context.database != nullptr) {
    fmt::print("| {} | | | | does not apply: a replica has no data directory to rewrite |\n",
               label);
    return;
  }
  // Enough items to touch every page.
  make_filter(context.server.endpoint, "f", 1'140'000'000, 4'000'000);
  save_snapshot(context.server);
  send_request(context.server, "POST", "/filters/f/items", "one more");
  measure_latency_during(context, label, [&] {
    const double start_time = get_monotonic_seconds();
    const int status = context.server.process->wait(SIGTERM);
    return fmt::format("exit status {} after {:.2f} s", status,
                       get_monotonic_seconds() - start_time);
  });
}

struct Scenario {
  const char* name;
  void (*run)(const ScenarioContext&);
  const char* max_memory = nullptr;
  bool uses_tokens = false;
};

constexpr Scenario scenarios[] = {
    {"layers", check_many_layers},
    {"bodies", add_large_bodies, "64MiB"},
    {"expiries", expire_simultaneously},
    {"keys", iterate_all_filters},
    {"pattern", match_long_keys},
    {"prefix", flush_prefix, nullptr, true},
    {"restore", restore_many_filters},
    {"cycles", add_to_cyclic_cuckoo},
    {"merge", merge_large},
    {"small", fill_with_small_filters, "192MiB"},
    {"import", create_during_import, "256MiB"},
    {"growth", grow_near_limit, "256MiB"},
    {"stop", stop_after_one_add},
};

/// Runs `scenario` on a new server. A failure is printed as its result, so that the other scenarios
/// still run.
void run_scenario(const Scenario& scenario, bool on_replica) try {
  std::vector<std::string> options;
  if (scenario.max_memory != nullptr) options = {"--max-memory", scenario.max_memory};
  const testing::TempDir directory;
  const std::string token = scenario.uses_tokens ? admin_token : "";
  if (scenario.uses_tokens) {
    testing::write_file(
        directory / "access.json",
        fmt::format(R"([{{"name":"u","token":"{}","prefix":"u:","rights":["manage"]}}])",
                    prefixed_token));
    options.insert(options.end(), {"--token", token, "--access-file", directory / "access.json"});
  }
  if (on_replica) {
    const testing::Database database = start_database();
    scenario.run({&database, start_replica(database.get_url(), both_cpus, options), token});
  } else {
    options.insert(options.end(), {"--data-dir", directory / "data"});
    scenario.run({nullptr, start_bloomsrv(options, both_cpus), token});
  }
} catch (const std::runtime_error& error) {
  std::string text = error.what();
  std::ranges::replace_if(text, [](char c) { return c == '\r' || c == '\n'; }, ' ');
  fmt::print("| {} | | | | **failed**: {} |\n", scenario.name, text);
}

}  // namespace

std::vector<std::string> get_fairness_row_names() {
  std::vector<std::string> names;
  for (const Scenario& scenario : scenarios) names.emplace_back(scenario.name);
  return names;
}

void measure_fairness(const BenchOptions& bench_options) {
  pin_to_cpus({0, 1});
  for (const std::string& setup : bench_options.setups) {
    const bool on_replica = setup == "replica";
    fmt::print(
        "\n| work, {} | s | worst lookup, ms (under 50) | worst add, ms (under 250) | result |\n",
        on_replica ? "on a replica" : "alone");
    fmt::print("| --- | --- | --- | --- | --- |\n");
    for (const Scenario& scenario : scenarios) {
      if (bench_options.rows.empty() || std::ranges::contains(bench_options.rows, scenario.name))
        run_scenario(scenario, on_replica);
    }
  }
  pin_to_cpus({1});
}

}  // namespace bloomsrv::bench
