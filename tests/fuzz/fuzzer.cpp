#include "fuzz/fuzzer.hpp"

#include <spdlog/spdlog.h>

#include <cstdio>

#include "core/format/bytes.hpp"
#include "support/process.hpp"

namespace bloomsrv {

/// Overrides the real checksum, which would reject every mutated input before it is parsed.
std::uint64_t compute_checksum(std::string_view, std::uint64_t) { return 0; }

void testing::require(bool condition, const char* invariant) {
  if (condition) return;
  std::fprintf(stderr, "invariant violated: %s\n", invariant);
  std::abort();
}

}  // namespace bloomsrv

/// Writes the seeds to the corpus directory, which is the first argument.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  using namespace bloomsrv::testing;
  spdlog::set_level(spdlog::level::off);
  if (*argc < 2 || !std::filesystem::is_directory((*argv)[1])) return 0;
  int number = 0;
  for (const std::string& seed : make_seeds()) {
    write_file(fmt::format("{}/seed-{}", (*argv)[1], ++number), seed);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  bloomsrv::testing::fuzz_input({bytes, size});
  return 0;
}
