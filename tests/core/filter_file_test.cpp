#include "bloomsrv/filter_file.hpp"

#include <gtest/gtest.h>

#include "core/format/bytes.hpp"
#include "support/compare_bytes.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

/// Loads a filter from `bytes`, fed in chunks of `chunk_size` bytes, with a memory limit of 1 GiB.
std::unique_ptr<Filter> parse_filter_file(std::string_view bytes,
                                          std::size_t chunk_size = SIZE_MAX) {
  FilterReader reader([](std::uint64_t size) { return size < 1 << 30; });
  for (; !bytes.empty(); bytes.remove_prefix(std::min(chunk_size, bytes.size()))) {
    reader.feed(bytes.substr(0, chunk_size));
  }
  return std::make_unique<Filter>(std::move(reader));
}

TEST(FilterFile, ReloadedFilterBehavesLikeOriginal) {
  for (const auto& [capacity, count] :
       {std::pair{1, 0}, {10, 5000}, {900'000, 40}, {300'000, 310'000}}) {
    Filter original({static_cast<std::uint64_t>(capacity), 0.001, 0, 3, 42});
    Items(0, count).add_to(original);
    const auto copy = parse_filter_file(serialize_filter(original), 1001);
    EXPECT_EQ(Items(0, count).count_contained_in(*copy), count);
    EXPECT_EQ(copy->stats().current_false_positive_rate,
              original.stats().current_false_positive_rate);
    Items(count, 9000).add_to(original);
    Items(count, 9000).add_to(*copy);
    EXPECT_TRUE(compare_bytes(serialize_filter(*copy), serialize_filter(original)));
  }
}

TEST(FilterFile, EveryCorruptedOrMissingByteIsRejected) {
  Filter filter({20, 0.01});
  Items(0, 100).add_to(filter);
  const std::string bytes = serialize_filter(filter);
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    for (const char flip : {'\x01', '\x80'}) {
      std::string corrupted = bytes;
      corrupted[i] ^= flip;
      EXPECT_THROW(parse_filter_file(corrupted), FormatError) << i;
    }
    EXPECT_THROW(parse_filter_file(bytes.substr(0, i)), FormatError) << i;
  }
  EXPECT_THROW(parse_filter_file(bytes + 'x'), FormatError);
}

TEST(FilterFile, ExactWriterIgnoresLaterMutations) {
  for (const int initial_count : {0, 400'000}) {
    Filter filter({1'000'000, 0.001});
    Items(0, initial_count).add_to(filter);
    const std::string expected = serialize_filter(filter);
    std::atomic<std::size_t> undo_record_count = 0;
    FilterWriter writer(filter, undo_record_count);
    std::string bytes;
    for (int chunk = 1; writer.write(bytes); ++chunk) {
      Items(chunk * 1'000'000, 200'000).add_to(filter);
      EXPECT_EQ(undo_record_count > 0, initial_count > 0);
      if (chunk == 5) filter.clear();
    }
    EXPECT_TRUE(compare_bytes(bytes, expected));
    EXPECT_EQ(undo_record_count, 0);
  }
}

TEST(FilterFile, ExportContainsAllEarlierItems) {
  Filter filter({1'000'000, 0.001});
  Items(0, 1000).add_to(filter);
  FilterWriter writer(filter);
  std::string bytes;
  for (int chunk = 1; writer.write(bytes); ++chunk)
    Items(chunk * 1'000'000, 200'000).add_to(filter);
  EXPECT_EQ(Items(0, 1000).count_contained_in(*parse_filter_file(bytes)), 1000);
}

TEST(FilterFile, MergedFilterIsLoadable) {
  for (std::uint32_t round = 0; round < 120; ++round) {
    const Settings settings{1 + round * round, 0, 1 + round % 4};
    Filter merged(settings);
    Filter other(settings);
    const std::size_t count = settings.item_count / 3;
    Items(0, count).add_to(merged);
    Items(round % 2 * count, count).add_to(other);
    ASSERT_EQ(merged.merge(other), MergeResult::done);
    EXPECT_EQ(Items(round % 2 * count, count)
                  .count_contained_in(*parse_filter_file(serialize_filter(merged))),
              count);
  }
}

TEST(FilterFile, EmptyTwoGigabyteFilterHasSmallFile) {
  Filter filter({1'200'000'000, 0.001});
  EXPECT_LT(serialize_filter(filter).size(), 200'000);
}

/// Returns the header and the summary of an `ip` filter, with `value` at `offset` and with valid
/// checksums.
std::string patch_typed_file_prefix(std::size_t offset, char value) {
  std::string file = serialize_filter(
      Filter({.item_count = 10, .false_positive_rate = 0.01, .item_type = ItemType::ip}));
  file[offset] = value;
  const std::uint64_t checksum = compute_checksum(file.substr(12, 44));
  const std::string summary = file.substr(64, 128);
  return file.substr(0, 56) + encode_fields(checksum) + summary +
         encode_fields(compute_checksum(summary, checksum));
}

TEST(FilterFile, UnknownItemTypeIsRejectedAsNewer) {
  EXPECT_NO_THROW(FilterReader().feed(patch_typed_file_prefix(15, 5 << 3)));
  EXPECT_THROW(FilterReader().feed(patch_typed_file_prefix(15, 6 << 3)), NewerFormat);
}

TEST(FilterFile, LevelAbove257IsRejected) {
  EXPECT_NO_THROW(FilterReader().feed(patch_typed_file_prefix(64 + 256 / 8, 2)));
  EXPECT_THROW(FilterReader().feed(patch_typed_file_prefix(64 + 256 / 8, 4)), FormatError);
}

TEST(FilterFile, FilterAboveMemoryLimitIsRejected) {
  Filter filter({1'200'000'000, 0.001});
  EXPECT_THROW(parse_filter_file(serialize_filter(filter)), OverBudget);
}

}  // namespace
}  // namespace bloomsrv::testing
