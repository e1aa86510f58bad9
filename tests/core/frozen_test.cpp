#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "bloomsrv/frozen_builder.hpp"
#include "core/filter_internals.hpp"
#include "support/build.hpp"
#include "support/compare_bytes.hpp"
#include "support/items.hpp"
#include "support/process.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

std::string build_frozen_file(const FrozenBuilder::Options& options,
                              std::span<const std::string_view> items) {
  FrozenBuilder builder(options);
  builder.add(items);
  builder.build();
  std::string file;
  for (bool is_first = true; builder.write(file, is_first);) is_first = false;
  return file;
}

TEST(Frozen, LookupsMatchReportedAccuracy) {
  Items non_members(10'000'000, 200'000);
  for (const std::size_t count : {0, 1, 2, 3, 10, 100, 5000, 30'000}) {
    Items members(0, count);
    for (const double rate : {0.5, 0.26, 0.01, 0.001, 1e-12, 1e-15}) {
      const auto filter = deserialize_filter(build_frozen_file({rate, count}, members.views));
      EXPECT_EQ(members.count_contained_in(*filter), count) << rate;
      const double expected = filter->stats().current_false_positive_rate * 200'000;
      EXPECT_LE(expected, rate * 200'000);
      EXPECT_NEAR(non_members.count_contained_in(*filter), expected, 5 * std::sqrt(expected))
          << count << " at " << rate;
      EXPECT_EQ(filter->stats().inserted, count);
    }
  }
}

TEST(Frozen, FileMatchesDocumentedTestVector) {
  const std::vector<std::string_view> fruit{"apple", "banana", "cherry"};
  const std::string file = build_frozen_file({0.01, 0x0123456789abcdef}, fruit);
  ASSERT_EQ(file.size(), 174);
  EXPECT_EQ(file.substr(166), "\xf5\xd7\xdf\xa5\xa7\x97\x5c\xa2");
}

TEST(Frozen, EverySmallSizeBuilds) {
  for (std::size_t count = 0; count < 300; ++count) {
    Items members(count * 1000, count);
    ASSERT_EQ(members.count_contained_in(
                  *deserialize_filter(build_frozen_file({0.01, count}, members.views))),
              count);
  }
}

TEST(Frozen, FileDependsOnlyOnDistinctItems) {
  Items members(0, 60'000);
  // One shard, several shards of many buckets each, and so many that buckets are partitioned again.
  for (const std::uint64_t shard_items : {700'000, 2000, 16}) {
    const std::string file = build_frozen_file({0.001, 7, 1, {}, shard_items}, members.views);
    std::vector shuffled = members.views;
    shuffled.insert(shuffled.end(), members.views.begin(), members.views.begin() + 20'000);
    // These duplicates overflow one bucket's buffer into the temporary file.
    shuffled.insert(shuffled.end(), 20'000, members.views.back());
    std::shuffle(shuffled.begin(), shuffled.end(), std::mt19937(1));
    EXPECT_TRUE(compare_bytes(build_frozen_file({0.001, 7, 2, {}, shard_items}, shuffled), file));
    const auto filter = deserialize_filter(file);
    EXPECT_EQ(members.count_contained_in(*filter), 60'000) << shard_items;
    EXPECT_TRUE(compare_bytes(serialize_filter(*filter), file));
  }
}

TEST(Frozen, MillionItemsUseAtMostElevenBitsEach) {
  if (is_sanitized) GTEST_SKIP() << "too slow";
  Items members(0, 1'000'000);
  FrozenBuilder builder({});
  builder.add(members.views);
  EXPECT_EQ(builder.build(), 1'000'000);
  const TempDir directory;
  builder.save(directory / "filter");
  EXPECT_LE(read_file(directory / "filter").size() * 8, 11'000'000);
  EXPECT_EQ(members.count_contained_in(*builder.load()), 1'000'000);
}

TEST(Frozen, PlannedSizeForBillionItemsIsWithinLimit) {
  EXPECT_LE(plan({1'000'000'000, 0.001, 0, 0, 0, 0, Kind::frozen}).size_bytes(), 1.28 * 0x1p30);
}

TEST(Frozen, MergesOnlyWithIdenticalFilter) {
  const std::string file = build_frozen_file({0.001, 7}, Items(0, 10).views);
  const auto filter = deserialize_filter(file);
  const auto copy = deserialize_filter(file);
  EXPECT_EQ(filter->merge(*copy), MergeResult::done);
  EXPECT_EQ(
      FilterInternals::merge(*filter, *copy, FilterInternals::draft_merge(*filter, *copy).get()),
      MergeResult::done);
  for (const std::string& other : {build_frozen_file({0.001, 7}, Items(1, 10).views),
                                   build_frozen_file({0.001, 8}, Items(0, 10).views)}) {
    EXPECT_EQ(filter->merge(*deserialize_filter(other)), MergeResult::wrong_kind);
  }
  EXPECT_TRUE(compare_bytes(serialize_filter(*filter), file));
}

TEST(Frozen, RejectsEveryMutation) {
  Items members(0, 10);
  const auto filter = deserialize_filter(build_frozen_file({}, members.views));
  EXPECT_EQ(members.add_to(*filter).refusal, Refusal::frozen);
  EXPECT_THROW(filter->clear(), std::logic_error);
  EXPECT_THROW(filter->remove("item1"), std::logic_error);
  EXPECT_EQ(filter->merge(*deserialize_filter(build_frozen_file({}, {}))), MergeResult::wrong_kind);
  EXPECT_EQ(members.count_contained_in(*filter), 10);
}

TEST(Frozen, CannotBeCreatedFromSettings) {
  const auto filter = deserialize_filter(build_frozen_file({}, Items(0, 10).views));
  EXPECT_THROW(Filter{filter->settings()}, std::invalid_argument);
}

TEST(Frozen, BuilderRejectsInvalidOptions) {
  EXPECT_THROW(FrozenBuilder({.false_positive_rate = 1}), std::invalid_argument);
  EXPECT_THROW(FrozenBuilder({.temporary_folder = "/nonexistent"}), std::system_error);
}

}  // namespace
}  // namespace bloomsrv::testing
