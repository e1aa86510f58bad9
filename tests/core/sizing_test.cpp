#include "bloomsrv/sizing.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "bloomsrv/filter.hpp"

namespace bloomsrv {
namespace {

/// Returns the planned size divided by the size of an ideal Bloom filter.
double compute_size_ratio(double items, double rate) {
  const Shape shape = plan({static_cast<std::uint64_t>(items), rate, 0, 0});
  return 8 * static_cast<double>(shape.size_bytes()) /
         (-items * std::log(rate) / std::pow(std::log(2), 2));
}

TEST(Sizing, SizeIsWithinTwoPercentOfIdealAtCommonRates) {
  for (int step = 0; step < 280; ++step) {
    const double items = 1e6 * std::pow(1.05, step);
    EXPECT_LE(compute_size_ratio(items, 0.01), 1.02) << items;
    EXPECT_LE(compute_size_ratio(items, 0.001), 1.02) << items;
  }
}

TEST(Sizing, SizeIsWithinFivePercentOfIdealAtLowRates) {
  for (int step = 3; step <= 90; ++step) {
    const double rate = std::pow(10, -0.1 * step);
    for (const double items : {1e6, 5e6, 2e7, 1e10}) {
      EXPECT_LE(compute_size_ratio(items, rate), 1.05) << items << " at " << rate;
    }
  }
}

TEST(Sizing, SizeForBillionItemsIsWithinLimit) {
  EXPECT_LE(plan({1'000'000'000, 0.001, 0, 0}).size_bytes(), 1.71 * (1 << 30));
  EXPECT_LE(plan({1'000'000'000, 0.001, 0, 2}).size_bytes(), 1.77 * (1 << 30));
}

TEST(Sizing, BanksPartitionShapeExactly) {
  for (std::uint32_t hash_count = 1; hash_count <= max_hash_count; ++hash_count) {
    for (const std::uint64_t items : {std::uint64_t{1}, std::uint64_t{777}, max_item_count}) {
      const Shape shape = plan({items, 0, hash_count});
      Slice sum{};
      for (std::uint32_t i = 0; i < shape.slice_count(); ++i) {
        const Slice bank = shape.slice(i);
        EXPECT_EQ(bank.first_line, sum.lines);
        EXPECT_GE(bank.lines, 1);
        EXPECT_LE(bank.bits, 6);
        sum = {0, sum.lines + bank.lines, sum.bits + bank.bits};
      }
      EXPECT_EQ(sum, (Slice{0, shape.lines_per_page, hash_count}));
    }
  }
}

// A replayed journal grows its layers again, so these values are part of the stored format.
TEST(Sizing, ShapesMatchStoredFormat) {
  std::uint64_t digest = 0;
  for (const double rate : {0.7, 0.01, 0.001, 1e-7, 1e-15}) {
    for (std::uint64_t items = 1; items < max_item_count; items *= 7) {
      for (const std::uint32_t layer : {0, 1, 4095}) {
        const Shape shape = plan_layer({items, rate}, layer, items);
        digest = 31 * digest + shape.lines() + shape.hash_count + shape.bit_limit;
      }
    }
  }
  EXPECT_EQ(digest, 13872648614471914403U);
  EXPECT_EQ(Filter({100, 0.01}).reserved_bytes(), 704);
}

TEST(Sizing, RejectsSettingsOutOfRange) {
  for (const Settings& settings : {Settings{0, 0.1},
                                   {max_item_count + 1, 0.1},
                                   {1, 0},
                                   {1, 1},
                                   {1, 2},
                                   {1, -1},
                                   {1, 1e-16},
                                   {1, std::nan("")},
                                   {1, 0, 51},
                                   {1, 0.1, 0, 32769}}) {
    EXPECT_THROW(plan(settings), std::invalid_argument);
  }
}

}  // namespace
}  // namespace bloomsrv
