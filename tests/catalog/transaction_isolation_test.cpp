#include "catalog/transaction_isolation.hpp"

#include <gtest/gtest.h>

#include <barrier>

#include "engine/memory_store.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

using engine::TransactionIsolation;

engine::Operation make_lookup(std::string_view name) { return {engine::Lookup{name}}; }

TEST(TransactionIsolation, BlocksOnlyFiltersOfRunningTransaction) {
  std::vector<std::string> names;
  // Enough names to mark every stripe.
  names.reserve(50'000);
  std::vector<engine::Mutation> changes{engine::DeleteAll{"team:"}};
  for (int i = 0; i < 50'000; ++i)
    changes.emplace_back(engine::ItemMutation{names.emplace_back("key" + std::to_string(i))});
  TransactionIsolation isolation;
  {
    const TransactionIsolation::Guard transaction(isolation, changes);
    EXPECT_FALSE(isolation.begin_read(make_lookup("key7")));
    EXPECT_FALSE(isolation.begin_read(make_lookup("team:a")));
    EXPECT_FALSE(isolation.begin_read({engine::CountFilters{}}));
    const std::optional sequence = isolation.begin_read(make_lookup("other"));
    ASSERT_TRUE(sequence);
    EXPECT_TRUE(isolation.validate_read(make_lookup("other"), *sequence));
  }
  EXPECT_TRUE(isolation.begin_read(make_lookup("key7")));
}

TEST(TransactionIsolation, InvalidatesReadThatOverlapsTransaction) {
  TransactionIsolation isolation;
  const std::uint64_t sequence = isolation.begin_read(make_lookup("to")).value();
  {
    const std::array<engine::Mutation, 1> changes{engine::Rename{"from", "to"}};
    const TransactionIsolation::Guard transaction(isolation, changes);
  }
  EXPECT_FALSE(isolation.validate_read(make_lookup("to"), sequence));
}

TEST(MemoryStore, AddThatRacesWithCreationUnderAnotherSchemeIsKept) {
  using engine::Status;
  constexpr int round_count = 3000;
  engine::MemoryStore store(1 << 30);
  const Settings settings{.item_count = 100, .false_positive_rate = 1e-9, .seed = 1};
  std::barrier round_start(2);
  const std::jthread creator([&] {
    for (int round = 0; round < round_count; ++round) {
      const std::string name = std::to_string(round);
      round_start.arrive_and_wait();
      EXPECT_EQ(
          run_mutation(store, engine::ItemMutation{name, {{engine::make_random_id(), settings}}},
                       {0, 1}),
          Status::ok);
    }
  });
  for (int round = 0; round < round_count; ++round) {
    const std::string name = std::to_string(round);
    round_start.arrive_and_wait();
    Status status = Status::not_found;
    while (status == Status::not_found)
      status = run_mutation(store, engine::ItemMutation{name}, {1, 1});
    EXPECT_EQ(status, Status::ok);
    EXPECT_TRUE(store.get_catalog().find(name)->filter.contains("item1"));
  }
}

}  // namespace
}  // namespace bloomsrv::testing
