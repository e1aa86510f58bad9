#include "support/claims.hpp"

#include <gtest/gtest.h>
#include <malloc.h>

#include "catalog/catalog.hpp"
#include "support/build.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

using namespace engine;

class CatalogClaims : public ::testing::Test {
 protected:
  CatalogClaims() {
    catalog.apply(Create{"f", make_random_id(), {200'000, 1e-9}});
    filter_bytes = catalog.get_used_bytes();
  }

  /// Applies `mutation` with the hashes of the integers [first, first + count) as its items.
  Status apply_items(ItemMutation mutation, std::size_t first, std::size_t count,
                     Catalog::Mode mode = Catalog::Mode::apply) {
    std::vector<Hash> hashes;
    hashes.reserve(count);
    for (std::size_t i = first; i < first + count; ++i)
      hashes.push_back(hash_item({reinterpret_cast<const char*>(&i), sizeof i}, 0));
    const HashedItems items{catalog.get_default_scheme(), hashes};
    mutation.items = {&items, 1};
    answers.assign(count, 0);
    return catalog.apply(mutation, answers, mode).status;
  }

  Status claim_items(const std::string& id, std::size_t first, std::size_t count) {
    return apply_items(make_claim_mutation("f", id), first, count);
  }

  [[nodiscard]] std::size_t count_answers(Answer answer) const {
    return std::ranges::count(answers, answer);
  }
  [[nodiscard]] ClaimStats get_stats() const { return catalog.get_claims().get_stats(); }

  Catalog catalog{{0, 1 << 30}};
  std::uint64_t filter_bytes = 0;
  std::vector<Answer> answers;
};

TEST_F(CatalogClaims, MemoryLimitRefusesWholeClaim) {
  catalog.apply(SetMemoryLimit{filter_bytes + 1024 + 512 + 10 * 32});
  EXPECT_EQ(claim_items("a", 0, 11), Status::over_memory_limit);
  EXPECT_EQ(catalog.get_used_bytes(), filter_bytes);
  EXPECT_EQ(claim_items("a", 0, 10), Status::ok);
  EXPECT_EQ(catalog.get_used_bytes(), catalog.get_max_memory());
  EXPECT_EQ(claim_items("a", 0, 11), Status::over_memory_limit);
  // A renewal and a busy answer take no memory.
  catalog.apply(SetMemoryLimit{1});
  EXPECT_EQ(claim_items("a", 0, 10), Status::ok);
  EXPECT_EQ(claim_items("b", 0, 10), Status::ok);
  EXPECT_EQ(apply_items({"f"}, 0, 10), Status::ok);
  EXPECT_EQ(catalog.get_used_bytes(), filter_bytes);
}

TEST_F(CatalogClaims, ItemLimitOfAnIdCountsOnlyOpenItems) {
  ASSERT_EQ(claim_items("a", 0, 100'000), Status::ok);
  EXPECT_EQ(claim_items("a", 100'000, 1), Status::claim_too_large);
  ASSERT_EQ(apply_items({"f"}, 0, 40'000), Status::ok);
  ASSERT_EQ(claim_items("a", 100'000, 40'000), Status::ok);
  ASSERT_EQ(claim_items("b", 0, 140'000), Status::ok);
  EXPECT_EQ(count_answers(seen_answer), 40'000);
  EXPECT_EQ(count_answers(busy_answer), 100'000);
}

TEST_F(CatalogClaims, FilterRefusesMoreThan500000Claims) {
  if (is_sanitized) GTEST_SKIP() << "too slow with a sanitizer";
  for (std::size_t i = 0; i < 500'000; ++i)
    ASSERT_EQ(claim_items(std::to_string(i), i, 1), Status::ok);
  EXPECT_EQ(claim_items("last", 500'000, 1), Status::too_many_claims);
  catalog.apply(ReleaseClaim{"f", "0"});
  EXPECT_EQ(claim_items("last", 500'000, 1), Status::ok);
}

TEST_F(CatalogClaims, AllocatedMemoryIsNearTheCharge) {
  if (is_sanitized) GTEST_SKIP() << "a sanitizer replaces malloc";
  const auto get_allocated_bytes = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  for (const std::size_t items_per_claim : {1000, 1}) {
    const std::size_t initial_bytes = get_allocated_bytes();
    for (std::size_t i = 0; i < 200; ++i)
      ASSERT_EQ(claim_items(std::to_string(i), i * items_per_claim, items_per_claim), Status::ok);
    EXPECT_LT(get_allocated_bytes(),
              initial_bytes + catalog.get_claims().get_charged_bytes() * 9 / 8);
    catalog.apply(Clear{"f"});
  }
}

TEST_F(CatalogClaims, EndedLeaseHoldsNothingBeforeATickExpiresIt) {
  for (std::size_t i = 0; i < 6; ++i)
    ASSERT_EQ(claim_items(std::to_string(i), i * 50'000, 50'000), Status::ok);
  catalog.apply(Tick{59'999});
  EXPECT_EQ(get_stats().open_count, 6);
  catalog.apply(Tick{60'000});
  ASSERT_EQ(get_stats().open_count, 4);
  EXPECT_EQ(catalog.apply(ReleaseClaim{"f", "4"}).processed_item_count, 0);
  ASSERT_EQ(claim_items("new", 250'000, 2), Status::ok);
  EXPECT_EQ(count_answers(claimed_answer), 2);
  catalog.apply(Tick{60'000});
  EXPECT_EQ(get_stats().expired_count, 6);
  EXPECT_EQ(get_stats().item_count, 2);
}

TEST_F(CatalogClaims, HolderKeepsItemThatFilterGainsWithoutAnAdd) {
  ASSERT_EQ(claim_items("a", 0, 1), Status::ok);
  catalog.apply(Create{"source", make_random_id(), {200'000, 1e-9}});
  ASSERT_EQ(apply_items({"source"}, 0, 1), Status::ok);
  ASSERT_EQ(catalog.apply(Merge{"f", "source"}).status, Status::ok);
  claim_items("a", 0, 1);
  EXPECT_EQ(answers[0], claimed_answer);
  EXPECT_EQ(apply_items({"f"}, 0, 1, Catalog::Mode::dry_run), Status::has_effect);
  apply_items({"f"}, 0, 1);
  EXPECT_EQ(get_stats().completed_count, 1);
  EXPECT_EQ(apply_items({"f"}, 0, 1, Catalog::Mode::dry_run), Status::ok);
}

TEST_F(CatalogClaims, RefusedAddLeavesItemClaimed) {
  catalog.apply(Create{
      "fixed", make_random_id(), {.item_count = 10, .false_positive_rate = 1e-9, .expansion = 0}});
  ASSERT_EQ(apply_items(make_claim_mutation("fixed", "a"), 0, 100), Status::ok);
  ASSERT_EQ(apply_items({"fixed"}, 0, 100), Status::full);
  EXPECT_EQ(get_stats().item_count, count_answers(rejected_answer));
}

TEST_F(CatalogClaims, SnapshotIsUnaffectedByLaterWrites) {
  ASSERT_EQ(claim_items("a", 0, 10), Status::ok);
  ASSERT_EQ(claim_items("b", 10, 10), Status::ok);
  const std::shared_ptr snapshot = catalog.take_snapshot({});
  ASSERT_EQ(apply_items({"f"}, 0, 3), Status::ok);
  ASSERT_EQ(claim_items("b", 20, 5), Status::ok);
  catalog.apply(DeleteAll{});
  ASSERT_EQ(snapshot->claims.size(), 2);
  for (const CapturedClaim& claim : snapshot->claims)
    EXPECT_EQ(claim.items->is_open, std::vector(10, true)) << claim.id;
}

TEST_F(CatalogClaims, RestoreRejectsInconsistentClaims) {
  const FilterId id = catalog.find("f")->id;
  catalog.restore_claim(id, "a", 5, std::array{Hash{1, 1}});
  EXPECT_THROW(catalog.restore_claim(id, "b", 5, std::array{Hash{1, 1}}), FormatError);
  EXPECT_THROW(catalog.restore_claim(id, "a", 5, std::array{Hash{2, 2}}), FormatError);
  EXPECT_THROW(catalog.restore_claim(id, "c", 5, {}), FormatError);
  EXPECT_THROW(catalog.restore_claim({}, "d", 5, std::array{Hash{3, 3}}), FormatError);
}

}  // namespace
}  // namespace bloomsrv::testing
