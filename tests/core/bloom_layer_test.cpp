#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "bloomsrv/instruction_set.hpp"
#include "core/bloom/layer_stack.hpp"
#include "support/build.hpp"
#include "support/compare_bytes.hpp"
#include "support/items.hpp"

namespace bloomsrv::testing {
namespace {

// The expected result queries each layer separately. The stack screens several layers at once.
TEST(BloomLayer, StackLookupMatchesPerLayerLookups) {
  std::vector<Hash> hashes(max_items_per_lock);
  for (const std::string_view instruction_set : instruction_sets()) {
    use_instruction_set(instruction_set);
    for (const double rate : {0.5, 0.01, 1e-6}) {
      const Settings settings =
          Settings{.item_count = 1, .false_positive_rate = rate, .expansion = 1}.resolved();
      MutationContext context(settings, nullptr);
      bloom::LayerStack stack;
      ASSERT_EQ(stack.append_layer(context, plan(settings)), Refusal::none);
      std::vector<Answer> found(max_items_per_lock);
      hash_items(Items(0, max_items_per_lock).views, 0, hashes);
      stack.add(context, hashes, found.data(), Rules::current);
      ASSERT_GT(stack.layers.size(), 16);

      hash_items(Items(max_items_per_lock / 2, max_items_per_lock).views, 0, hashes);
      bloom::Selection expected(max_items_per_lock);
      for (const bloom::Layer& layer : stack.layers)
        layer.get_view().remove_matches(hashes.data(), expected);
      std::ranges::fill(found, 0);
      bloom::Selection absent(max_items_per_lock);
      stack.find(hashes.data(), absent, found.data(), false);
      EXPECT_TRUE(std::ranges::equal(absent.get_items(), expected.get_items()))
          << instruction_set << " at " << rate;
      EXPECT_GE(absent.get_items().front(), max_items_per_lock / 2);
    }
  }
  use_instruction_set(instruction_sets().front());
}

TEST(BloomLayer, AllInstructionSetsUseIdenticalBits) {
  for (const std::uint32_t hash_count : {1, 2, 3, 5, 7, 10, 12, 23, 50}) {
    std::vector<std::pair<std::string, std::vector<Answer>>> results;
    for (const std::string_view instruction_set : instruction_sets()) {
      use_instruction_set(instruction_set);
      bloom::Layer layer(plan({max_items_per_lock, 0, hash_count}));
      std::vector<Hash> hashes(max_items_per_lock);
      hash_items(Items(0, max_items_per_lock).views, 0, hashes);
      std::vector<Answer> answers(max_items_per_lock);
      layer.insert(hashes.data(), bloom::Selection(max_items_per_lock).get_items(), answers.data());
      hash_items(Items(max_items_per_lock / 2, max_items_per_lock).views, 0, hashes);
      bloom::Selection absent(max_items_per_lock);
      layer.get_view().remove_matches(hashes.data(), absent);
      answers.insert(answers.end(), absent.get_items().begin(), absent.get_items().end());
      const std::span lines = layer.get_lines();
      EXPECT_EQ(bloom::get_active_kernel().count_set_bits(lines),
                layer.get_occupancy().set_bit_count);
      results.emplace_back(
          std::string(reinterpret_cast<const char*>(lines.data()), lines.size_bytes()), answers);
      EXPECT_TRUE(compare_bytes(results.back().first, results.front().first))
          << instruction_set << " with " << hash_count;
      EXPECT_EQ(results.back().second, results.front().second)
          << instruction_set << " with " << hash_count;
    }
  }
  use_instruction_set(instruction_sets().front());
}

// The sizes are just below and above 2^32 bits and 2^32 bytes.
TEST(BloomLayer, BitsSpanEntireArrayAround32BitLimits) {
  if (is_sanitized) GTEST_SKIP() << "too large";
  for (const std::uint64_t items :
       {350'000'000ULL, 450'000'000ULL, 3'300'000'000ULL, 3'700'000'000ULL}) {
    bloom::Layer layer(plan({items, 0.01}));
    std::vector<Hash> hashes(max_items_per_lock);
    hash_items(Items(0, max_items_per_lock).views, 0, hashes);
    std::vector<Answer> added(max_items_per_lock);
    layer.insert(hashes.data(), bloom::Selection(max_items_per_lock).get_items(), added.data());
    EXPECT_EQ(layer.get_occupancy().item_count, max_items_per_lock);
    const std::size_t sixteenth = layer.get_lines().size() / 16;
    EXPECT_GT(bloom::get_active_kernel().count_set_bits(layer.get_lines().first(sixteenth)), 0);
    EXPECT_GT(bloom::get_active_kernel().count_set_bits(layer.get_lines().last(sixteenth)), 0);
  }
}

}  // namespace
}  // namespace bloomsrv::testing
