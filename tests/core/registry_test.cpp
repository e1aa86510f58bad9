#include "bloomsrv/registry.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <random>

namespace bloomsrv {
namespace {

std::shared_ptr<Entry> make_registry_entry(std::uint8_t id) {
  return std::make_shared<Entry>(FilterId{id}, Settings{10, 0.01});
}

/// Inserts "b", "c" and "a", with the ids 1, 3 and 4.
void insert_three_entries(Registry& registry) {
  registry.insert("b", make_registry_entry(1));
  registry.insert("c", make_registry_entry(3));
  registry.insert("a", make_registry_entry(4));
}

TEST(Registry, InsertRejectsDuplicateName) {
  Registry registry(3);
  EXPECT_EQ(registry.insert("b", make_registry_entry(1)), Registry::Insertion::done);
  EXPECT_EQ(registry.insert("b", make_registry_entry(2)), Registry::Insertion::name_in_use);
}

TEST(Registry, InsertFailsWhenFull) {
  Registry registry(3);
  insert_three_entries(registry);
  EXPECT_EQ(registry.insert("d", make_registry_entry(5)), Registry::Insertion::full);
}

TEST(Registry, FindsNameById) {
  Registry registry(3);
  insert_three_entries(registry);
  EXPECT_EQ(registry.name_of({3}), "c");
}

TEST(Registry, ListStartsAfterGivenName) {
  Registry registry(3);
  insert_three_entries(registry);
  EXPECT_EQ(registry.list("a", 1).at(0).name, "b");
}

TEST(Registry, RemoveErasesEntryFromEveryIndex) {
  Registry registry(3);
  insert_three_entries(registry);
  EXPECT_EQ(registry.remove("b")->id, FilterId{1});
  EXPECT_EQ(registry.find("b"), nullptr);
  EXPECT_EQ(registry.name_of({1}), std::nullopt);
  EXPECT_EQ(registry.list().size(), 2);
}

TEST(Registry, MatchesStdMapUnderRandomOperations) {
  std::mt19937 random(1);
  Registry registry;
  std::map<std::string, FilterId> model;
  // Long shared prefixes, names that are prefixes of others, and bytes of zero.
  const auto make_random_name = [&] {
    return std::string(random() % 3 * 9, 'p') + std::to_string(random() % 4000) +
           std::string(random() % 3, '\0');
  };
  for (std::uint32_t step = 0; step < 120'000; ++step) {
    const std::string name = make_random_name();
    const bool grows = step / 30'000 % 2 == 0;
    std::shared_ptr<Entry> replaced;
    if (random() % 4 == 0 && model.contains(name)) {
      const std::string to = make_random_name();
      registry.rename(name, to, &replaced);
      const FilterId id = model.extract(name).mapped();
      model[to] = id;
    } else if (grows) {
      FilterId id{static_cast<std::uint8_t>(random() % 3)};
      std::memcpy(&id[6], &step, sizeof step);
      registry.insert(name, std::make_shared<Entry>(id, Settings{1, 0.5}), &replaced);
      model[name] = id;
    } else if (const auto next = model.lower_bound(name); next != model.end()) {
      ASSERT_EQ(registry.name_of(next->second), next->first);
      ASSERT_EQ(registry.remove(next->first)->id, next->second);
      model.erase(next);
    }
    if (step % 5000 != 0) continue;
    ASSERT_EQ(registry.size(), model.size());
    auto expected = model.upper_bound(name);
    for (const NamedEntry& filter : registry.list(name)) {
      ASSERT_EQ(filter.name, expected++->first);
      ASSERT_EQ(registry.find(filter.name), filter.entry);
    }
    ASSERT_EQ(expected, model.end());
    ASSERT_TRUE(std::ranges::is_sorted(registry.list_by_id({}, SIZE_MAX), {},
                                       [](const NamedEntry& filter) { return filter.entry->id; }));
  }
}

}  // namespace
}  // namespace bloomsrv
