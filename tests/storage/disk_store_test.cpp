#include <gmock/gmock.h>

#include <utility>

#include "storage/data_files.hpp"
#include "support/build.hpp"
#include "support/process.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

using namespace engine;
using namespace storage;
using ::testing::HasSubstr;
using ::testing::Optional;

class DiskStoreTest : public ::testing::Test {
 protected:
  void open_store(const DiskOptions& options = {1 << 30}) {
    store.reset();
    store = std::make_unique<DiskStore>(disk.mount(), options);
  }
  void SetUp() override { open_store(); }

  void inject_error(std::string_view failing_operation, int error) {
    disk.set_hook([=](std::string_view operation, const std::string&) {
      return operation == failing_operation ? error : 0;
    });
  }

  std::size_t count_contained(const std::string& name, Items items) {
    return items.count_contained_in(store->get_catalog().get_registry().find(name)->filter);
  }

  std::uint64_t get_disk_usage() {
    std::uint64_t size = 0;
    for (const auto& file : disk.get_contents_after_kill()) size += file.second.size();
    return size;
  }

  FakeDisk disk;
  std::unique_ptr<DiskStore> store;
};

TEST_F(DiskStoreTest, FullDiskRejectsWritesUntilSpaceIsAvailable) {
  run_mutation(*store, make_create_mutation("f"));
  run_mutation(*store, ItemMutation{"f"}, {0, 10});
  const CatalogState before = describe_catalog(store->get_catalog());
  inject_error("write", ENOSPC);
  EXPECT_EQ(run_mutation(*store, ItemMutation{"f"}, {10, 10}), Status::disk_full);
  EXPECT_EQ(run_mutation(*store, ItemMutation{"f"}, {0, 10}), Status::ok);
  EXPECT_THAT(store->get_unavailable_reason(), Optional(HasSubstr("No space left")));
  EXPECT_EQ(describe_catalog(store->get_catalog()), before);
  EXPECT_EQ(recover_catalog_state(disk.get_contents_after_kill()), before);
  disk.set_hook({});
  ASSERT_TRUE(wait_until([&] { return !store->get_unavailable_reason(); }));
  EXPECT_EQ(run_mutation(*store, ItemMutation{"f"}, {10, 10}), Status::ok);
  EXPECT_EQ(recover_catalog_state(disk.get_contents_after_power_loss()),
            describe_catalog(store->get_catalog()));
}

TEST_F(DiskStoreTest, FailedSyncRejectsWritesUntilRestart) {
  run_mutation(*store, make_create_mutation("f"));
  run_mutation(*store, ItemMutation{"f"}, {0, 10});
  const CatalogState before = describe_catalog(store->get_catalog());
  // ENOSPC from a sync is not reported as a full disk, since freeing space will not help.
  for (const int error : {EIO, ENOSPC}) {
    disk.set_hook([pending_error = error](std::string_view operation, const std::string&) mutable {
      return operation == "sync" ? std::exchange(pending_error, 0) : 0;
    });
    EXPECT_EQ(run_mutation(*store, Clear{"f"}), Status::unavailable);
    EXPECT_EQ(run_mutation(*store, ItemMutation{"f"}, {10, 10}), Status::unavailable);
    EXPECT_THAT(store->get_unavailable_reason(), Optional(HasSubstr("until a restart")));
    EXPECT_EQ(count_contained("f", {0, 10}), 10);
    open_store();
    EXPECT_EQ(describe_catalog(store->get_catalog()), before);
  }
}

TEST_F(DiskStoreTest, FailedRollbackRejectsEvenRedundantWrites) {
  run_mutation(*store, make_create_mutation("f"));
  run_mutation(*store, ItemMutation{"f"}, {0, 1});
  // As when the file system has been remounted read-only.
  disk.set_hook([](std::string_view operation, const std::string&) {
    return operation == "sync" ? EIO : operation == "truncate" ? EROFS : 0;
  });
  EXPECT_EQ(run_mutation(*store, Clear{"f"}), Status::commit_unknown);
  EXPECT_EQ(run_mutation(*store, ItemMutation{"f"}, {0, 1}), Status::unavailable);
  EXPECT_EQ(run_mutation(*store, make_create_mutation("f")), Status::unavailable);
  disk.set_hook({});
  open_store();
  EXPECT_EQ(count_contained("f", {0, 1}), 0) << "the clear should have stayed in the journal";
}

