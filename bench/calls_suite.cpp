// The latency of every call on each server configuration, with default and oversized inputs.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <fstream>
#include <list>
#include <nlohmann/json.hpp>

#include "servers.hpp"
#include "suites.hpp"
#include "support/client.hpp"
#include "table.hpp"

namespace bloomsrv::bench {
namespace {

using testing::format_command;
using testing::format_request;
using Words = std::vector<std::string>;

struct ServerUnderTest {
  ServerUnderTest(std::string label, const Words& options, const char* cpus, bool uses_tls)
      : name(std::move(label)),
        server(start_bloomsrv(options, cpus)),
        rest(server.endpoint.port, uses_tls),
        redis(server.resp.port, uses_tls) {
    server.endpoint.uses_tls = server.resp.uses_tls = uses_tls;
  }

  /// Sends an HTTP request or a Redis command, and returns the reply's body. Throws on an error.
  std::string send_request(const std::string& request) {
    const bool is_http = request.find(" HTTP/1.1\r\n") < 200;
    (is_http ? rest : redis).send(request);
    const testing::Response response =
        is_http ? rest.receive_response() : testing::Response{200, {}, redis.receive_reply()};
    if (response.status >= 300 || response.body.starts_with('-'))
      throw std::runtime_error(response.body);
    return response.body;
  }

