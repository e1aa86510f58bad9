#include <gmock/gmock.h>

#include "storage/data_files.hpp"
#include "support/process.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

using namespace engine;
using namespace storage;

constexpr std::uint64_t volume_bytes = 16 << 20;

/// Three filters of 1.2 MB, with a snapshot of them and later adds to each.
class FullDisk : public ::testing::Test {
 protected:
  void SetUp() override {
    disk.set_capacity(volume_bytes);
    open_store();
    for (const char* name : {"a", "b", "c"})
      run_mutation(*store, make_create_mutation(name, 1'000'000));
    add_to_each(0);
    ASSERT_EQ(save_snapshot(*store), Status::ok);
    add_to_each(10'000);
    ASSERT_TRUE(wait_until([&] { return disk.get_used_bytes() > 8'000'000; }))
        << "the reserve should have grown";
  }

  void open_store() {
    store.reset();
    store = std::make_unique<DiskStore>(disk.mount(), DiskOptions{1 << 30});
  }

  void add_to_each(std::size_t first) {
    for (const char* name : {"a", "b", "c"})
      ASSERT_EQ(run_mutation(*store, ItemMutation{name}, {first, 10'000}), Status::ok);
  }

  /// Simulates another program that fills the disk in the middle of a write. If the disk filled
  /// gradually, the store would reclaim space first.
  void fill_disk() {
    constexpr std::uint64_t partial_write_bytes = 100'000;
    disk.set_hook([this, used = disk.get_used_bytes(), is_full = false](
                      std::string_view operation, const std::string&) mutable {
      if (is_full || operation != "write" || disk.get_used_bytes() < used + partial_write_bytes)
        return 0;
      disk.set_capacity(used);
      is_full = true;
      return ENOSPC;
    });
    EXPECT_EQ(run_mutation(*store, ItemMutation{"a"}, {100'000, 40'000}), Status::disk_full);
    EXPECT_THAT(store->get_unavailable_reason(),
                ::testing::Optional(::testing::HasSubstr("No space left")));
  }

  void expect_writes_to_resume() {
    ASSERT_TRUE(wait_until([&] { return !store->get_unavailable_reason(); }));
    EXPECT_EQ(run_mutation(*store, make_create_mutation("later")), Status::ok);
    EXPECT_EQ(recover_catalog_state(disk.get_contents_after_power_loss()),
              describe_catalog(store->get_catalog()));
  }

  /// Simulates a file system on which no snapshot of a filter fits.
  void fail_filter_file_writes() {
    disk.set_hook([](std::string_view operation, const std::string& name) {
      return operation == "write" && name.starts_with(filter_files.prefix) ? ENOSPC : 0;
    });
  }

  /// Leaves exactly `size` bytes in the reserve of a stopped store, and no free space.
  void restart_with_reserve_size(std::uint64_t size) {
    fail_filter_file_writes();
    store.reset();
    disk.set_hook({});
    disk.mount()->open("reserve")->truncate(size);
    disk.set_capacity(disk.get_used_bytes());
    open_store();
  }

  std::size_t count_segments() { return journal_files.list_numbers(*disk.mount()).size(); }

  FakeDisk disk;
  std::unique_ptr<DiskStore> store;
};

TEST_F(FullDisk, DeleteReclaimsSpace) {
  fill_disk();
  EXPECT_EQ(run_mutation(*store, Delete{"b"}), Status::ok);
  expect_writes_to_resume();
}

TEST_F(FullDisk, ClearReclaimsSpace) {
  fill_disk();
  EXPECT_EQ(run_mutation(*store, Clear{"b"}), Status::ok);
  expect_writes_to_resume();
}

TEST_F(FullDisk, FlushReclaimsSpace) {
  fill_disk();
  EXPECT_EQ(run_mutation(*store, DeleteAll{}), Status::ok);
  expect_writes_to_resume();
  EXPECT_LT(disk.get_used_bytes(), 1'500'000);
}

TEST_F(FullDisk, SaveReclaimsSpace) {
  fill_disk();
  EXPECT_EQ(save_snapshot(*store), Status::ok);
  expect_writes_to_resume();
}

TEST_F(FullDisk, StartWithoutFreeSpaceIsUnreadyUntilDelete) {
  save_snapshot(*store);
  store.reset();
  disk.set_capacity(disk.get_used_bytes());
  open_store();
  EXPECT_NE(store->get_unavailable_reason(), std::nullopt);
  EXPECT_EQ(run_mutation(*store, Delete{"b"}), Status::ok);
  expect_writes_to_resume();
}

TEST_F(FullDisk, FailedSnapshotsShareOneSegment) {
  fail_filter_file_writes();
  for (std::size_t attempt = 0; attempt < 10; ++attempt) {
    ASSERT_NE(save_snapshot(*store), Status::ok);
    ASSERT_EQ(run_mutation(*store, ItemMutation{"a"}, {50'000 + attempt, 1}), Status::ok);
  }
  EXPECT_EQ(count_segments(), 2);
}

TEST_F(FullDisk, SealedSegmentHasNoPreallocatedZeros) {
  ASSERT_EQ(run_mutation(*store, ItemMutation{"a"}, {50'000, 1}), Status::ok);
  fail_filter_file_writes();
  ASSERT_NE(save_snapshot(*store), Status::ok);
  const std::string segment = disk.get_contents_after_kill().at(journal_files.format_name(2));
  EXPECT_LT(segment.size() - segment.find_last_not_of('\0'), 2 * File::block_size);
}

TEST_F(FullDisk, RetriedSnapshotReplaysOnlyLaterFrames) {
  fail_filter_file_writes();
  ASSERT_NE(save_snapshot(*store), Status::ok);
  disk.set_hook({});
  // A second replay of this rename would replace "d" with the new "a".
  ASSERT_EQ(run_mutation(*store, Rename{"a", "d", true}), Status::ok);
  ASSERT_EQ(run_mutation(*store, make_create_mutation("a")), Status::ok);
  ASSERT_EQ(save_snapshot(*store), Status::ok);
  EXPECT_EQ(count_segments(), 1);
  ASSERT_EQ(run_mutation(*store, ItemMutation{"a"}, {0, 10}), Status::ok);
  EXPECT_EQ(recover_catalog_state(disk.get_contents_after_power_loss()),
            describe_catalog(store->get_catalog()));
}

TEST_F(FullDisk, SegmentTruncatedBeforeSnapshotOffsetIsRejected) {
  fail_filter_file_writes();
  ASSERT_NE(save_snapshot(*store), Status::ok);
  disk.set_hook({});
  ASSERT_EQ(run_mutation(*store, Delete{"a"}), Status::ok);
  ASSERT_EQ(save_snapshot(*store), Status::ok);
  FileContents contents = disk.get_contents_after_kill();
  contents.at(journal_files.format_name(3)).resize(segment_header_size);
  EXPECT_THAT([&] { recover_catalog_state(contents); },
              ::testing::ThrowsMessage<std::runtime_error>(::testing::HasSubstr("offset")));
}

TEST_F(FullDisk, FlushReclaimsSpaceWithNoFreeBlock) {
  restart_with_reserve_size(256 << 10);
  // Once the flush is in the journal, another program takes the rest of the space freed for it.
  disk.set_hook([this, is_done = false](std::string_view operation, const std::string&) mutable {
    if (!is_done && operation == "sync" &&
        recover_catalog_state(disk.get_contents_after_kill()).empty()) {
      disk.set_capacity(disk.get_used_bytes());
      is_done = true;
    }
    return 0;
  });
  ASSERT_EQ(run_mutation(*store, DeleteAll{}), Status::ok);
  expect_writes_to_resume();
  EXPECT_LT(disk.get_used_bytes(), 1'500'000);
}

TEST_F(FullDisk, EarlySnapshotsKeepJournalFromFillingDisk) {
  // Twice the volume of journal, where 128 MiB would be needed to start a snapshot.
  const Items items(0, 20'000);
  for (std::uint64_t written = 0; written < 2 * volume_bytes;
       written += items.views.size() * sizeof(Hash)) {
    ASSERT_EQ(run_mutation(*store, Clear{"a"}), Status::ok);
    ASSERT_EQ(run_mutation(*store, ItemMutation{"a"}, items), Status::ok)
        << "after " << written << " bytes";
  }
}

}  // namespace
}  // namespace bloomsrv::testing