TEST_F(DiskStoreTest, RestartRewritesFramesWhoseSyncFailed) {
  const DiskOptions every_second{1 << 30, SyncPolicy::second};
  open_store(every_second);
  inject_error("sync", EIO);
  run_mutation(*store, make_create_mutation("f"));
  ASSERT_TRUE(wait_until([&] { return store->get_unavailable_reason().has_value(); }));
  disk.set_hook({});
  open_store();
  ASSERT_EQ(run_mutation(*store, ItemMutation{"f"}, {0, 10}), Status::ok);
  EXPECT_EQ(recover_catalog_state(disk.get_contents_after_power_loss()),
            describe_catalog(store->get_catalog()));
}

TEST_F(DiskStoreTest, PeriodicSyncMakesWritesDurable) {
  open_store({1 << 30, SyncPolicy::second});
  run_mutation(*store, make_create_mutation("f"));
  ASSERT_TRUE(wait_until(
      [&] { return !recover_catalog_state(disk.get_contents_after_power_loss()).empty(); }));
}

TEST_F(DiskStoreTest, FailedPeriodicSyncRejectsLaterWrites) {
  open_store({1 << 30, SyncPolicy::second});
  run_mutation(*store, make_create_mutation("f"));
  inject_error("sync", EIO);
  run_mutation(*store, ItemMutation{"f"}, {0, 10});
  ASSERT_TRUE(wait_until([&] { return store->get_unavailable_reason().has_value(); }));
  EXPECT_EQ(run_mutation(*store, Clear{"f"}), Status::unavailable);
}

TEST_F(DiskStoreTest, FailureAtAnySnapshotStepPreservesState) {
  run_mutation(*store, make_create_mutation("f"));
  int failure_count = 0;
  for (int failing_step = 0; failing_step < 30; ++failing_step) {
    ASSERT_EQ(run_mutation(*store, ItemMutation{"f"}, {10UL * failing_step, 10}), Status::ok);
    disk.set_hook([remaining_count = failing_step](auto, const auto&) mutable {
      return remaining_count-- == 0 ? ENOSPC : 0;
    });
    failure_count += save_snapshot(*store) != Status::ok;
    disk.set_hook({});
    const CatalogState expected = describe_catalog(store->get_catalog());
    ASSERT_EQ(recover_catalog_state(disk.get_contents_after_power_loss()), expected)
        << failing_step;
    ASSERT_EQ(recover_catalog_state(disk.get_contents_after_kill()), expected) << failing_step;
    if (store->get_unavailable_reason()) open_store();
  }
  EXPECT_GT(failure_count, 12);
  EXPECT_LT(failure_count, 30);
}

TEST_F(DiskStoreTest, RestartSyncsUnsyncedSeal) {
  run_mutation(*store, make_create_mutation("f"));
  const std::string first = journal_files.format_name(1);
  std::string synced;
  FileContents killed;
  disk.set_hook([&](std::string_view operation, const std::string& name) {
    if (operation == "sync" && name == first) {
      synced = disk.get_contents_after_power_loss()[first];
      killed = disk.get_contents_after_kill();
    }
    return 0;
  });
  save_snapshot(*store);
  disk.set_hook({});
  FakeDisk restarted(std::exchange(killed, {}));
  const std::string sealed = restarted.get_contents_after_kill()[first];
  const auto file = restarted.mount()->open(first);
  file->write(0, synced);
  file->sync();
  file->write(0, sealed);
  DiskStore reopened(restarted.mount(), {1 << 30});
  run_mutation(reopened, ItemMutation{"f"}, {0, 5});
  EXPECT_EQ(recover_catalog_state(restarted.get_contents_after_power_loss()),
            describe_catalog(reopened.get_catalog()));
}

