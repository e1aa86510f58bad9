// How claims interact with each kind of filter, and with the other mutations.

#include "support/claims.hpp"

#include <gtest/gtest.h>

#include "engine/memory_store.hpp"
#include "support/filter_fixtures.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

using namespace engine;

TEST(ClaimLifecycle, OnlyCountingAndFrozenFiltersRefuseClaims) {
  MemoryStore store(1 << 30, 1);
  const Items items(1'000'000, 20);
  for (const FilterFixture& fixture : make_filter_fixtures({.fixed_capacity = 10'000})) {
    SCOPED_TRACE(fixture.name);
    ASSERT_EQ(run_mutation(store, make_file_import("f", fixture.file)), Status::ok);
    const Status expected = fixture.is_frozen()         ? Status::frozen
                            : fixture.settings.counting ? Status::cannot_claim
                                                        : Status::ok;
    ASSERT_EQ(run_mutation(store, make_claim_mutation("f", "a"), items), expected);
    EXPECT_EQ(store.get_catalog().find("f")->has_claims, expected == Status::ok);
    run_mutation(store, ItemMutation{"f"}, items);
    EXPECT_FALSE(store.get_catalog().find("f")->has_claims);
  }
}

TEST(ClaimLifecycle, ClaimsEndOnlyWithTheirFiltersItems) {
  const std::string file = serialize_filter(Filter({10, 0.01}));
  const Settings cuckoo{.item_count = 100, .false_positive_rate = 1e-4, .kind = Kind::cuckoo};
  const std::vector<std::tuple<std::string_view, Mutation, bool>> cases{
      {"clear", Clear{"f"}, false},
      {"delete", Delete{"f"}, false},
      {"flush", DeleteAll{}, false},
      {"flush of a prefix", DeleteAll{"f"}, false},
      {"expiry", Expire{"f", std::chrono::milliseconds(10)}, false},
      {"import", make_file_import("f", file), false},
      {"rename onto it", Rename{"other", "f", true}, false},
      {"rename", Rename{"f", "other", true}, true},
      {"remove", ItemMutation{.name = "f", .action = ItemMutation::Action::remove}, true},
      {"add to another filter", ItemMutation{"other"}, true}};
  for (const auto& [description, mutation, keeps_claims] : cases) {
    SCOPED_TRACE(description);
    TestClock clock;
    MemoryStore store(1 << 30, 1, clock.make_engine_clock());
    for (const char* name : {"f", "other"})
      ASSERT_EQ(run_mutation(store, Create{name, make_random_id(), cuckoo}), Status::ok);
    ASSERT_EQ(run_mutation(store, make_claim_mutation("f", "a"), {0, 5}), Status::ok);
    const std::size_t item_count = std::holds_alternative<ItemMutation>(mutation) ? 5 : 0;
    ASSERT_EQ(run_mutation(store, mutation, {0, item_count}), Status::ok);
    clock.advance(10);
    run_mutation(store, CheckNameFree{"f"});

    const Catalog& catalog = store.get_catalog();
    EXPECT_EQ(catalog.get_claims().get_stats().item_count, keeps_claims ? 5 : 0);
    EXPECT_EQ(catalog.get_next_tick_time() != never, keeps_claims);
    for (const char* name : {"f", "other"}) run_mutation(store, Delete{name});
    EXPECT_EQ(catalog.get_used_bytes(), 0);
  }
}

}  // namespace
}  // namespace bloomsrv::testing
