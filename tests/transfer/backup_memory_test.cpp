// The memory that a backup is charged for while the catalog changes.

#include <gtest/gtest.h>

#include "operations/identity.hpp"
#include "transfer/exports.hpp"

namespace bloomsrv::testing {
namespace {

/// A backup of the filters "a" and "b" that has not been read. The filter "excluded" is not in it.
class BackupMemory : public ::testing::Test {
 protected:
  BackupMemory() {
    for (const char* name : {"a", "b", "excluded"}) create_filter(name);
    filter_bytes = catalog.find("a")->filter.reserved_bytes();
    backup = exports.begin_backup(
        catalog, {.selects_filter = [](std::string_view name) { return name != "excluded"; }});
  }

  void create_filter(std::string_view name) {
    apply_change(engine::Create{name, engine::make_sequential_id(), {500'000, 0.001}});
  }
  void apply_change(const engine::Mutation& change) { EXPECT_TRUE(catalog.apply(change).is_ok()); }

  /// The backup's charge, in whole filters.
  [[nodiscard]] std::uint64_t count_held_filters() const {
    return backup->get_retained_bytes(catalog) / filter_bytes;
  }

  /// Reads the backup until its charge changes.
  void read_until_release() {
    const std::uint64_t initial_count = count_held_filters();
    for (std::string bytes; count_held_filters() == initial_count && backup->write(bytes);) {
    }
  }

  engine::Catalog catalog{{.max_memory = 1 << 30}};
  engine::Exports exports;
  std::uint64_t filter_bytes = 0;
  std::shared_ptr<engine::Export> backup;
};

TEST_F(BackupMemory, LaterFiltersDoNotCancelTheBackup) {
  for (int round = 0; round < 10; ++round) {
    create_filter("later");
    apply_change(engine::Clear{"later"});
    apply_change(engine::Delete{"later"});
  }
  exports.enforce_memory_limit(filter_bytes / 2, catalog);
  std::string bytes;
  EXPECT_NO_THROW(backup->write(bytes));
}

TEST_F(BackupMemory, ExcludedFilterIsNotCharged) {
  apply_change(engine::Delete{"excluded"});
  EXPECT_EQ(count_held_filters(), 0);
}

TEST_F(BackupMemory, RepeatedClearIsChargedOnce) {
  for (int round = 0; round < 3; ++round) apply_change(engine::Clear{"a"});
  EXPECT_EQ(count_held_filters(), 1);
}

TEST_F(BackupMemory, DeletedFilterCancelsTheBackupIfMemoryIsShort) {
  apply_change(engine::Delete{"a"});
  exports.enforce_memory_limit(filter_bytes / 2, catalog);
  std::string bytes;
  EXPECT_THROW(backup->write(bytes), engine::Export::Cancelled);
}

TEST_F(BackupMemory, DeletedFilterIsChargedUntilItIsSent) {
  apply_change(engine::Delete{"a"});
  ASSERT_EQ(count_held_filters(), 1);
  read_until_release();
  EXPECT_EQ(count_held_filters(), 0);
  std::string bytes;
  EXPECT_TRUE(backup->write(bytes));
}

TEST_F(BackupMemory, FlushIsChargedForAllFiltersUntilTheBackupHasCapturedItsOwn) {
  apply_change(engine::DeleteAll{});
  EXPECT_EQ(count_held_filters(), 3);
  read_until_release();
  EXPECT_LE(count_held_filters(), 2);
}

}  // namespace
}  // namespace bloomsrv::testing
