#include <gtest/gtest.h>

#include <ctime>
#include <map>
#include <random>

#include "core/filter_internals.hpp"
#include "support/build.hpp"
#include "support/compare_bytes.hpp"
#include "support/cyclic_cuckoo.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

Settings make_cuckoo_set_settings(std::uint64_t items) {
  return {.item_count = items, .kind = Kind::cuckoo};
}

Settings make_counting_cuckoo_settings(std::uint64_t items, double rate,
                                       std::uint32_t expansion = 2) {
  return {.item_count = items,
          .false_positive_rate = rate,
          .expansion = expansion,
          .kind = Kind::cuckoo,
          .counting = true};
}

/// Removes `items` from `filter`, and returns how many were present.
std::size_t remove_from_cuckoo(Filter& filter, Items items) {
  filter.remove(items.views, items.answers);
  return items.count_positive_answers();
}

TEST(Cuckoo, SetRemovesOnlyRequestedMembers) {
  Settings settings = make_cuckoo_set_settings(100'000);
  settings.false_positive_rate = 0.01;
  Filter filter(settings);
  EXPECT_EQ(filter.settings().false_positive_rate, 1e-15);
  Items items(0, 100'000);
  items.add_to(filter);
  items.add_to(filter);
  EXPECT_EQ(items.count_positive_answers(), 0);
  EXPECT_EQ(remove_from_cuckoo(filter, {100'000, 100'000}), 0);
  EXPECT_EQ(remove_from_cuckoo(filter, {0, 50'000}), 50'000);
  EXPECT_EQ(remove_from_cuckoo(filter, {0, 50'000}), 0);
  EXPECT_EQ(Items(0, 50'000).count_contained_in(filter), 0);
  EXPECT_EQ(Items(50'000, 50'000).count_contained_in(filter), 50'000);
  EXPECT_EQ(filter.stats().inserted, 50'000);
  EXPECT_EQ(filter.stats().removed, 50'000);
}

TEST(Cuckoo, DefaultSetSeparatesItemsThatCollideAtMaxRate) {
  for (const double rate : {0.0, 1e-8}) {
    Filter filter(
        {.item_count = 1000, .false_positive_rate = rate, .seed = 0xaa, .kind = Kind::cuckoo});
    filter.add("token-96824");
    filter.add("token-1060700");
    filter.remove("token-96824");
    EXPECT_EQ(filter.contains("token-1060700"), rate == 0) << rate;
  }
}

TEST(Cuckoo, DefaultSetGrowsThroughManyTables) {
  Filter filter(make_cuckoo_set_settings(10));
  Items items(0, 50'000);
  EXPECT_EQ(items.add_to(filter).accepted, 50'000);
  EXPECT_EQ(items.count_contained_in(*deserialize_filter(serialize_filter(filter))), 50'000);
}

TEST(Cuckoo, CountingFilterHasOwnDefaultRate) {
  EXPECT_EQ(Filter(make_counting_cuckoo_settings(1000, 0)).settings().false_positive_rate, 1e-8);
}

TEST(Cuckoo, EvictionCyclesDoNotMakeAddsSlow) {
  constexpr std::size_t count = 20'000;
  Items items(0, count);
  const auto measure_cpu_time = [&](Filter& filter) {
    const std::clock_t start = std::clock();
    EXPECT_EQ(items.add_to(filter).accepted, count);
    return std::clock() - start;
  };
  Filter empty(make_cuckoo_set_settings(100'000));
  const auto cyclic = deserialize_filter(make_cyclic_cuckoo_file(100'000));
  // A search that runs to its limit costs over 1,000 ordinary adds.
  EXPECT_LT(measure_cpu_time(*cyclic), 100 * measure_cpu_time(empty));
  EXPECT_EQ(items.count_contained_in(*cyclic), count);
}

TEST(Cuckoo, WriterHeldBytesIncludeRetainedCopyCounts) {
  constexpr std::size_t count = 20'000;
  Filter filter(make_counting_cuckoo_settings(count, 1e-8));
  Items items(0, count);
  for (int copy = 0; copy < 2; ++copy) items.add_to(filter);
  const std::string expected = serialize_filter(filter);
  FilterWriter writer(filter);
  EXPECT_EQ(writer.held_bytes(), 0);
  items.add_to(filter);
  EXPECT_GE(writer.held_bytes(), 24 * count);
  std::string file;
  while (writer.write(file)) {
  }
  EXPECT_TRUE(file == expected);
  EXPECT_LT(writer.held_bytes(), count);
}

TEST(Cuckoo, WriterHeldBytesIncludeCopyCountsOfClearedFilter) {
  constexpr std::size_t count = 20'000;
  Filter filter(make_counting_cuckoo_settings(count, 1e-8));
  Items items(0, count);
  for (int copy = 0; copy < 2; ++copy) items.add_to(filter);
  const FilterWriter writer(filter);
  filter.clear();
  EXPECT_GE(writer.held_bytes(), 24 * count);
}

TEST(Cuckoo, OtherKindsCannotRemove) {
  Filter filter({10, 0.01});
  filter.add("a");
  EXPECT_THROW(filter.remove("a"), std::logic_error);
  EXPECT_EQ(filter.count("a"), 1);
}

TEST(Cuckoo, GrowthKeepsRateWithinTarget) {
  for (const double rate : {0.1, 0.001}) {
    Filter filter(make_counting_cuckoo_settings(100, rate));
    Items items(0, 200'000);
    ASSERT_EQ(items.add_to(filter).refusal, Refusal::none);
    EXPECT_EQ(items.count_contained_in(filter), 200'000);
    EXPECT_LE(Items(1'000'000, 200'000).count_contained_in(filter), 200'000 * rate);
    EXPECT_LE(filter.stats().current_false_positive_rate, rate);
  }
}

TEST(Cuckoo, RemovingAllItemsReleasesGrownTables) {
  for (const double rate : {0.1, 0.001}) {
    MemoryBudget budget;
    Filter filter(make_counting_cuckoo_settings(100, rate), &budget);
    const std::uint64_t initial_bytes = budget.used();
    Items items(0, 200'000);
    ASSERT_EQ(items.add_to(filter).refusal, Refusal::none);
    EXPECT_EQ(budget.used(), filter.reserved_bytes());
    EXPECT_EQ(remove_from_cuckoo(filter, {0, 200'000}), 200'000);
    EXPECT_EQ(FilterInternals::get_layer_count(filter), 1);
    EXPECT_EQ(budget.used(), initial_bytes);
  }
}

TEST(Cuckoo, CopiesOfOneItemUseConstantSpace) {
  Filter filter(make_counting_cuckoo_settings(1000, 1e-8, 0));
  const std::uint64_t initial_bytes = filter.reserved_bytes();
  const std::vector<std::string_view> copies(1'000'000, "hot");
  std::vector<Answer> answers(copies.size());
  filter.add(copies, answers);
  EXPECT_EQ(filter.count("hot"), 1'000'000);
  EXPECT_LE(filter.reserved_bytes(), initial_bytes + 48);
  EXPECT_EQ(Items(0, 999).add_to(filter).refusal, Refusal::none);
  filter.remove(std::span(copies).subspan(1), answers);
  EXPECT_EQ(filter.count("hot"), 1);
  EXPECT_EQ(filter.reserved_bytes(), initial_bytes);
}

TEST(Cuckoo, FixedSizeFilterHoldsExactlyItsCapacity) {
  for (std::uint64_t capacity = 1; capacity < (is_sanitized ? 20'000 : 400'000);
       capacity += 1 + capacity / 5) {
    Settings settings = make_cuckoo_set_settings(capacity);
    settings.expansion = 0;
    settings.seed = capacity;
    Filter filter(settings);
    const AddResult result = Items(0, capacity + 5).add_to(filter);
    ASSERT_EQ(result.accepted, capacity);
    ASSERT_EQ(result.refusal, Refusal::full);
    // The filter stays full while its items are replaced.
    for (std::uint64_t i = 0; i < std::min<std::uint64_t>(capacity, 2000); ++i) {
      ASSERT_EQ(remove_from_cuckoo(filter, {i, 1}), 1);
      ASSERT_EQ(Items(capacity + i, 1).add_to(filter).refusal, Refusal::none);
    }
    ASSERT_EQ(Items(std::min<std::uint64_t>(capacity, 2000), capacity).count_contained_in(filter),
              capacity);
  }
}

TEST(Cuckoo, CollidingItemsFitInInitialReservation) {
  MemoryBudget budget;
  Filter filter(make_counting_cuckoo_settings(100'000, 0.1, 0), &budget);
  budget.set_limit(budget.used());
  EXPECT_EQ(Items(0, 100'000).add_to(filter).refusal, Refusal::none);
}

TEST(Cuckoo, FullTableKeepsRateAtEverySlotWidth) {
  const std::size_t non_member_count = is_sanitized ? 20'000 : 300'000;
  Items non_members(1'000'000, non_member_count);
  for (int exponent = 1; exponent < 50; ++exponent) {
    const double rate = std::ldexp(1, -exponent);
    Filter filter(make_counting_cuckoo_settings(5000, rate, 0));
    Items items(0, 5000);
    ASSERT_EQ(items.add_to(filter).refusal, Refusal::none) << rate;
    const std::unique_ptr<Filter> copy = deserialize_filter(serialize_filter(filter));
    ASSERT_EQ(items.count_contained_in(*copy), 5000) << rate;
    ASSERT_EQ(copy->stats().inserted, 5000) << rate;
    const double max_mean_hits = rate * static_cast<double>(non_member_count);
    ASSERT_LE(non_members.count_contained_in(*copy),
              max_mean_hits + 4 * std::sqrt(max_mean_hits) + 1)
        << rate;
  }
}

TEST(Cuckoo, GrowthUsesRemainingBudgetBeforeRejecting) {
  MemoryBudget budget(100'000);
  Settings settings = make_cuckoo_set_settings(1000);
  settings.false_positive_rate = 1e-8;
  settings.expansion = 1000;
  Filter filter(settings, &budget);
  const AddResult result = Items(0, 100'000).add_to(filter);
  EXPECT_EQ(result.refusal, Refusal::over_budget);
  EXPECT_GT(result.accepted, 18'000);
  EXPECT_EQ(Items(0, result.accepted).count_contained_in(filter), result.accepted);
}

TEST(Cuckoo, ExportIsPointInTimeDespiteEvictions) {
  Filter filter(make_counting_cuckoo_settings(300'000, 1e-8));
  Items(0, 280'000).add_to(filter);
  Items(0, 30'000).add_to(filter);
  const std::string before = serialize_filter(filter);
  std::string file;
  FilterWriter writer(filter);
  for (std::size_t step = 0; writer.write(file); ++step) {
    Items(280'000 + 9000 * step, 9000).add_to(filter);
    Items(20'000 + 4000 * step, 4000).add_to(filter);
    remove_from_cuckoo(filter, {5000 * step, 5000});
  }
  EXPECT_TRUE(compare_bytes(file, before));
}

TEST(Cuckoo, SparseFileLoadsWithCorrectItemCount) {
  // Slots of 13 bits span the boundaries of the zero pages that a file omits.
  Filter filter(make_counting_cuckoo_settings(is_sanitized ? 3'000'000 : 30'000'000, 0.001, 0));
  Items(0, 6000).add_to(filter);
  EXPECT_EQ(deserialize_filter(serialize_filter(filter))->stats().inserted, 6000);
}

class CuckooModel : public ::testing::TestWithParam<unsigned> {};

// At this rate collisions are frequent. A second filter that is repeatedly saved and reloaded must
// stay byte-identical.
TEST_P(CuckooModel, CountIsNeverBelowExactMultiset) {
  std::mt19937 random(GetParam());
  Settings settings = make_counting_cuckoo_settings(1 + random() % 50, 0.1, 2 + random() % 2);
  settings.seed = random();
  Filter filter(settings);
  auto reloaded = std::make_unique<Filter>(settings);
  std::vector<std::string> members;
  std::size_t max_layer_count = 0;
  for (int round = 0; round < (is_sanitized ? 40 : 160); ++round) {
    // Ten rounds mostly add, and the next ten mostly remove.
    const unsigned add_percent = round / 10 % 2 == 0 ? 75 : 24;
    for (int i = 0; i < 500; ++i) {
      if (members.empty() || random() % 100 < add_percent) {
        const std::string& item =
            members.emplace_back(std::to_string(random() % (i % 4 == 0 ? 30 : 100'000)));
        ASSERT_EQ(filter.add(item), reloaded->add(item));
      } else {
        std::swap(members[random() % members.size()], members.back());
        ASSERT_TRUE(filter.remove(members.back())) << members.back();
        ASSERT_TRUE(reloaded->remove(members.back()));
        members.pop_back();
      }
    }
    std::map<std::string_view, std::uint64_t> exact;
    for (const std::string& item : members) ++exact[item];
    for (const auto& [item, copies] : exact) ASSERT_GE(filter.count(item), copies) << item;
    ASSERT_EQ(filter.stats().inserted, members.size());
    const std::string file = serialize_filter(*reloaded);
    ASSERT_TRUE(compare_bytes(file, serialize_filter(filter)));
    reloaded = deserialize_filter(file);
    max_layer_count = std::max(max_layer_count, FilterInternals::get_layer_count(filter));
  }
  EXPECT_GE(max_layer_count, 4);
}

INSTANTIATE_TEST_SUITE_P(Seeds, CuckooModel, ::testing::Values(1, 2, 3, 4));

}  // namespace
}  // namespace bloomsrv::testing
