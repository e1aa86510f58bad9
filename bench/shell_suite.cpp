// The shell commands compared with standard Unix tools, and `load` on each file format.

#include <fmt/format.h>

#include <fstream>
#include <random>

#include "servers.hpp"
#include "suites.hpp"
#include "table.hpp"

namespace bloomsrv::bench {
namespace {

constexpr std::uint64_t url_count = 20'000'000;
constexpr std::uint64_t distinct_count = 14'000'000;

/// Writes `count` lines to `path`. In `pattern`, {0} is the line number and {1} is the URL.
void write_urls(const std::string& path, std::uint64_t count,
                fmt::format_string<std::uint64_t&, std::string> pattern) {
  std::ofstream file(path);
  std::mt19937_64 random(1);
  std::uint64_t generated_count = 0;
  for (std::uint64_t line = 0; line < count; ++line) {
    const std::uint64_t number = line * distinct_count / url_count >= generated_count
                                     ? generated_count++
                                     : random() % generated_count;
    const std::uint64_t mixed = number * 0x9e3779b97f4a7c15;
    file << fmt::format(pattern, line,
                        fmt::format("https://www.site{}.example/articles/{:x}?page={}",
                                    mixed % 99'991, mixed >> mixed % 24, number));
  }
}

}  // namespace

void measure_shell(const BenchOptions& bench_options) {
  const testing::TempDir directory;
  write_urls(directory / "urls", url_count, "{1}\n");
  write_urls(directory / "csv", url_count / 4, "{0},{1},200\r\n");
  write_urls(directory / "jsonl", url_count / 4,
             R"({{"id":{0},"request":{{"url":"{1}"}},"status":200}})"
             "\n");
  const Server server = start_bloomsrv({"--in-memory"});
  pin_to_cpus({0, 1});

  Table table("MB per second", &Measurement::per_second);
  // /usr/bin/time writes each command's peak memory to the file "peak<row index>".
  std::vector<std::string> names;
  const auto add = [&](const std::string& name, const std::string& file,
                       const std::string& shell_command, const std::string& baseline = "",
                       double target = 0) {
    const std::string line = fmt::format(
        "cd {}; b={}; t=http://127.0.0.1:{}/filters/f; LC_ALL=C /usr/bin/time -f %M -o peak{} {} > "
        "/dev/null",
        directory / "", BLOOMSRV_BINARY, server.endpoint.port, names.size(), shell_command);
    names.push_back(name);
    table.add_row(
        {name,
         [&, line, file, adds = shell_command.contains("load")] {
           if (adds) make_filter(server.endpoint, "f", url_count, 0);
           const double seconds = measure_seconds([&] { run_program({"bash", "-c", line}); });
           return Measurement{
               .per_second = 1e-6 *
                             static_cast<double>(std::filesystem::file_size(directory / file)) /
                             seconds};
         },
         baseline, target});
  };
  run_program(
      {"bash", "-c",
       fmt::format(
           "cd {}; head -1000000 urls > list; head -5000000 urls > some; {} load list.filter list",
           directory / "", BLOOMSRV_BINARY)});
  add("`sort -u`", "urls", "sort -u urls");
  add("`dedupe`", "urls", "$b dedupe urls", "`sort -u`", 2);
  // GNU grep stops at the first match if it writes to /dev/null.
  add("`grep -Fxf`", "some", "sh -c 'grep -Fxf list some | cat'");
  add("`grep`, a file", "some",
      "sh -c \"$b load --replace list.filter list; $b grep list.filter some | cat\"", "`grep -Fxf`",
      10);
  add("`curl -T`", "urls", "curl -sSf -T urls $t/load");
  add("`load`, a server", "urls", "$b load $t urls", "`curl -T`", 0.8);
  add("`grep`, a server", "urls", "$b grep $t urls", "`curl -T`", 0.8);
  add("`curl -T`, a CSV column", "csv", "curl -sSf -T csv $t/load?column=2", "`curl -T`", 0.5);
  add("`curl -T`, JSON Lines", "jsonl", "curl -sSf -T jsonl $t/load?column=request.url",
      "`curl -T`", 0.5);
  table.measure_and_print(bench_options.rounds);
  fmt::print("\nPeak memory, where the target for `dedupe` is a seventh of `sort -u`'s:\n");
  for (std::size_t row = 0; row < names.size(); ++row) {
    fmt::print(
        "{}: {} MB\n", names[row],
        std::stoull(testing::read_file(directory / fmt::format("peak{}", row))) * 1024 / 1'000'000);
  }
  pin_to_cpus({1});
}

}  // namespace bloomsrv::bench
