// Makes each allocation of an operation fail in turn. This is a program of its own, since it
// replaces operator new.

#include <gtest/gtest.h>

#include <cstdlib>

#include "catalog/catalog.hpp"
#include "operations/identity.hpp"
#include "support/claims.hpp"

namespace {

// The allocations of this thread that succeed before all others fail. Negative for no limit.
thread_local int remaining_allocation_count = -1;

}  // namespace

[[gnu::noinline]] void* operator new(std::size_t size) {
  void* const memory = remaining_allocation_count != 0 ? std::malloc(size) : nullptr;
  if (memory == nullptr) throw std::bad_alloc();
  if (remaining_allocation_count > 0) --remaining_allocation_count;
  return memory;
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { operator delete(memory); }

namespace bloomsrv::testing {
namespace {

/// Runs `operation` with ever more allocations allowed until it succeeds, and calls
/// `check_unchanged` after each failure. Returns the number of failures.
template <typename Operation, typename Check>
int fail_each_allocation(Operation operation, Check check_unchanged) {
  for (int allowed_count = 0;; ++allowed_count) {
    remaining_allocation_count = allowed_count;
    try {
      operation();
      remaining_allocation_count = -1;
      return allowed_count;
    } catch (const std::bad_alloc&) {
      remaining_allocation_count = -1;
      check_unchanged();
    }
  }
}

std::shared_ptr<Entry> make_entry() {
  return std::make_shared<Entry>(engine::make_random_id(), Settings{10, 0.01});
}

/// Expects the three indexes to hold the same `filter_count` filters.
void expect_consistent(const Registry& registry, std::size_t filter_count) {
  const std::vector by_id = registry.list_by_id({}, SIZE_MAX);
  ASSERT_EQ(by_id.size(), filter_count);
  ASSERT_EQ(registry.count(""), filter_count);
  ASSERT_EQ(registry.size(), filter_count);
  for (const NamedEntry& filter : by_id) ASSERT_EQ(registry.find(filter.name), filter.entry);
}

TEST(AllocationFailure, RegistryIsUnchangedByFailedCall) {
  Registry registry;
  int failure_count = 0;
  for (std::size_t i = 0; i < 500; ++i) {
    const std::string name = "filter " + std::to_string(i);
    const std::string new_name = "renamed " + name;
    const std::array entries{make_entry(), make_entry()};
    std::shared_ptr<Entry> replaced;
    failure_count += fail_each_allocation([&] { registry.insert(name, entries[0]); },
                                          [&] { expect_consistent(registry, i); });
    const auto expect_entry = [&](const std::shared_ptr<Entry>& expected) {
      expect_consistent(registry, i + 1);
      EXPECT_EQ(registry.find(name), expected);
    };
    failure_count += fail_each_allocation([&] { registry.insert(name, entries[1], &replaced); },
                                          [&] { expect_entry(entries[0]); });
    failure_count += fail_each_allocation([&] { registry.rename(name, new_name); },
                                          [&] { expect_entry(entries[1]); });
  }
  expect_consistent(registry, 500);
  EXPECT_GT(failure_count, 1500);
  EXPECT_EQ(fail_each_allocation(
                [&] {
                  while (registry.remove_first()) {
                  }
                },
                [] {}),
            0);
  expect_consistent(registry, 0);
}

TEST(AllocationFailure, ClaimsStayConsistent) {
  engine::Catalog catalog({0, 1 << 20});
  catalog.apply(engine::Create{"f", engine::make_random_id(), {1000, 1e-9}});
  const std::uint64_t filter_bytes = catalog.get_used_bytes();
  std::vector<Hash> hashes(200);
  for (std::size_t i = 0; i < hashes.size(); ++i) hashes[i] = hash_item(std::to_string(i), 0);
  std::vector<Answer> answers(hashes.size());
  const auto expect_charge = [&] {
    const engine::ClaimStats stats = catalog.get_claims().get_stats();
    EXPECT_EQ(catalog.get_used_bytes(),
              filter_bytes + stats.open_count * (1024 + 512) + stats.item_count * 32);
  };
  for (auto [mutation, item_count] : {std::pair{make_claim_mutation("f", "a"), 100U},
                                      {make_claim_mutation("f", "a"), 200U},
                                      {engine::ItemMutation{"f"}, 190U}}) {
    const engine::HashedItems items{catalog.get_default_scheme(), {hashes.data(), item_count}};
    mutation.items = {&items, 1};
    catalog.take_snapshot({});
    EXPECT_GT(fail_each_allocation([&] { catalog.apply(mutation, {answers.data(), item_count}); },
                                   expect_charge),
              0);
  }
  EXPECT_EQ(catalog.apply(engine::ReleaseClaim{"f", "a"}).processed_item_count, 10);
  EXPECT_EQ(catalog.get_used_bytes(), filter_bytes);
}

TEST(AllocationFailure, FlushIsAtomic) {
  engine::Catalog catalog({0, 1 << 20});
  for (const char* name : {"a", "b", "c"})
    catalog.apply(
        engine::Create{name, engine::make_random_id(), {10, 0.01}, std::chrono::seconds(1)});
  const std::uint64_t used_bytes = catalog.get_used_bytes();
  const int failure_count = fail_each_allocation([&] { catalog.apply(engine::DeleteAll{}); },
                                                 [&] {
                                                   expect_consistent(catalog.get_registry(), 3);
                                                   EXPECT_EQ(catalog.get_used_bytes(), used_bytes);
                                                   EXPECT_EQ(catalog.count_deadlines(), 3);
                                                 });
  EXPECT_GT(failure_count, 0);
  EXPECT_EQ(catalog.get_registry().size(), 0);
  EXPECT_EQ(catalog.get_used_bytes(), 0);
}

}  // namespace
}  // namespace bloomsrv::testing