TEST_F(DiskStoreTest, RedundantAddCausesNoDiskWrites) {
  run_mutation(*store, make_create_mutation("large", 4'000'000));
  run_mutation(*store, ItemMutation{"large"}, {0, 20'000});
  run_mutation(*store, make_create_mutation("small"));
  save_snapshot(*store);
  open_store();
  const std::uint64_t before = disk.get_bytes_written();
  run_mutation(*store, ItemMutation{"large"}, {0, 20'000});
  run_mutation(*store, ItemMutation{"small"}, {0, 5});
  save_snapshot(*store);
  EXPECT_LT(disk.get_bytes_written() - before, 300'000) << "the add alone would take 320,000";
}

TEST_F(DiskStoreTest, SnapshotReclaimsSpaceOfDeletedFilter) {
  run_mutation(*store, make_create_mutation("large", 4'000'000));
  run_mutation(*store, ItemMutation{"large"}, {0, 20'000});
  run_mutation(*store, make_create_mutation("small"));
  run_mutation(*store, ItemMutation{"small"}, {0, 5});
  save_snapshot(*store);
  open_store();
  run_mutation(*store, Delete{"large"});
  save_snapshot(*store);
  EXPECT_LT(get_disk_usage(), 2000);
}

TEST_F(DiskStoreTest, DiskUsageStaysWithinThreeTimesFilterSize) {
  constexpr std::uint64_t min_journal_bytes = 50'000;
  // This policy writes no zero fill, which at this scale would be most of the directory.
  open_store({1 << 30, SyncPolicy::second, min_journal_bytes});
  for (int i = 0; i < 20; ++i)
    run_mutation(*store, make_create_mutation(std::to_string(i), 20'000));
  std::atomic<std::uint64_t> peak = 0;
  disk.set_hook([&](std::string_view operation, const std::string&) {
    if (operation == "remove") peak = std::max(peak.load(), get_disk_usage());
    return 0;
  });
  for (std::size_t i = 0; i < (is_sanitized ? 200 : 2000); ++i) {
    const std::string name = std::to_string(i * i % 20);
    if (i % 7 == 0) run_mutation(*store, Clear{name});
    run_mutation(*store, ItemMutation{name}, {i * 500, 500});
  }
  EXPECT_GT(peak, 0);
  EXPECT_LT(peak, 3 * store->get_catalog().get_used_bytes() + 3 * min_journal_bytes);
  store.reset();
}

TEST_F(DiskStoreTest, ReplayUsesJournaledMemoryLimit) {
  open_store({5000});
  run_mutation(*store, make_create_mutation("f"));
  EXPECT_EQ(run_mutation(*store, ItemMutation{"f"}, {0, 9000}), Status::over_memory_limit);
  EXPECT_EQ(run_mutation(*store, make_create_mutation("g", 90'000)), Status::over_memory_limit);
  for (const std::uint64_t limit : {1, 1 << 30}) {
    FakeDisk copy(disk.get_contents_after_power_loss());
    const DiskStore reopened(copy.mount(), {limit});
    EXPECT_EQ(describe_catalog(reopened.get_catalog()), describe_catalog(store->get_catalog()));
    EXPECT_EQ(reopened.get_catalog().get_default_scheme().seed,
              store->get_catalog().get_default_scheme().seed);
  }
}

TEST_F(DiskStoreTest, MostlyUnusedSharedFilesAreCompacted) {
  for (int i = 0; i < 100; ++i) {
    run_mutation(*store, make_create_mutation(std::to_string(i), 1000));
    run_mutation(*store, ItemMutation{std::to_string(i)}, {0, 500});
  }
  save_snapshot(*store);
  const std::uint64_t with_all = get_disk_usage();
  for (int i = 10; i < 100; ++i) run_mutation(*store, Delete{std::to_string(i)});
  save_snapshot(*store);
  EXPECT_LT(get_disk_usage(), with_all / 5);
  EXPECT_EQ(recover_catalog_state(disk.get_contents_after_power_loss()),
            describe_catalog(store->get_catalog()));
}

TEST_F(DiskStoreTest, AddUsesSeedOfPrecedingSuccessfulCreate) {
  const Items items(0, 50);
  run_operations(*store, [&](Pipeline& pipeline, const Reply& reply) {
    // The first create is too large.
    pipeline.queue(Create{"f", make_random_id(), {max_item_count, 0.01, 0, 2, 6}}, reply);
    pipeline.queue(Create{"f", make_random_id(), {100, 0.01, 0, 2, 7}}, reply);
    pipeline.get_items().get_all() = items.views;
    pipeline.queue(ItemMutation{"f"}, reply);
  });
  EXPECT_EQ(count_contained("f", {0, 50}), 50);
  EXPECT_EQ(recover_catalog_state(disk.get_contents_after_power_loss()),
            describe_catalog(store->get_catalog()));
}

TEST_F(DiskStoreTest, RecordHashedWithStaleSeedIsRetriedAtomically) {
  run_mutation(*store, make_create_mutation("other"));
  const Items items(0, 50);
  Job job;
  job.batch.items.get_all() = items.views;
  job.batch.operations.resize(2);
  job.batch.operations[0].request = Clear{"other"};
  job.batch.operations[1].request = ItemMutation{"f"};
  job.batch.operations[1].item_count = items.views.size();
  std::atomic<int> completion_count = 0;
  job.on_done = [&] { ++completion_count; };
  ASSERT_FALSE(store->run_slice(job));
  run_mutation(*store, Create{"f", make_random_id(), {100, 0.01, 0, 2, 7}});
  run_mutation(*store, ItemMutation{"other"}, {0, 5});
  store->enqueue(job);
  wait_until_or_throw([&] { return completion_count == 1; });
  EXPECT_EQ(job.executor.get_completed_count(), 0);
  EXPECT_EQ(count_contained("other", {0, 5}), 5);
  EXPECT_EQ(recover_catalog_state(disk.get_contents_after_power_loss()),
            describe_catalog(store->get_catalog()));
  ASSERT_FALSE(store->run_slice(job));
  store->enqueue(job);
  wait_until_or_throw([&] { return completion_count == 2; });
  EXPECT_EQ(count_contained("f", {0, 50}), 50);
  store.reset();
}

TEST_F(DiskStoreTest, MergesMakeASnapshotDue) {
  open_store({1 << 30, SyncPolicy::always, 4 << 20});
  for (const char* name : {"a", "b"}) run_mutation(*store, make_create_mutation(name, 2'000'000));
  run_mutation(*store, ItemMutation{"b"}, {0, 1000});
  for (int i = 0; i < 10; ++i) ASSERT_EQ(run_mutation(*store, Merge{"a", "b"}), Status::ok);
  EXPECT_TRUE(wait_until([&] { return store->get_journal_state().snapshots != 0; }));
}

TEST_F(DiskStoreTest, ReplayedMergesMakeASnapshotDue) {
  for (const char* name : {"a", "b"}) run_mutation(*store, make_create_mutation(name, 2'000'000));
  run_mutation(*store, ItemMutation{"b"}, {0, 1000});
  for (int i = 0; i < 10; ++i) ASSERT_EQ(run_mutation(*store, Merge{"a", "b"}), Status::ok);
  FakeDisk copy(disk.get_contents_after_kill());
  const DiskStore reopened(copy.mount(), {1 << 30, SyncPolicy::always, 4 << 20});
  EXPECT_TRUE(wait_until([&] { return reopened.get_journal_state().snapshots != 0; }));
}

TEST_F(DiskStoreTest, ShutdownAfterMergesWritesASnapshot) {
  for (const char* name : {"a", "b"}) run_mutation(*store, make_create_mutation(name, 2'000'000));
  run_mutation(*store, ItemMutation{"b"}, {0, 1000});
  for (int i = 0; i < 10; ++i) ASSERT_EQ(run_mutation(*store, Merge{"a", "b"}), Status::ok);
  store.reset();
  EXPECT_FALSE(filter_files.list_numbers(*disk.mount()).empty());
}

TEST_F(DiskStoreTest, CreatesWithDistinctSettingsMakeASnapshotDue) {
  // The records stay below `min_snapshot_journal_bytes`. Sizing a filter for such a rate takes tens
  // of microseconds.
  open_store({1 << 30, SyncPolicy::always, 1 << 20});
  for (int i = 0; i < 3000 && store->get_journal_state().snapshots == 0; ++i) {
    const Settings settings{100, 1e-15 * (1 + i * 1e-4)};
    ASSERT_EQ(run_mutation(*store, Create{std::to_string(i), make_random_id(), settings}),
              Status::ok);
  }
  EXPECT_TRUE(wait_until([&] { return store->get_journal_state().snapshots != 0; }));
}

TEST_F(DiskStoreTest, LargeMergeWithConcurrentWritesMatchesReplay) {
  for (const char* name : {"a", "b"}) run_mutation(*store, make_create_mutation(name, 5'000'000));
  run_mutation(*store, ItemMutation{"b"}, {0, 1000});
  std::jthread writer([&] {
    for (std::size_t i = 1; i <= 100; ++i)
      run_mutation(*store, ItemMutation{i % 2 == 0 ? "a" : "b"}, {1000 * i, 10});
  });
  for (int i = 0; i < 5; ++i) EXPECT_EQ(run_mutation(*store, Merge{"a", "b"}), Status::ok);
  writer.join();
  EXPECT_EQ(count_contained("a", {0, 1000}), 1000);
  EXPECT_EQ(recover_catalog_state(disk.get_contents_after_power_loss()),
            describe_catalog(store->get_catalog()));
}

}  // namespace
}  // namespace bloomsrv::testing
