// Frozen filters: build throughput, and lookup throughput compared with a Bloom filter.

#include <fmt/format.h>

#include <filesystem>

#include "bloomsrv/frozen_builder.hpp"
#include "keys.hpp"
#include "servers.hpp"
#include "suites.hpp"
#include "table.hpp"

namespace bloomsrv::bench {
namespace {

/// Builds a frozen filter of the load generator's first `count` keys at `path`. Returns the elapsed
/// seconds.
double freeze_keys(std::uint64_t count, unsigned threads, const std::string& path) {
  constexpr std::size_t batch_size = 1000;
  std::vector<std::string> keys(batch_size, make_key_template(21));
  const std::vector<std::string_view> views(keys.begin(), keys.end());
  return measure_seconds([&] {
    FrozenBuilder builder({.seed = 1, .threads = threads});
    for (std::uint64_t number = 0; number < count;) {
      for (std::string& key : keys) write_key_digits(&key[key.size() - key_digit_count], number++);
      builder.add(views);
    }
    builder.build();
    builder.save(path);
  });
}

}  // namespace

void measure_frozen(const BenchOptions& bench_options) {
  const testing::TempDir directory;
  const std::string path = directory / "frozen";
  pin_to_cpus({0, 1});
  Table build_table("M items per second", &Measurement::per_second);
  for (const std::uint64_t count : {std::uint64_t{1'000'000}, default_item_count}) {
    for (const unsigned threads : {1, 2}) {
      build_table.add_row(
          {fmt::format("building {} million, {} thread(s)", count / 1'000'000, threads),
           [&, count, threads] {
             return Measurement{.per_second = static_cast<double>(count) / 1e6 /
                                              freeze_keys(count, threads, path)};
           }});
    }
  }
  build_table.measure_and_print(bench_options.rounds);
  fmt::print("\n{:.2f} bits an item. Targets: at most 11, and 5 M items a second on each core.\n",
             8.0 * static_cast<double>(std::filesystem::file_size(path)) / default_item_count);

  pin_to_cpus({1});
  const Server server = start_bloomsrv({"--in-memory"});
  make_filter(server.endpoint, "bloom", default_item_count, default_item_count);
  run_program(
      {BLOOMSRV_BINARY, "copy", path, fmt::format("http://127.0.0.1:{}", server.endpoint.port)});
  Table lookup_table(cpu_rate_heading, &Measurement::per_cpu_second);
  for (const bool is_rest : {true, false}) {
    const std::string call = is_rest ? "`check`" : "`BF.MEXISTS`";
    for (const std::string kind : {"bloom", "frozen"}) {
      const Load load{is_rest ? make_rest_batch("/filters/" + kind + "/check", 1000)
                              : make_resp_batch("BF.MEXISTS", kind, 1000),
                      8, first_absent_key, default_item_count, bench_options.seconds};
      const bool is_frozen = kind == "frozen";
      lookup_table.add_row(
          {fmt::format("{}, {}", call, kind),
           [&, load, is_rest] { return run_load(is_rest ? server.endpoint : server.resp, load); },
           is_frozen ? call + ", bloom" : "", is_frozen ? 0.75 : 0});
    }
  }
  lookup_table.measure_and_print(bench_options.rounds);
}

}  // namespace bloomsrv::bench
