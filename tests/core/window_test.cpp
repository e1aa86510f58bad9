#include <gtest/gtest.h>

#include <functional>
#include <random>

#include "core/filter_internals.hpp"
#include "support/build.hpp"
#include "support/compare_bytes.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

constexpr Time window_length_ms = 100'000;
constexpr Time window_start_time = 1'800'000'012'345;

Settings make_window_settings(std::uint64_t items, double rate) {
  return {
      .item_count = items, .false_positive_rate = rate, .window_seconds = window_length_ms / 1000};
}

class WindowModel : public ::testing::TestWithParam<std::tuple<bool, std::uint64_t>> {};

// A second filter that is repeatedly saved and reloaded must stay byte-identical.
TEST_P(WindowModel, ItemLifetimeIsWithinBounds) {
  const auto [renews, item_count] = GetParam();
  Settings settings = make_window_settings(item_count, 1e-12);
  settings.renew = renews;
  Filter filter(settings);
  auto reloaded = std::make_unique<Filter>(settings);
  std::mt19937 random(item_count);
  std::vector<Time> last_add(300, 0);
  for (Time now = window_start_time; now < window_start_time + 60 * window_length_ms;) {
    // Periods of frequent adds exhaust the stamps.
    now += random() % (now / window_length_ms % 7 == 0 ? 90 : 900) +
           (random() % 3000 == 0 ? window_length_ms : 0);
    filter.advance(now);
    reloaded->advance(now);
    const std::string item = std::to_string(random() % (random() % 2 == 0 ? 20 : 300));
    const bool adds = random() % 2 == 0;
    const bool is_present = adds ? !filter.add(item) : filter.contains(item);
    Time& last = last_add[std::stoi(item)];
    ASSERT_TRUE(is_present ? now - last < window_length_ms * 13 / 10
                           : now - last > window_length_ms)
        << now - last;
    if (!adds) continue;
    if (renews || !is_present) last = now;
    reloaded->add(item);
    if (random() % 20 == 0) reloaded = deserialize_filter(serialize_filter(*reloaded));
  }
  EXPECT_TRUE(compare_bytes(serialize_filter(*reloaded), serialize_filter(filter)));
}

INSTANTIATE_TEST_SUITE_P(Sizes, WindowModel,
                         ::testing::Combine(::testing::Bool(), ::testing::Values(1, 50, 400)));

TEST(Window, BackwardClockStepExpiresNothingEarly) {
  Filter filter(make_window_settings(1000, 1e-9));
  filter.advance(window_start_time);
  filter.add("before");
  filter.advance(window_start_time - 10 * window_length_ms);
  filter.add("after");
  filter.advance(window_start_time + window_length_ms);
  EXPECT_TRUE(filter.contains("before"));
  EXPECT_TRUE(filter.contains("after"));
  EXPECT_LE(filter.next_expiry(), window_start_time + window_length_ms * 13 / 10);
}

TEST(Window, FilterAtMaxStoredTimeIsLoadable) {
  Filter filter(make_window_settings(10, 1e-9));
  filter.advance(max_stored_time);
  filter.set_time(window_start_time);
  filter.advance(window_start_time + window_length_ms);
  filter.add("last");
  EXPECT_GT(filter.next_expiry(), window_start_time + window_length_ms);
  EXPECT_TRUE(deserialize_filter(serialize_filter(filter))->contains("last"));
}

TEST(Window, ItemCountFitsInInitialReservation) {
  MemoryBudget budget;
  Filter filter(make_window_settings(1000, 1e-9), &budget);
  const std::uint64_t initial_bytes = budget.used();
  budget.set_limit(initial_bytes);
  filter.advance(window_start_time);
  EXPECT_EQ(Items(0, 1000).add_to(filter).refusal, Refusal::none);
}

TEST(Window, MemoryOfBurstIsReleased) {
  MemoryBudget budget;
  Filter filter(make_window_settings(1000, 1e-9), &budget);
  const std::uint64_t initial_bytes = budget.used();
  filter.advance(window_start_time);
  Items(0, 1000).add_to(filter);
  Items(1000, 9000).add_to(filter);
  EXPECT_GT(budget.used(), 5 * initial_bytes);
  // A few recurring items must not keep the large tables allocated.
  for (Time now = window_start_time; now < window_start_time + 3 * window_length_ms;
       now += window_length_ms / 10) {
    filter.advance(now);
    Items recurring(9900, 100);
    recurring.add_to(filter);
    ASSERT_EQ(recurring.count_positive_answers(), 0);
  }
  EXPECT_EQ(budget.used(), initial_bytes);
}

