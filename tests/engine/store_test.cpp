#include <gmock/gmock.h>

#include "engine/memory_store.hpp"
#include "pipeline/importer.hpp"
#include "support/build.hpp"
#include "support/process.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

using namespace engine;

TEST(Stores, RunningImportSharesMemoryLimitWithCreate) {
  Filter filter({1'000'000, 0.01});
  Items(0, 100'000).add_to(filter);
  const std::string file = serialize_filter(filter);
  FakeDisk disk;
  storage::DiskStore on_disk(disk.mount(), {2'000'000});
  MemoryStore in_memory(2'000'000);
  for (Store* store : std::initializer_list<Store*>{&on_disk, &in_memory}) {
    {
      Importer importer(*store, "imported");
      ASSERT_TRUE(importer.feed(std::string_view(file).substr(0, 1000)));
      EXPECT_EQ(run_mutation(*store, make_create_mutation("created", 1'000'000)),
                Status::over_memory_limit);
    }
    EXPECT_EQ(run_mutation(*store, make_create_mutation("created", 1'000'000)), Status::ok);
    EXPECT_EQ(Importer(*store, "imported").feed(file).error().status, Status::over_memory_limit);
  }
  EXPECT_EQ(recover_catalog_state(disk.get_contents_after_kill()),
            describe_catalog(on_disk.get_catalog()));
}

// A writer that finds a deadline not yet due must not be the one that then acts on it.
TEST(Stores, ExpiryNeverDeletesRecreatedFilter) {
  std::atomic<Time> now = 0;
  MemoryStore store(1 << 30, 0, {[&] { return MachineTime{0, ++now}; }});
  const auto churn = [&] {
    const Items item(0, 1);
    for (int i = 0; i < (is_sanitized ? 2000 : 20'000); ++i) {
      run_mutation(store, ItemMutation{"f", FilterSpec{make_random_id(), {10, 0.01}}}, item);
    }
  };
  const std::jthread first(churn);
  const std::jthread second(churn);
  for (int i = 0; i < 2000; ++i) {
    const FilterId id = make_random_id();
    run_mutation(store, Delete{"f"});
    if (run_mutation(store, Create{"f", id, {10, 0.01}, std::chrono::milliseconds(1 + i % 8)}) !=
        Status::ok)
      continue;
    wait_until_or_throw([&] {
      run_mutation(store, ItemMutation{"f", FilterSpec{make_random_id(), {10, 0.01}}});
      const EntryPointer found = store.get_catalog().find("f");
      return found && found->id != id;
    });
    // This one has no expiry, and nothing else deletes it.
    const EntryPointer successor = store.get_catalog().find("f");
    run_mutation(store, ItemMutation{"other"});
    ASSERT_EQ(store.get_catalog().find("f"), successor);
  }
}

TEST(Slices, FilterRenamedBetweenChunksKeepsUniqueId) {
  MemoryStore store(1 << 30, 0);
  const Items items(0, 600'000);
  Pipeline pipeline(store, [] {});
  pipeline.get_items().get_all() = items.views;
  pipeline.queue(ItemMutation{"k", FilterSpec{make_sequential_id(), {1'000'000, 0.01}}},
                 [](const OperationResult&, std::string&) {});
  std::string out;
  ASSERT_EQ(pipeline.run(out), Pipeline::Progress::yield);
  ASSERT_EQ(run_mutation(store, Rename{"k", "old"}), Status::ok);
  while (pipeline.run(out) != Pipeline::Progress::finished) {
  }
  EXPECT_NE(store.get_catalog().find("k")->id, store.get_catalog().find("old")->id);
}

}  // namespace
}  // namespace bloomsrv::testing
