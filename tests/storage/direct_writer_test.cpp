#include <gtest/gtest.h>

#include <random>

#include "storage/file_system.hpp"
#include "support/compare_bytes.hpp"
#include "support/process.hpp"

namespace bloomsrv::testing {
namespace {

// Imitates a journal: appends of any size, interleaved with overwrites and truncations.
TEST(DirectWrites, InterleaveWithCachedWrites) {
  const TempDir directory;
  const auto file =
      storage::open_directory(directory / "data", storage::Access::write)->create("f");
  std::mt19937 random(1);
  std::string expected;
  for (int step = 0; step < 300; ++step) {
    const std::size_t max_size =
        std::array{100, 9000, 3'000'000}[step % 50 == 49 ? 2 : random() % 2];
    const std::string bytes(1 + random() % max_size, static_cast<char>('a' + step % 26));
    if (const unsigned choice = random() % 8; choice == 0 && !expected.empty()) {
      const std::size_t offset = expected.size() - 1 - random() % std::min(expected.size(), 5000UZ);
      file->write(offset, "#");
      expected[offset] = '#';
    } else if (choice == 1) {
      expected.resize(expected.size() - std::min<std::size_t>(expected.size(), random() % 5000));
      file->truncate(expected.size());
    } else {
      choice == 2 ? file->write(expected.size(), bytes)
                  : file->write_through(expected.size(), bytes);
      expected += bytes;
    }
  }
  const std::string actual = read_file(directory / "data/f");
  ASSERT_LT(actual.size() - expected.size(), storage::File::block_size);
  expected.resize(actual.size());
  EXPECT_TRUE(compare_bytes(actual, expected));
}

}  // namespace
}  // namespace bloomsrv::testing
