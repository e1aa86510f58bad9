#include <gtest/gtest.h>

#include <charconv>
#include <cmath>
#include <random>

#include "bloomsrv/filter.hpp"
#include "support/build.hpp"

namespace bloomsrv {
namespace {

using testing::is_sanitized;

enum class KeyPattern { sequential, random };

/// Calls `visit` with the keys numbered from `first`, a batch at a time.
template <typename Visit>
void for_each_key_batch(KeyPattern pattern, std::uint64_t first, std::uint64_t count, Visit visit) {
  const std::size_t batch_size = std::min<std::uint64_t>(count, 4096);
  std::vector<std::array<char, 24>> bytes(batch_size);
  std::vector<std::string_view> keys;
  std::vector<Answer> answers(batch_size);
  std::mt19937_64 random(first);
  for (std::uint64_t offset = 0; offset < count; offset += batch_size) {
    keys.resize(std::min<std::uint64_t>(batch_size, count - offset));
    for (std::size_t i = 0; i < keys.size(); ++i) {
      char* const start = bytes[i].data();
      const std::uint64_t number = pattern == KeyPattern::random ? random() : first + offset + i;
      keys[i] = {
          start,
          std::to_chars(start, start + 24, number, pattern == KeyPattern::random ? 16 : 10).ptr};
    }
    visit(keys, std::span(answers).first(keys.size()));
  }
}

std::uint64_t count_found_keys(const Filter& filter, KeyPattern pattern, std::uint64_t first,
                               std::uint64_t count) {
  std::uint64_t found = 0;
  for_each_key_batch(pattern, first, count, [&](const auto& keys, std::span<Answer> answers) {
    filter.contains(keys, answers);
    found += std::count(answers.begin(), answers.end(), 1);
  });
  return found;
}

/// Adds `items` keys to `filter`, expects no false negatives, and returns the number of false
/// positives among `non_member_count` other keys.
std::uint64_t count_false_positives(Filter& filter, KeyPattern pattern, std::uint64_t items,
                                    std::uint64_t non_member_count) {
  for_each_key_batch(pattern, 0, items, [&](const auto& keys, std::span<Answer> answers) {
    ASSERT_EQ(filter.add(keys, answers).accepted, keys.size());
  });
  EXPECT_EQ(count_found_keys(filter, pattern, 0, items), items);
  EXPECT_LE(filter.stats().current_false_positive_rate, filter.settings().target_rate());
  return count_found_keys(filter, pattern, 1'000'000'000'000, non_member_count);
}

/// Returns the expected number of false positives at `rate`, plus four standard deviations.
double compute_max_hits(double rate, std::uint64_t non_member_count) {
  const double mean = rate * static_cast<double>(non_member_count);
  return mean + 4 * std::sqrt(mean) + 1;
}

class Accuracy : public ::testing::TestWithParam<std::tuple<double, KeyPattern>> {
 protected:
  static void expect_rate_within_target(std::uint64_t capacity, std::uint32_t expansion,
                                        std::uint64_t items) {
    // The sanitizers detect memory errors and races, which the small cases cover.
    if (is_sanitized && items > 100'000) return;
    const auto [rate, pattern] = GetParam();
    const auto non_member_count = static_cast<std::uint64_t>(
        is_sanitized ? 1e4 : std::clamp(1000 / rate, 2e5, expansion == 0 ? 3e7 : 1e7));
    Filter filter({capacity, rate, 0, expansion, capacity + 7});
    EXPECT_LE(count_false_positives(filter, pattern, items, non_member_count),
              compute_max_hits(rate, non_member_count))
        << "capacity " << capacity;
  }
};

TEST_P(Accuracy, RateIsWithinTargetAtCapacity) {
  for (const std::uint64_t capacity : {1, 7, 100, 3000, 100'000, 10'000'000}) {
    expect_rate_within_target(capacity, 0, capacity);
  }
}

TEST_P(Accuracy, RateIsWithinTargetAtThousandTimesCapacity) {
  for (const std::uint64_t capacity : {1, 7, 100, 10'000})
    expect_rate_within_target(capacity, 2, 1000 * capacity);
}

// A few minutes in all. Run with --gtest_also_run_disabled_tests.
TEST_P(Accuracy, DISABLED_RateIsWithinTargetAtHundredMillionItems) {
  expect_rate_within_target(100'000'000, 0, 100'000'000);
  expect_rate_within_target(100'000, 2, 100'000'000);
}

INSTANTIATE_TEST_SUITE_P(Rates, Accuracy,
                         ::testing::Combine(::testing::Values(0.5, 0.1, 0.01, 1e-3, 1e-4, 1e-6),
                                            ::testing::Values(KeyPattern::sequential,
                                                              KeyPattern::random)));

TEST(AccuracyOfModel, ReportedRateMatchesMeasuredRate) {
  if (is_sanitized) GTEST_SKIP() << "arithmetic only";
  for (const std::uint64_t items : {50'000, 15'000'000}) {
    Filter filter({items, 0.001});
    const auto hits =
        static_cast<double>(count_false_positives(filter, KeyPattern::random, items, 20'000'000));
    EXPECT_NEAR(hits / 2e7 / filter.stats().current_false_positive_rate, 1, 0.04);
  }
}

TEST(AccuracyOfSmallFilters, MeanRateIsWithinTarget) {
  const std::uint64_t non_member_count = is_sanitized ? 1000 : 100'000;
  std::uint64_t hits = 0;
  for (std::uint64_t seed = 0; seed < 500; ++seed) {
    Filter filter({20, 1e-6, 0, 0, seed});
    hits += count_false_positives(filter, KeyPattern::sequential, 20, non_member_count);
  }
  EXPECT_LE(hits, compute_max_hits(1e-6, 500 * non_member_count));
}

TEST(AccuracyOfSmallFilters, RateIsWithinTargetWhenFull) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const double rate = seed % 2 == 0 ? 0.5 : 0.02;
    Filter filter({30 + seed * 7, rate, 0, 0, seed});
    for_each_key_batch(KeyPattern::sequential, 0, 4000,
                       [&](const auto& keys, std::span<Answer> answers) {
                         const AddResult result = filter.add(keys, answers);
                         EXPECT_EQ(result.refusal, Refusal::full);
                         EXPECT_GE(result.accepted, filter.settings().item_count);
                       });
    EXPECT_LE(count_found_keys(filter, KeyPattern::sequential, 5000, 20'000),
              compute_max_hits(rate, 20'000));
  }
}

TEST(AccuracyOfGrowth, RateIsWithinTargetAtExpansionOne) {
  Filter filter({10, 0.01, 0, 1});
  EXPECT_LE(
      count_false_positives(filter, KeyPattern::sequential, is_sanitized ? 2000 : 30'000, 20'000),
      compute_max_hits(0.01, 20'000));
}

}  // namespace
}  // namespace bloomsrv