TEST(Window, LargeIdleFilterIsSweptIncrementally) {
  Filter filter(make_window_settings(1'000'000, 1e-9));
  Time now = window_start_time;
  for (std::size_t stamp = 0; stamp < 14; ++stamp, now += window_length_ms * 3 / 10) {
    filter.advance(now);
    Items(stamp * 1000, 1000).add_to(filter);
  }
  int steps = 0;
  for (; filter.next_expiry() != never; ++steps) filter.advance(filter.next_expiry());
  EXPECT_GE(steps, 9);
  EXPECT_EQ(filter.stats().inserted, 0);
}

TEST(Window, FormatOneGenerationsExpireIndependentlyOfNewItems) {
  Filter old(FilterConstruction{make_window_settings(1000, 0.01), nullptr, Rules::format_1});
  for (std::size_t generation = 0; generation < 5; ++generation) {
    old.advance(window_start_time + static_cast<Time>(generation) * window_length_ms / 4);
    Items items(generation * 1000, 1000);
    items.replay_format_1_add(old);
  }
  std::unique_ptr<Filter> filter = deserialize_filter(serialize_filter(old));
  Items renewed(0, 100);
  renewed.add_to(*filter);
  EXPECT_EQ(renewed.count_positive_answers(), 0);
  Items(10'000, 5000).add_to(*filter);
  filter = deserialize_filter(serialize_filter(*filter));
  EXPECT_EQ(Items(0, 5000).count_contained_in(*filter), 5000);
  EXPECT_LE(Items(1'000'000, 100'000).count_contained_in(*filter), 1000);
  filter->advance(window_start_time + 2 * window_length_ms);
  EXPECT_EQ(renewed.count_contained_in(*filter), 100);
  EXPECT_EQ(Items(4000, 1000).count_contained_in(*filter), 1000);
  EXPECT_LE(Items(100, 900).count_contained_in(*filter), 20);
  filter->advance(window_start_time + window_length_ms * 23 / 10);
  EXPECT_EQ(filter->stats().inserted, 0);
  EXPECT_EQ(FilterInternals::get_layer_count(*filter), 1);
}

/// Calls `add_items(step, filter)` for four windows of 100 steps, and checks the rate at each step.
/// Returns the peak size in the last two windows, divided by the size of a Bloom filter for
/// `items`.
template <typename AddItems>
double run_window_stream(std::uint64_t items, const AddItems& add_items) {
  Filter filter(make_window_settings(items, 0.001));
  Items non_members(1'000'000'000, 100'000);
  std::uint64_t peak = 0;
  for (std::size_t step = 0; step < 400; ++step) {
    filter.advance(window_start_time + step * window_length_ms / 100);
    add_items(step, filter);
    if (step >= 200) peak = std::max(peak, filter.stats().size_bytes);
    EXPECT_LE(filter.stats().current_false_positive_rate, 0.001);
    if (step % 25 == 0) {
      EXPECT_LE(non_members.count_contained_in(filter), 140);
    }
  }
  return static_cast<double>(peak) / static_cast<double>(plan({items, 0.001}).size_bytes());
}

TEST(Window, RateStaysWithinTargetDuringBursts) {
  run_window_stream(2000, [](std::size_t step, Filter& filter) {
    Items burst(step * 100'000, step % 30 == 0 ? 40'000 : 20);
    EXPECT_EQ(burst.add_to(filter).refusal, Refusal::none);
  });
}

TEST(Window, SizeIsWithin150PercentOfBloomFilter) {
  if (is_sanitized) GTEST_SKIP() << "too slow";
  std::mt19937 random(1);
  const std::map<std::string, std::function<void(std::size_t, Filter&)>> streams{
      {"all new",
       [](std::size_t step, Filter& filter) { Items(step * 1000, 1000).add_to(filter); }},
      {"all recurring",
       [](std::size_t step, Filter& filter) { Items(step % 10 * 10'000, 10'000).add_to(filter); }},
      {"recurring among new",
       [&](std::size_t step, Filter& filter) {
         Items(random() % 85'000, 5000).add_to(filter);
         Items(1'000'000 + step * 100, 100).add_to(filter);
       }},
      {"a burst and then a low rate", [](std::size_t step, Filter& filter) {
         Items(step * 100'000, step % 103 == 0 ? 98'000 : 10).add_to(filter);
       }}};
  for (const auto& [name, stream] : streams)
    EXPECT_LE(run_window_stream(100'000, stream), 1.5) << name;
}

}  // namespace
}  // namespace bloomsrv::testing