  std::string name;
  Server server;
  testing::Client rest;
  testing::Client redis;
};

struct Call {
  std::string name;
  std::string request;
  /// Sent before each repetition of `request`, and not timed.
  Words setup_requests{};
};

/// Prints a table of each call's median latency on each target, in multiples of `unit_seconds`.
void print_times(std::list<ServerUnderTest>& targets, const std::vector<Call>& calls,
                 int repeat_count, double unit_seconds, const char* heading) {
  fmt::print("\n| {} |", heading);
  for (const ServerUnderTest& target : targets) fmt::print(" {} |", target.name);
  fmt::print("\n| --- |{}\n", fmt::join(Words(targets.size(), " --- |"), ""));
  for (const Call& call : calls) {
    fmt::print("| {} |", call.name);
    for (ServerUnderTest& target : targets) {
      std::vector<double> times;
      for (int i = 0; i < repeat_count; ++i) {
        for (const std::string& request : call.setup_requests) target.send_request(request);
        const double start_time = get_monotonic_seconds();
        target.send_request(call.request);
        times.push_back((get_monotonic_seconds() - start_time) / unit_seconds);
      }
      fmt::print(" {:.{}f} |", compute_median(times), compute_median(times) < 10 ? 2 : 0);
    }
    fmt::print("\n");
  }
}

/// Returns `count` dictionary words of varying length. If the dictionary is too short, words are
/// reused with a digit appended.
Words read_dictionary_words(std::size_t count) {
  Words words;
  std::ifstream file("/usr/share/dict/american-english-insane");
  for (std::string word; words.size() < count && std::getline(file, word);) words.push_back(word);
  for (std::size_t i = 0; words.size() < count; ++i) words.push_back(words.at(i) + "2");
  return words;
}

std::string format_batch_command(Words words, const Words& items) {
  words.insert(words.end(), items.begin(), items.end());
  return format_command(words);
}

std::string join_lines(const Words& items, const char* end = "\n") {
  return fmt::format("{}{}", fmt::join(items, end), end);
}

std::vector<Call> make_batch_calls(const Words& items, const std::string& filter) {
  const std::string path = "/filters/" + filter;
  const Words clear_filter{format_request("PUT", path + "/clear")};
  const std::string json = nlohmann::json(items).dump();
  const char* const type = "Content-Type: application/json\r\n";
  return {
      {"`add` lines", format_request("POST", path + "/add", join_lines(items)), clear_filter},
      {"`add` JSON", format_request("POST", path + "/add", json, type), clear_filter},
      {"`load`", format_request("PUT", path + "/load", join_lines(items)), clear_filter},
      {"`BF.MADD`", format_batch_command({"BF.MADD", filter}, items), clear_filter},
      {"`check` lines", format_request("POST", path + "/check", join_lines(items))},
      {"`check` CRLF lines", format_request("POST", path + "/check", join_lines(items, "\r\n"))},
      {"`check` JSON", format_request("POST", path + "/check", json, type)},
      {"`BF.MEXISTS`", format_batch_command({"BF.MEXISTS", filter}, items)}};
}

void measure_default_sizes(std::list<ServerUnderTest>& targets) {
  const std::string reserve = "BF.RESERVE g 0.001 10000\r\n";
  const Words delete_filters{"DEL g h\r\n"};
  const Words recreate_filter{delete_filters[0], reserve};
  const Words clear_filter{"PUT /filters/f/clear HTTP/1.1\r\nHost: localhost\r\n\r\n"};
  for (ServerUnderTest& target : targets) target.send_request("BF.RESERVE f 0.001 10000\r\n");
  targets.front().send_request(format_batch_command({"BF.MADD", "f"}, read_dictionary_words(1000)));
  const std::string file = targets.front().send_request(format_request("GET", "/filters/f/export"));
  std::vector<Call> calls{
      {"create",
       format_request("POST", "/filters",
                      R"({"name":"g","item_count":1e4,"false_positive_rate":0.001})"),
       delete_filters},
      {"`BF.RESERVE`", reserve, delete_filters},
      {"delete", format_request("DELETE", "/filters/g"), recreate_filter},
      {"`DEL`", "DEL g\r\n", recreate_filter},
      {"rename", format_request("POST", "/filters/g/rename", R"({"to":"h"})"), recreate_filter},
      {"`RENAME`", "RENAME g h\r\n", recreate_filter},
      {"`EXPIRE`", "EXPIRE g 99\r\n", recreate_filter},
      {"`EXEC` of two adds",
       "EXEC\r\n",
       {delete_filters[0], "MULTI\r\n", "BF.ADD g a\r\n", "BF.ADD h a\r\n"}},
      {"clear", clear_filter[0]},
      {"insert", format_request("POST", "/filters/f/items", "ann"), clear_filter},
      {"`BF.ADD`", "BF.ADD f ann\r\n", clear_filter},
      {"`BF.INSERT`", "BF.INSERT f ITEMS ann\r\n", clear_filter}};
  for (Call& call : make_batch_calls(read_dictionary_words(1000), "f"))
    calls.push_back(std::move(call));
  calls.insert(
      calls.end(),
      {{"merge", format_request("POST", "/filters/g/merge", R"({"from":"f"})"), recreate_filter},
       {"import", format_request("PUT", "/filters/g/import", file), delete_filters},
       {"`BF.LOADCHUNK`", format_command({"BF.LOADCHUNK", "g", "1", file}), delete_filters}});
  for (const char* path :
       {"/filters/f/items?item=ann", "/filters/f", "/filters", "/filters/f/export",
        "/plan?item_count=1e9&false_positive_rate=0.001", "/readyz", "/metrics", "/openapi.json"}) {
    const std::string_view text = path;
    calls.push_back(
        {fmt::format("`GET {}`", text.substr(0, text.find('?'))), format_request("GET", path)});
  }
  for (const char* line : {"BF.EXISTS f ann", "BF.INFO f", "BF.CARD f", "BF.SCANDUMP f 0", "TTL f",
                           "SCAN 0", "INFO", "PING"}) {
    calls.push_back({fmt::format("`{}`", line), fmt::format("{}\r\n", line)});
  }
  print_times(targets, calls, 101, 1e-6, "µs, with 1,000 words to a batch");
}

/// Runs `bloomsrv freeze` on `items`, and returns the filter file's bytes.
std::string build_frozen_file(const Words& items) {
  const testing::TempDir directory;
  testing::write_file(directory / "items", join_lines(items));
  run_program(
      {BLOOMSRV_BINARY, "freeze", directory / "filter", directory / "items", "--format=lines"});
  return testing::read_file(directory / "filter");
}

/// Creates a cuckoo, a window and a frozen filter on each target. Returns the calls on those
/// filters, and the backup and restore calls.
std::vector<Call> prepare_other_kind_calls(std::list<ServerUnderTest>& targets,
                                           const Words& items) {
  const std::string size = fmt::format(R"({{"item_count":{},)", 2 * items.size());
  const std::string frozen =
      format_request("PUT", "/filters/frozen/import?replace=true", build_frozen_file(items));
  for (ServerUnderTest& target : targets) {
    target.send_request("FLUSHALL\r\n");
    target.send_request(format_request("PUT", "/filters/cuckoo", size + R"("kind":"cuckoo"})"));
    target.send_request(format_request(
        "PUT", "/filters/window", size + R"("false_positive_rate":0.001,"window_seconds":3600})"));
    target.send_request(frozen);
  }
  const std::string backup =
      targets.front().send_request(format_request("GET", "/backup?match=frozen"));
  const auto post = [&](const char* path) {
    return format_request("POST", path, join_lines(items));
  };
  const std::string clear = format_request("PUT", "/filters/cuckoo/clear");
  return {{"cuckoo `remove`", post("/filters/cuckoo/remove"), {post("/filters/cuckoo/add")}},
          {"cuckoo `add`", post("/filters/cuckoo/add"), {clear}},
          {"`CF.INSERT`", format_batch_command({"CF.INSERT", "cuckoo", "ITEMS"}, items), {clear}},
          {"`CF.MEXISTS`", format_batch_command({"CF.MEXISTS", "cuckoo"}, items)},
          {"cuckoo `check`", post("/filters/cuckoo/check")},
          {"window `add`",
           post("/filters/window/add"),
           {format_request("PUT", "/filters/window/clear")}},
          {"window `check`", post("/filters/window/check")},
          {"frozen `check`", post("/filters/frozen/check")},
          {"frozen import", frozen},
          {"backup of the three", format_request("GET", "/backup")},
          {"restore of the frozen one", format_request("PUT", "/restore?replace=true", backup)},
          {"`PATCH`", format_request("PATCH", "/filters/window", R"({"ttl_seconds":999})")},
          {"`CF.ADD`", "CF.ADD cuckoo ann\r\n", {"CF.DEL cuckoo ann\r\n"}},
          {"`CF.DEL`", "CF.DEL cuckoo ann\r\n", {"CF.ADD cuckoo ann\r\n"}},
          {"`CF.COUNT`", "CF.COUNT cuckoo ann\r\n"},
          {"`CF.INFO`", "CF.INFO cuckoo\r\n"}};
}

void measure_oversized(std::list<ServerUnderTest>& targets, int rounds) {
  const Words words = read_dictionary_words(1'000'000);
  for (ServerUnderTest& target : targets) {
    target.send_request("BF.RESERVE big 0.001 2000000\r\n");
    target.send_request("BF.RESERVE deep 0.001 100 EXPANSION 1\r\n");
    target.send_request(
        format_batch_command({"BF.MADD", "deep"}, {words.begin(), words.begin() + 100'000}));
  }
  print_times(targets, make_batch_calls(words, "big"), rounds, 1e-3,
              "ms, with a million words to a batch");

  std::string creates;
  for (int i = 0; i < 100'000; ++i) creates += fmt::format("BF.ADD key{} a\r\n", i);
  for (ServerUnderTest& target : targets) {
    target.redis.send(creates);
    target.redis.receive_bytes(400'000);
  }
  print_times(
      targets,
      {{"grown by `expansion` 1: lookup", format_request("GET", "/filters/deep/items?item=0")},
       {"grown by `expansion` 1: `check` of 1,000",
        format_request("POST", "/filters/deep/check",
                       join_lines({words.end() - 1000, words.end()}))},
       {"grown by `expansion` 1: info", format_request("GET", "/filters/deep")},
       {"100,000 filters: list", format_request("GET", "/filters")},
       {"100,000 filters: a page of 100", format_request("GET", "/filters?limit=100&after=key5")},
       {"100,000 filters: `KEYS *`", "KEYS *\r\n"},
       {"100,000 filters: `/metrics`", format_request("GET", "/metrics")}},
      rounds, 1e-3, "ms");
}

}  // namespace

void measure_calls(const BenchOptions& bench_options) {
  const testing::TempDir directory;
  testing::make_certificate(directory / "certificate", directory / "key");
  std::list<ServerUnderTest> targets;
  targets.emplace_back("in memory", Words{"--in-memory"}, "0", false);
  targets.emplace_back("durable", Words{"--data-dir", directory / "data"}, "0", false);
  targets.emplace_back(
      "TLS",
      Words{"--in-memory", "--tls-cert", directory / "certificate", "--tls-key", directory / "key"},
      "0", true);
  targets.emplace_back("two threads", Words{"--in-memory", "--threads=2"}, "0,1", false);
  measure_default_sizes(targets);
  print_times(targets, prepare_other_kind_calls(targets, read_dictionary_words(1000)), 101, 1e-6,
              "µs, with 1,000 words to a batch");
  print_times(targets, prepare_other_kind_calls(targets, read_dictionary_words(1'000'000)),
              bench_options.rounds, 1e-3, "ms, with a million words to a batch");
  measure_oversized(targets, bench_options.rounds);

  Table table(cpu_rate_heading, &Measurement::per_cpu_second);
  for (const ServerUnderTest& target : targets)
    make_filter(target.server.endpoint, "full", default_item_count, default_item_count);
  for (const bool is_batch : {true, false}) {
    const std::string name = is_batch ? "`check`, " : "lookup ×1, ";
    const Load load = make_default_lookup_load(is_batch, bench_options.seconds);
    for (const ServerUnderTest& target : targets) {
      table.add_row({name + target.name,
                     [&, load] { return run_load(target.server.endpoint, load); },
                     &target == &targets.front() ? "" : name + "in memory"});
    }
  }
  table.measure_and_print(bench_options.rounds);
}

}  // namespace bloomsrv::bench
