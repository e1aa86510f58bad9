#include "bloomsrv/filter.hpp"

#include <gtest/gtest.h>

#include <thread>

#include "core/filter_internals.hpp"
#include "support/items.hpp"

namespace bloomsrv {
namespace {

using testing::Items;

TEST(Filter, EmptyFilterContainsNothingAtOneHash) {
  EXPECT_EQ(Items(0, 1000).count_contained_in(Filter({1, 0, 1})), 0);
  EXPECT_EQ(Items(0, 1000).count_contained_in(Filter({1, 0.5})), 0);
}

TEST(Filter, BatchAddMatchesSingleAdds) {
  Filter batched({10, 0.2});
  Filter single({10, 0.2});
  Items items(0, 5000);
  for (std::size_t i = 2; i < 5000; i += 3) items.views[i] = items.views[i - 1 - i % 2];
  items.add_to(batched);
  for (std::size_t i = 0; i < 5000; ++i) ASSERT_EQ(single.add(items.views[i]), items.answers[i]);
  EXPECT_EQ(batched.stats().inserted, items.count_positive_answers());
}

TEST(Filter, FullFixedSizeFilterRejectsOnlyNewItems) {
  Filter filter({3, 0.01, 0, 0});
  const AddResult result = Items(0, 5).add_to(filter);
  EXPECT_EQ(result.accepted, 3);
  EXPECT_EQ(result.refusal, Refusal::full);
  EXPECT_FALSE(filter.add("item1"));
  EXPECT_THROW(filter.add("item4"), std::length_error);
}

TEST(Filter, FixedSizeFilterAcceptsItemAtRateNearOne) {
  EXPECT_TRUE(Filter({3, 0.99, 0, 0}).add("a"));
}

TEST(Filter, ExpansionOneGivesLogarithmicLayerCount) {
  Filter filter({100, 0.01, 0, 1});
  EXPECT_EQ(Items(0, 400'000).add_to(filter).refusal, Refusal::none);
  EXPECT_LT(FilterInternals::get_layer_count(filter), 70);
}

TEST(Filter, FormatOneReplayAtExpansionOneReachesLayerLimit) {
  Filter replayed({1, 1e-6, 0, 1});
  Items items(0, max_layers + 1);
  EXPECT_EQ(items.replay_format_1_add(replayed).refusal, Refusal::too_many_layers);
}

TEST(Filter, GrowthUsesLargestLayerWithinBudget) {
  MemoryBudget budget(256'000);
  Filter filter({60'000, 0.01}, &budget);
  const AddResult result = Items(0, 200'000).add_to(filter);
  EXPECT_EQ(result.refusal, Refusal::over_budget);
  EXPECT_EQ(FilterInternals::get_layer_count(filter), 2);
  EXPECT_GT(budget.used(), 255'000);
  EXPECT_EQ(Items(0, result.accepted).count_contained_in(filter), result.accepted);
  EXPECT_LE(filter.stats().current_false_positive_rate, 0.01);
}

TEST(Filter, BudgetLimitsAllocation) {
  MemoryBudget budget(20'000);
  Filter filter({1000, 0.01}, &budget);
  const AddResult result = Items(0, 50'000).add_to(filter);
  EXPECT_EQ(result.refusal, Refusal::over_budget);
  EXPECT_EQ(Items(0, result.accepted).count_contained_in(filter), result.accepted);
  EXPECT_THROW(Filter({100'000, 0.01}, &budget), OverBudget);
}

TEST(Filter, ReservedMemoryReturnsToBudget) {
  MemoryBudget budget(20'000);
  {
    Filter filter({1000, 0.01}, &budget);
    const std::uint64_t initial_bytes = budget.used();
    Items(0, 50'000).add_to(filter);
    EXPECT_THROW(Filter({100'000, 0.01}, &budget), OverBudget);
    filter.clear();
    EXPECT_EQ(budget.used(), initial_bytes);
    EXPECT_FALSE(filter.contains("item0"));
  }
  EXPECT_EQ(budget.used(), 0);
}

TEST(Filter, ConcurrentAddsReportEachItemAsNewOnce) {
  Filter filter({100, 1e-9});
  std::vector<Items> copies;
  copies.reserve(8);
  {
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (int i = 0; i < 8; ++i) {
      threads.emplace_back(
          [&filter, &items = copies.emplace_back(0, 10'000)] { items.add_to(filter); });
    }
  }
  for (std::size_t i = 0; i < 10'000; ++i) {
    int new_count = 0;
    for (const Items& items : copies) new_count += items.answers[i];
    ASSERT_EQ(new_count, 1);
  }
}

}  // namespace
}  // namespace bloomsrv
