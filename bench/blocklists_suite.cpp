// Item types compared with `bytes` filters and grepcidr, and the calls on several filters.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <random>
#include <ranges>

#include "list_items.hpp"
#include "servers.hpp"
#include "small_filters.hpp"
#include "suites.hpp"
#include "table.hpp"

namespace bloomsrv::bench {
namespace {

using ItemFactory = std::string (*)(std::uint64_t);
using RequestPool = std::vector<RequestTemplate>;

constexpr std::size_t lookup_batch_size = 1000;

auto make_items(ItemFactory make_item, std::uint64_t first, std::uint64_t count) {
  return std::views::iota(first, first + count) | std::views::transform(make_item);
}

/// Returns `lookup_batch_size` items, of which a random half has numbers below `member_count`.
std::vector<std::string> make_lookup_items(ItemFactory make_item, std::uint64_t member_count,
                                           std::mt19937_64& random) {
  std::vector<std::string> items(lookup_batch_size);
  for (std::string& item : items) item = make_item(random() % (2 * member_count));
  return items;
}

std::string format_lines(std::ranges::range auto&& items) {
  std::string lines;
  for (const std::string& item : items) lines.append(item).push_back('\n');
  return lines;
}

/// Appends a POST to `request`. The body is JSON if it starts with a brace, and otherwise lines.
void append_post(RequestTemplate& request, const std::string& path, const std::string& body) {
  request.bytes += testing::format_request(
      "POST", path, body, body.starts_with('{') ? "Content-Type: application/json\r\n" : "");
  ++request.response_count;
}

/// Returns `size` requests of `lookup_batch_size` items, each of which `fill_request` has written.
RequestPool make_request_pool(
    std::size_t size, const std::function<void(RequestTemplate&, std::mt19937_64&)>& fill_request) {
  std::mt19937_64 random(1);
  RequestPool pool(size);
  for (RequestTemplate& request : pool) {
    request.item_count = lookup_batch_size;
    fill_request(request, random);
  }
  return pool;
}

/// Returns a function that sends the requests of `pool` in a cycle for `seconds`.
std::function<Measurement()> make_pool_measurer(const Endpoint& server, RequestPool pool,
                                                double seconds) {
  return [server, pool = std::move(pool), seconds] {
    std::size_t sent_count = 0;
    return run_load(server,
                    {.seconds = seconds, .get_request = [&](std::size_t) -> const RequestTemplate& {
                       return pool[sent_count++ % pool.size()];
                     }});
  };
}

/// Creates filter `name`, and adds the `count` items from number `first`.
void make_list_filter(const Endpoint& server, const std::string& name, std::string_view item_type,
                      ItemFactory make_item, std::uint64_t first, std::uint64_t count) {
  constexpr std::uint64_t add_batch_size = 100'000;
  testing::Client client(server.port);
  const auto send_request = [&](const char* method, const char* suffix, const std::string& body) {
    const testing::Response response =
        client.send_request(method, "/filters/" + name + suffix, body);
    if (response.status / 100 != 2) throw std::runtime_error("request failed: " + response.body);
  };
  send_request("PUT", "",
               fmt::format(R"({{"item_count":{},"false_positive_rate":0.001,"item_type":"{}"}})",
                           count, item_type));
  for (std::uint64_t added_count = 0; added_count < count; added_count += add_batch_size) {
    send_request("POST", "/add",
                 format_lines(make_items(make_item, first + added_count,
                                         std::min(add_batch_size, count - added_count))));
  }
}

void measure_address_grep(const BenchOptions& bench_options) {
  constexpr std::uint64_t address_count = 5'000'000;
  const testing::TempDir directory;
  testing::write_file(directory / "ranges", format_lines(make_items(make_ipv4_range, 0, 500'000)));
  testing::write_file(directory / "addresses",
                      format_lines(make_items(make_ipv4_address, 0, address_count)));
  const auto run_script = [&](const std::string& script) {
    run_program(
        {"bash", "-ec", fmt::format("cd {}; b={}; {}", directory / "", BLOOMSRV_BINARY, script)});
  };
  const auto make_measurer = [&](const std::string& script) {
    return [&, script] {
      return Measurement{.per_second =
                             1e-6 * address_count / measure_seconds([&] { run_script(script); })};
    };
  };
  Table table("M addresses per second", &Measurement::per_second);
  table.add_row({"`grepcidr`", make_measurer("grepcidr -f ranges addresses > expected")});
  for (const auto& [label, cpus] : {std::pair("one core", "1"), {"two cores", both_cpus}}) {
    table.add_row({fmt::format("`load` and `grep`, 500,000 ranges, {}", label),
                   make_measurer(fmt::format("rm -f list; $b load list ranges --item-type ip "
                                             "--false-positive-rate 1e-9; "
                                             "taskset -c {} $b grep list addresses > actual",
                                             cpus)),
                   "`grepcidr`", 2});
  }
  table.measure_and_print(std::min(bench_options.rounds, 3));
  run_script("cmp expected actual");
}

void measure_item_types(const BenchOptions& bench_options) {
  constexpr std::uint64_t list_size = 3'000'000;
  struct TypeWorkload {
    std::string item_name;
    ItemFactory make_item;
    std::string item_type;
    double target_ratio;
  };
  const Server server = start_bloomsrv({"--in-memory"});
  Table table(cpu_rate_heading, &Measurement::per_cpu_second);
  for (const TypeWorkload& workload : {TypeWorkload{"names", make_host_name, "bytes", 0},
                                       {"names", make_host_name, "hostname", 0.7},
                                       {"names", make_host_name, "domain", 1.0 / 3},
                                       {"emails", make_email_address, "bytes", 0},
                                       {"emails", make_email_address, "text", 0.7},
                                       {"digests", make_hex_digest, "bytes", 0},
                                       {"digests", make_hex_digest, "hex", 0.7}}) {
    const std::string name = workload.item_name + "-" + workload.item_type;
    make_list_filter(server.endpoint, name, workload.item_type, workload.make_item, 0, list_size);
    RequestPool pool = make_request_pool(500, [&](RequestTemplate& request, auto& random) {
      append_post(request, "/filters/" + name + "/check",
                  format_lines(make_lookup_items(workload.make_item, list_size, random)));
    });
    const auto format_row_name = [&](std::string_view item_type) {
      return fmt::format("`check`, {}, `{}`", workload.item_name, item_type);
    };
    table.add_row({format_row_name(workload.item_type),
                   make_pool_measurer(server.endpoint, std::move(pool), bench_options.seconds),
                   workload.item_type == "bytes" ? "" : format_row_name("bytes"),
                   workload.target_ratio});
  }
  table.measure_and_print(bench_options.rounds);
}

void add_query_rows(Table& table, const Server& server, double seconds) {
  constexpr std::uint64_t day_count = 30;
  constexpr std::uint64_t items_per_day = 200'000;
  for (std::uint64_t day = 0; day < day_count; ++day) {
    make_list_filter(server.endpoint, fmt::format("day:{}", day), "bytes", make_email_address,
                     day * items_per_day, items_per_day);
  }
  const auto format_items_field = [](std::mt19937_64& random) {
    return fmt::format(
        R"("items":["{}"])",
        fmt::join(make_lookup_items(make_email_address, day_count * items_per_day, random),
                  "\",\""));
  };
  RequestPool checks = make_request_pool(50, [&](RequestTemplate& request, auto& random) {
    const std::string body = "{" + format_items_field(random) + "}";
    for (std::uint64_t day = 0; day < day_count; ++day)
      append_post(request, fmt::format("/filters/day:{}/check", day), body);
  });
  RequestPool queries = make_request_pool(50, [&](RequestTemplate& request, auto& random) {
    append_post(request, "/query", R"({"prefix":"day:",)" + format_items_field(random) + "}");
  });
  table.add_row(
      {"30 `check` calls", make_pool_measurer(server.endpoint, std::move(checks), seconds)});
  table.add_row({"`/query`, 30 filters",
                 make_pool_measurer(server.endpoint, std::move(queries), seconds),
                 "30 `check` calls", 3});
}

void add_batch_rows(Table& table, const Server& server, const std::optional<Endpoint>& peer,
                    double seconds) {
  constexpr std::uint64_t filter_count = 500'000;
  constexpr std::size_t pool_size = filter_count / lookup_batch_size;
  // Returns the name of one of `make_small_filters`, and an item that is in it half of the time.
  const auto make_lookup = [](std::mt19937_64& random) {
    return std::pair<std::string, std::string>{fmt::format("u:{:012}", random() % filter_count),
                                               random() % 2 == 0 ? "item" : "none"};
  };
  RequestPool batches = make_request_pool(pool_size, [&](RequestTemplate& request, auto& random) {
    std::vector<std::string> operations(lookup_batch_size);
    for (std::string& operation : operations) {
      const auto [name, item] = make_lookup(random);
      operation = fmt::format(R"({{"op":"check","filter":"{}","items":["{}"]}})", name, item);
    }
    append_post(request, "/batch",
                fmt::format(R"({{"operations":[{}]}})", fmt::join(operations, ",")));
  });
  const RequestPool commands =
      make_request_pool(pool_size, [&](RequestTemplate& request, auto& random) {
        for (; request.reply_line_count < lookup_batch_size; ++request.reply_line_count) {
          const auto [name, item] = make_lookup(random);
          request.bytes += testing::format_command({"BF.EXISTS", name, item});
        }
      });
  const std::string peer_row = "peer `BF.EXISTS` ×1,000";
  make_small_filters(server.resp, filter_count);
  table.add_row({"`/batch`, 500,000 filters",
                 make_pool_measurer(server.endpoint, std::move(batches), seconds),
                 peer ? peer_row : "", 2});
  if (!peer) return;
  make_small_filters(*peer, filter_count);
  table.add_row({peer_row, make_pool_measurer(*peer, commands, seconds)});
}

void measure_multi_filter_calls(const BenchOptions& bench_options) {
  const Server server = start_bloomsrv({"--in-memory"});
  std::optional<Endpoint> peer;
  if (bench_options.peer_port != 0) {
    peer = find_peer(bench_options.peer_port);
    send_command(*peer, {"CONFIG", "SET", "appendonly", "no"});
    send_command(*peer, {"FLUSHALL"});
  }
  Table table(cpu_rate_heading, &Measurement::per_cpu_second);
  add_query_rows(table, server, bench_options.seconds);
  add_batch_rows(table, server, peer, bench_options.seconds);
  table.measure_and_print(bench_options.rounds);
  if (peer) send_command(*peer, {"FLUSHALL"});
}

}  // namespace

void measure_blocklists(const BenchOptions& bench_options) {
  measure_item_types(bench_options);
  measure_address_grep(bench_options);
  measure_multi_filter_calls(bench_options);
  compare_batches_with_earlier(bench_options);
}

}  // namespace bloomsrv::bench
