// The cuckoo and window kinds, which are fingerprint tables. Their adds slow down as the table
// fills, so each add row fills a filter to capacity.

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "servers.hpp"
#include "suites.hpp"
#include "support/client.hpp"
#include "table.hpp"

namespace bloomsrv::bench {
namespace {

/// Sends each of the first `default_item_count` keys once.
Measurement send_all_keys(const Endpoint& server, const RequestTemplate& request_template) {
  return run_load(
      server,
      {.request_template = request_template, .seconds = 900, .max_items = default_item_count});
}

/// Measures lookups, half of which hit.
Measurement measure_lookups(const BenchOptions& bench_options, const Endpoint& server,
                            const RequestTemplate& request_template) {
  return run_load(
      server, {request_template, 8, first_absent_key, default_item_count, bench_options.seconds});
}

void recreate_filter(const Endpoint& rest, const std::string& name, nlohmann::json settings) {
  testing::Client client(rest.port);
  client.send_request("DELETE", "/filters/" + name);
  settings["item_count"] = default_item_count;
  if (client.send_request("PUT", "/filters/" + name, settings.dump()).status != 201) {
    throw std::runtime_error("cannot create " + name);
  }
}

double get_bits_per_item(const Endpoint& rest, const std::string& name) {
  const auto filter = nlohmann::json::parse(
      testing::Client(rest.port).send_request("GET", "/filters/" + name).body);
  return 8 * filter["size_bytes"].get<double>() / default_item_count;
}

void print_size(std::string_view label, double value, double target) {
  fmt::print("{}: {:.4g}; target {} {}\n", label, value, target,
             value <= target ? "met" : "**missed**");
}

/// Adds the CF.* rows. Each round fills the filter "new", looks up keys, and then removes some.
void add_cuckoo_rows(Table& table, const BenchOptions& bench_options, const Endpoint& server,
                     bool is_peer) {
  const auto add = [&](const std::string& name, std::function<Measurement()> measure,
                       const std::string& baseline, double target) {
    table.add_row(is_peer ? Table::Row{"peer " + name, std::move(measure)}
                          : Table::Row{name, std::move(measure), baseline, target, "peer " + name});
  };
  add(
      "`CF.INSERT`",
      [=] {
        const std::string port = std::to_string(server.port);
        run_program({"redis-cli", "-p", port, "DEL", "new"});
        run_program({"redis-cli", "-e", "-p", port, "CF.RESERVE", "new",
                     std::to_string(default_item_count)});
        return send_all_keys(server, make_resp_batch("CF.INSERT", "new", 1000, "ITEMS"));
      },
      "`BF.MADD`", 0.8);
  add(
      "`CF.MEXISTS`",
      [=] {
        return measure_lookups(bench_options, server, make_resp_batch("CF.MEXISTS", "new", 1000));
      },
      "`BF.MEXISTS`", 0.9);
  const auto singles = [=](const char* command) {
    return [=] {
      return run_load(server, {.request_template = make_resp_singles(command, "new", 32),
                               .connection_count = 64,
                               .seconds = 900,
                               .max_items = default_item_count / 10});
    };
  };
  add("`CF.DEL` ×32", singles("CF.DEL"), "`CF.ADD` ×32", 1);
  add("`CF.ADD` ×32", singles("CF.ADD"), "", 0);
}

}  // namespace

void measure_cuckoo(const BenchOptions& bench_options) {
  const Server bloomsrv = start_bloomsrv({"--in-memory"});
  const Endpoint rest = bloomsrv.endpoint;
  const Endpoint resp = bloomsrv.resp;
  Table table(cpu_rate_heading, &Measurement::per_cpu_second);
  table.add_row({"`BF.MADD`", [&] {
                   recreate_filter(rest, "full", {{"false_positive_rate", 0.001}});
                   return send_all_keys(resp, make_resp_batch("BF.MADD", "full", 1000));
                 }});
  table.add_row({"`BF.MEXISTS`", [&] {
                   return measure_lookups(bench_options, resp,
                                          make_resp_batch("BF.MEXISTS", "full", 1000));
                 }});
  add_cuckoo_rows(table, bench_options, resp, false);
  if (bench_options.peer_port != 0)
    add_cuckoo_rows(table, bench_options, find_peer(bench_options.peer_port), true);
  table.add_row({"`add`", [&] {
                   recreate_filter(rest, "set", {{"kind", "cuckoo"}});
                   return send_all_keys(rest, make_rest_batch("/filters/set/add", 1000));
                 }});
  table.add_row({"`remove`",
                 [&] { return send_all_keys(rest, make_rest_batch("/filters/set/remove", 1000)); },
                 "`add`", 1});
  table.measure_and_print(bench_options.rounds);
  if (bench_options.peer_port != 0)
    fmt::print("\nTargets against the peer: 2.5 × for `CF.INSERT` and 4 × for `CF.MEXISTS`.\n");

  recreate_filter(
      rest, "small",
      {{"kind", "cuckoo"}, {"counting", true}, {"expansion", 0}, {"false_positive_rate", 0.001}});
  send_all_keys(rest, make_rest_batch("/filters/small/add", 1000));
  print_size("\nBits an item at the default rate", get_bits_per_item(rest, "new"), 35);
  print_size("Bits an item, counting, of fixed size, at 0.001", get_bits_per_item(rest, "small"),
             14);
}

void measure_window(const BenchOptions& bench_options) {
  const Server bloomsrv = start_bloomsrv({"--in-memory"});
  const Endpoint rest = bloomsrv.endpoint;
  const auto fill = [&](const std::string& name, const nlohmann::json& settings) {
    return [&, name, settings] {
      recreate_filter(rest, name, settings);
      return send_all_keys(rest, make_rest_batch("/filters/" + name + "/add", 1000));
    };
  };
  const auto check = [&](const std::string& name) {
    return [&, name] {
      return measure_lookups(bench_options, rest,
                             make_rest_batch("/filters/" + name + "/check", 1000));
    };
  };
  Table table(cpu_rate_heading, &Measurement::per_cpu_second);
  table.add_row({"plain `add`", fill("plain", {{"false_positive_rate", 0.001}})});
  table.add_row({"plain `check`", check("plain")});
  table.add_row({"window `add`",
                 fill("window", {{"false_positive_rate", 0.001}, {"window_seconds", 3600}}),
                 "plain `add`", 0.75});
  table.add_row({"window `check`", check("window"), "plain `check`", 0.75});
  table.add_row({"window `add` that renews",
                 [&] { return send_all_keys(rest, make_rest_batch("/filters/window/add", 1000)); },
                 "plain `add`", 0.75});
  // New items reuse the slots of expired ones, and sweeps run.
  table.add_row(
      {"window `add` as items expire",
       [&] {
         recreate_filter(rest, "brief", {{"false_positive_rate", 0.001}, {"window_seconds", 1}});
         const RequestTemplate request_template = make_rest_batch("/filters/brief/add", 1000);
         run_load(rest, {.request_template = request_template, .seconds = 2});
         return run_load(
             rest,
             {.request_template = request_template, .first_key = first_absent_key, .seconds = 2});
       },
       "plain `add`", 0.75});
  table.measure_and_print(bench_options.rounds);
  print_size("\nMemory over a plain filter's",
             get_bits_per_item(rest, "window") / get_bits_per_item(rest, "plain"), 1.5);
}

}  // namespace bloomsrv::bench
