#include <gmock/gmock.h>

#include <future>
#include <random>

#include "support/build.hpp"
#include "support/process.hpp"
#include "support/store_driver.hpp"
#include "util/background.hpp"

namespace bloomsrv::testing {
namespace {

using namespace engine;

void create_numbered_filters(Catalog& catalog, std::size_t count,
                             std::optional<std::chrono::milliseconds> ttl = {}) {
  for (std::size_t i = 0; i < count; ++i) {
    const std::string name = std::to_string(i);
    ASSERT_EQ(catalog.apply(Create{name, make_sequential_id(), {1, 0.01}, ttl}).status, Status::ok);
  }
}

Status add_catalog_item(Catalog& catalog, std::string_view name, std::string_view item) {
  const Hash hash = hash_item(item, 0);
  const HashedItems hashed{{}, {&hash, 1}};
  Answer answer = 0;
  return catalog.apply(ItemMutation{name, {}, {&hashed, 1}}, {&answer, 1}).status;
}

TEST(Catalog, OnlyMemoryLimitsFilterCount) {
  if (is_sanitized) GTEST_SKIP() << "too large";
  Catalog catalog({0, UINT64_MAX});
  create_numbered_filters(catalog, 1'000'001);
  Catalog replayed({0, UINT64_MAX, 0, Rules::format_1});
  create_numbered_filters(replayed, 1'000'000);
  EXPECT_EQ(replayed.apply(make_create_mutation("one more")).status, Status::over_memory_limit);
}

TEST(Catalog, FlushesDoNotAccumulateWhileBackgroundThreadIsBusy) {
  std::promise<void> go_on;
  run_in_background([permission_mask = go_on.get_future().share()] {
    permission_mask.wait();
    return false;
  });
  Catalog catalog({0, UINT64_MAX});
  std::vector<std::weak_ptr<Entry>> flushed;
  for (int i = 0; i < 40; ++i) {
    create_numbered_filters(catalog, 1500);
    flushed.emplace_back(catalog.find("0"));
    EXPECT_EQ(catalog.apply(DeleteAll{}).status, Status::ok);
  }
  const auto freed = [&] { return std::ranges::count_if(flushed, &std::weak_ptr<Entry>::expired); };
  EXPECT_GE(freed(), 30);
  go_on.set_value();
  EXPECT_TRUE(wait_until([&] { return freed() == 40; }));
}

TEST(Catalog, LongNameIsChargedWhileInUse) {
  Catalog catalog({0, 800});
  const std::string long_name(256, 'n');
  EXPECT_EQ(catalog.apply(make_create_mutation(long_name)).status, Status::over_memory_limit);
  EXPECT_EQ(catalog.apply(make_create_mutation("short")).status, Status::ok);
  const std::uint64_t with_short_name = catalog.get_used_bytes();
  catalog.apply(Rename{"short", long_name});
  EXPECT_GT(catalog.get_used_bytes(), with_short_name + 200);
  catalog.apply(Delete{long_name});
  EXPECT_EQ(catalog.get_used_bytes(), 0);
}

TEST(Catalog, MassExpiryTakesEffectBeforeItsMemoryIsFreed) {
  Catalog catalog({0, UINT64_MAX});
  create_numbered_filters(catalog, 5000, std::chrono::milliseconds(10));
  catalog.apply(Tick{10});
  EXPECT_EQ(catalog.get_registry().size(), 3000);
  for (const NamedEntry& filter : catalog.get_registry().list())
    ASSERT_EQ(catalog.find(filter.name), nullptr);
  const std::string unfreed = catalog.get_registry().list().back().name;
  EXPECT_EQ(catalog.apply(make_create_mutation(unfreed)).status, Status::ok);
  for (int i = 0; i < 2; ++i) catalog.apply(Tick{10});
  EXPECT_THAT(describe_catalog(catalog), ::testing::ElementsAre(::testing::Key(unfreed)));
  EXPECT_EQ(catalog.get_next_deadline(), never);
}

void change_at_random(Catalog& catalog, std::mt19937& random, bool may_flush) {
  for (int i = 0; i < 20; ++i) {
    const std::string name = std::to_string(random() % 2500);
    const std::string other = std::to_string(random() % 2500);
    const Mutation changes[] = {make_create_mutation(name),
                                Delete{name},
                                Clear{name},
                                Rename{name, other, true},
                                Expire{name, std::chrono::milliseconds(7)},
                                Tick{catalog.get_time() + 1}};
    catalog.apply(changes[random() % std::size(changes)]);
    add_catalog_item(catalog, other, name);
    if (may_flush && random() % 200 == 0) catalog.apply(DeleteAll{});
  }
}

void restore_items(Catalog& copy, const std::vector<CatalogSnapshot::Item>& items) {
  for (const CatalogSnapshot::Item& item : items) {
    std::string file;
    while (item.writer->write(file)) {
    }
    FilterReader reader;
    reader.feed(file);
    const auto entry = std::make_shared<StoredEntry>(item.entry->id, std::move(reader));
    entry->expires_at = item.expires_at;
    copy.restore_filter(item.name, entry);
  }
}

TEST(Catalog, SnapshotIgnoresConcurrentMutations) {
  for (unsigned seed = 0; seed < 6; ++seed) {
    std::mt19937 random(seed);
    Catalog catalog({0, UINT64_MAX});
    create_numbered_filters(catalog, 2000, std::chrono::milliseconds(5000));
    const CatalogState expected = describe_catalog(catalog);
    const auto cut = catalog.take_snapshot({});
    Catalog copy({0, UINT64_MAX});
    for (std::vector<CatalogSnapshot::Item> items; !(items = cut->take_items()).empty();) {
      change_at_random(catalog, random, seed % 2 == 0);
      restore_items(copy, items);
    }
    cut->close();
    EXPECT_EQ(describe_catalog(copy), expected);
  }
}

TEST(Catalog, OverlappingSnapshotsAreIndependent) {
  struct Reader {
    CatalogState expected;
    std::shared_ptr<CatalogSnapshot> cut;
    Catalog copy{{0, UINT64_MAX}};
  };
  for (unsigned seed = 0; seed < 4; ++seed) {
    std::mt19937 random(seed);
    Catalog catalog({0, UINT64_MAX});
    create_numbered_filters(catalog, 1200, std::chrono::milliseconds(5000));
    Reader readers[2];
    const auto read_some = [&](Reader& reader) {
      const std::vector items = reader.cut->take_items();
      change_at_random(catalog, random, seed >= 2);
      restore_items(reader.copy, items);
      return !items.empty();
    };
    for (unsigned i = 0; i < 2; ++i) {
      readers[i].expected = describe_catalog(catalog);
      readers[i].cut = i == seed % 2 ? catalog.take_snapshot({}) : catalog.take_backup_snapshot({});
      ASSERT_TRUE(read_some(readers[0]));
    }
    for (bool has_more = true; has_more;) {
      has_more = false;
      for (Reader& reader : readers) has_more |= read_some(reader);
    }
    for (const Reader& reader : readers)
      EXPECT_EQ(describe_catalog(reader.copy), reader.expected) << seed;
  }
}

}  // namespace
}  // namespace bloomsrv::testing
