// Claims: durable throughput compared with adds alone and with Redis keys as locks, and memory.

#include <fmt/format.h>

#include "keys.hpp"
#include "servers.hpp"
#include "small_filters.hpp"
#include "suites.hpp"
#include "table.hpp"

namespace bloomsrv::bench {
namespace {

constexpr std::size_t claim_batch_size = 1000;
/// `make_step_load` replaces it with a new id for each batch.
constexpr std::string_view claim_id_placeholder = "################";
static_assert(claim_id_placeholder.size() == key_digit_count);

RequestTemplate make_rest_claim(int lease_seconds) {
  RequestTemplate request = make_rest_batch(
      fmt::format("/filters/new/claims/{}?lease_seconds={}", claim_id_placeholder, lease_seconds),
      claim_batch_size);
  request.bytes.replace(0, std::string_view("POST").size(), "PUT");
  for (std::size_t& offset : request.key_offsets) --offset;
  return request;
}

/// Returns `commands`, in which each copy of `make_key_template(21)` is a key.
RequestTemplate make_resp_template(std::string commands, std::size_t reply_line_count) {
  RequestTemplate request{
      .bytes = std::move(commands), .key_offsets = {}, .reply_line_count = reply_line_count};
  const std::string key = make_key_template(21);
  for (std::size_t offset = 0; (offset = request.bytes.find(key, offset)) != std::string::npos;) {
    offset += key.size();
    request.key_offsets.push_back(offset - key_digit_count);
  }
  return request;
}

RequestTemplate make_resp_claim() {
  std::vector<std::string> words{"BF.CLAIM", "new", std::string(claim_id_placeholder), "30000"};
  words.resize(words.size() + claim_batch_size, make_key_template(21));
  return make_resp_template(testing::format_command(words), claim_batch_size + 1);
}

RequestTemplate make_pipelined_locks() {
  std::string commands;
  for (std::size_t i = 0; i < claim_batch_size; ++i)
    commands += testing::format_command({"SET", make_key_template(21), "1", "NX", "PX", "30000"});
  return make_resp_template(std::move(commands), claim_batch_size);
}

/// Returns a load in which each connection sends `steps` in order, one round trip each, with the
/// same new keys and a new claim id. Key numbers count up from `first_key`.
Load make_step_load(std::vector<RequestTemplate> steps, std::uint64_t first_key) {
  struct Progress {
    std::size_t step_index = 0;
    std::uint64_t first_key = 0;
  };
  steps.back().item_count = claim_batch_size;
  Load load;
  load.get_request = [id_offset = steps.front().bytes.find(claim_id_placeholder), steps,
                      next_key = first_key,
                      connections = std::vector<Progress>(load.connection_count)](
                         std::size_t connection_index) mutable -> const RequestTemplate& {
    Progress& progress = connections[connection_index];
    RequestTemplate& request = steps[progress.step_index];
    if (progress.step_index == 0) {
      progress.first_key = std::exchange(next_key, next_key + claim_batch_size);
      if (id_offset != std::string::npos) write_key_digits(&request.bytes[id_offset], next_key);
    }
    for (std::uint64_t key = progress.first_key; const std::size_t offset : request.key_offsets)
      write_key_digits(&request.bytes[offset], key++);
    progress.step_index = (progress.step_index + 1) % steps.size();
    return request;
  };
  return load;
}

void measure_claim_throughput(const BenchOptions& bench_options) {
  const testing::TempDir directory;
  const Server server = start_bloomsrv({"--data-dir", directory / "data"}, both_cpus);
  const auto run_steps = [&](const Endpoint& endpoint, const std::vector<RequestTemplate>& steps) {
    Load load = make_step_load(steps, first_absent_key);
    load.seconds = 2 * bench_options.seconds;
    load.max_items = default_item_count * 9 / 10;
    return run_load(endpoint, std::move(load));
  };
  const auto make_measurer = [&](const Endpoint& endpoint, std::vector<RequestTemplate> steps) {
    return [&, steps = std::move(steps)] {
      make_resp_filter(server.resp, "new", default_item_count, 4'000'000);
      save_snapshot(server);
      return run_steps(endpoint, steps);
    };
  };
  const RequestTemplate add = make_rest_batch("/filters/new/add", claim_batch_size);
  const std::string peer_row = "peer `SET NX PX`, `BF.ADD`";
  const bool has_peer = bench_options.peer_port != 0;
  Table table(cpu_rate_heading, &Measurement::per_cpu_second);
  table.add_row({"durable `add`", make_measurer(server.endpoint, {add})});
  table.add_row({"durable claim, `add`", make_measurer(server.endpoint, {make_rest_claim(30), add}),
                 "durable `add`", 0.4, peer_row});
  table.add_row({"durable `BF.CLAIM`, `BF.MADD`",
                 make_measurer(server.resp, {make_resp_claim(),
                                             make_resp_batch("BF.MADD", "new", claim_batch_size)}),
                 has_peer ? peer_row : "", 10});
  if (has_peer) {
    const Endpoint peer = find_peer(bench_options.peer_port);
    send_command(peer, {"CONFIG", "SET", "appendfsync", "always", "appendonly", "yes"});
    table.add_row({peer_row, [&, peer] {
                     make_resp_filter(peer, "new", default_item_count, 200'000);
                     const Measurement result =
                         run_steps(peer, {make_pipelined_locks(),
                                          make_resp_singles("BF.ADD", "new", claim_batch_size)});
                     // The locks would otherwise expire during another row.
                     send_command(peer, {"FLUSHALL"});
                     return result;
                   }});
    send_command(peer, {"FLUSHALL"});
  }
  table.measure_and_print(bench_options.rounds);
  table.print_results("M items per second", &Measurement::per_second);
}

/// Prints the growth of the resident set at several counts, since a table grows in steps.
void measure_claim_memory() {
  constexpr double target_bytes = 32;
  const Server server = start_bloomsrv({"--in-memory"});
  // The claims read the filter's pages, so the fill makes them resident first.
  make_filter(server.endpoint, "new", 1'000'000, 1'000'000);
  const auto get_resident_bytes = [&] {
    return static_cast<double>(server.process->get_memory_bytes("VmRSS"));
  };
  const double initial_bytes = get_resident_bytes();
  fmt::print("\n| claimed items | resident bytes for each | target |\n| --- | --- | --- |\n");
  std::uint64_t claimed_count = 0;
  for (const std::uint64_t count : {1'000'000, 1'500'000, 2'000'000, 3'000'000, 4'000'000}) {
    Load load = make_step_load({make_rest_claim(3600)}, first_absent_key + claimed_count);
    load.seconds = 60;
    load.max_items = count - std::exchange(claimed_count, count);
    run_load(server.endpoint, std::move(load));
    const double bytes = (get_resident_bytes() - initial_bytes) / static_cast<double>(count);
    fmt::print("| {} | {:.1f} | {} {} |\n", count, bytes, target_bytes,
               bytes <= target_bytes ? "met" : "**missed**");
  }
}

}  // namespace

void measure_claims(const BenchOptions& bench_options) {
  measure_claim_throughput(bench_options);
  measure_claim_memory();
  compare_batches_with_earlier(bench_options);
}

}  // namespace bloomsrv::bench
