// A flush or a restore of many filters is applied in increments, and is still atomic.

#include <gtest/gtest.h>

#include "engine/memory_store.hpp"
#include "storage/journal/mutation_codec.hpp"
#include "support/process.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

using namespace engine;

constexpr std::size_t bulk_filter_count = 5000;
constexpr std::uint64_t bulk_max_memory = 64 << 20;

/// Returns a restore of the filters "team:0" to "team:4999", which each hold `item`.
Import make_restore(Import::IfPresent if_present, std::string_view item = "item0",
                    Time ttl_ms = never) {
  Filter filter({10, 1e-6});
  filter.add(item);
  const std::string file = serialize_filter(filter);
  StagedFilterBuilder::MemoryGate unlimited;
  const FilterId first_id = make_random_id();
  StagedFilterBuilder builder(first_id, unlimited);
  for (std::size_t i = 0; i < bulk_filter_count; ++i) {
    builder.begin_filter("team:" + std::to_string(i), ttl_ms);
    builder.write_data(file);
    builder.end_filter();
  }
  return {first_id, if_present, builder.finish()};
}

class BulkCatalog : public ::testing::Test {
 protected:
  Status apply(const Mutation& mutation, Catalog::Mode mode = Catalog::Mode::apply) {
    catalog.complete_conflicting_bulk(mutation);
    return catalog.apply(mutation, {}, mode).status;
  }

  Status apply_incrementally(const Mutation& mutation) {
    return apply(mutation, Catalog::Mode::apply_incrementally);
  }

  Catalog catalog{{0, bulk_max_memory}};
};

TEST_F(BulkCatalog, UnrelatedMutationRunsBetweenIncrements) {
  ASSERT_EQ(apply_incrementally(make_restore(Import::IfPresent::reject)), Status::in_progress);
  apply(ResumeBulk{100});
  EXPECT_EQ(apply(make_create_mutation("other")), Status::ok);
  EXPECT_EQ(catalog.get_registry().size(), 101);
}

TEST_F(BulkCatalog, FilterCreatedDuringFlushSurvives) {
  ASSERT_EQ(apply(make_restore(Import::IfPresent::reject)), Status::ok);
  ASSERT_EQ(apply_incrementally(DeleteAll{"team:"}), Status::in_progress);
  apply(ResumeBulk{100});
  EXPECT_EQ(apply(make_create_mutation("team:999")), Status::ok);
  apply(ResumeBulk{UINT32_MAX});
  EXPECT_EQ(catalog.get_registry().size(), 1);
}

TEST_F(BulkCatalog, RestoreWithNameInUseInstallsNothing) {
  apply(make_create_mutation("team:4999"));
  EXPECT_EQ(apply_incrementally(make_restore(Import::IfPresent::reject)), Status::name_in_use);
  EXPECT_EQ(catalog.get_registry().size(), 1);
}

TEST_F(BulkCatalog, MemoryOfUninstalledFiltersStaysReserved) {
  const Import restore = make_restore(Import::IfPresent::reject);
  const std::uint64_t restore_bytes = restore.staged_filters->get_memory_cost();
  apply(SetMemoryLimit{restore_bytes + 100});
  ASSERT_EQ(apply_incrementally(restore), Status::in_progress);
  EXPECT_EQ(apply(make_create_mutation("other")), Status::over_memory_limit);
  apply(ResumeBulk{UINT32_MAX});
  EXPECT_EQ(catalog.get_used_bytes(), restore_bytes);
}

TEST_F(BulkCatalog, FlushOfFormatTwoReplaysAtOnce) {
  apply(make_restore(Import::IfPresent::reject));
  std::string record;
  storage::write_record(DeleteAll{"team:"}, record);
  storage::replay_records(record, catalog, {});
  EXPECT_EQ(catalog.get_used_bytes(), 0);
}

TEST_F(BulkCatalog, MergeAdoptsExpiryUnlessFilterIsPersistent) {
  ASSERT_EQ(apply(make_restore(Import::IfPresent::reject)), Status::ok);
  ASSERT_EQ(apply(Expire{"team:1", NoExpiry{}}), Status::ok);
  Import merge = make_restore(Import::IfPresent::merge, "item1", 5000);
  merge.adopts_expiry = true;
  ASSERT_EQ(apply_incrementally(merge), Status::in_progress);
  ASSERT_EQ(apply(ResumeBulk{ResumeBulk::unlimited}), Status::ok);
  EXPECT_EQ(catalog.find("team:0")->expires_at, 5000);
  EXPECT_EQ(catalog.find("team:1")->expires_at, never);
}

TEST(BulkStore, ReplyFollowsLastIncrementInMemory) {
  MemoryStore store(bulk_max_memory);
  ASSERT_EQ(run_mutation(store, make_restore(Import::IfPresent::reject)), Status::ok);
  ASSERT_EQ(run_mutation(store, make_restore(Import::IfPresent::merge, "item1")), Status::ok);
  const Filter& last = store.get_catalog().find("team:4999")->filter;
  EXPECT_TRUE(last.contains("item0") && last.contains("item1"));
  ASSERT_EQ(run_mutation(store, DeleteAll{"team:"}), Status::ok);
  EXPECT_EQ(store.get_catalog().get_used_bytes(), 0);
}

TEST(BulkStore, CrashBetweenIncrementsIsAtomic) {
  FakeDisk disk;
  std::vector<FileContents> crash_images;
  {
    storage::DiskStore store(disk.mount(), {bulk_max_memory});
    disk.set_hook([&](std::string_view operation, const std::string& name) {
      if (operation == "sync" && name.starts_with("journal"))
        crash_images.push_back(disk.get_contents_after_kill());
      return 0;
    });
    EXPECT_EQ(run_mutation(store, make_restore(Import::IfPresent::reject)), Status::ok);
    EXPECT_EQ(run_mutation(store, DeleteAll{"team:"}), Status::ok);
    disk.set_hook({});
  }
  int partial_count = 0;
  for (const FileContents& image : crash_images) {
    Catalog replayed;
    recover_catalog(replayed, image);
    partial_count += replayed.has_bulk_mutation() ? 1 : 0;
    FakeDisk restarted_disk(image);
    const storage::DiskStore restarted(restarted_disk.mount(), {bulk_max_memory});
    EXPECT_EQ(restarted.size() % bulk_filter_count, 0);
  }
  EXPECT_GE(partial_count, 6);
}

TEST(BulkStore, ConcurrentWritesReplayToSameState) {
  FakeDisk disk;
  storage::DiskStore store(disk.mount(), {bulk_max_memory});
  {
    const std::jthread writer([&](const std::stop_token& stop) {
      const Settings settings{10, 0.01};
      for (std::size_t i = 0; !stop.stop_requested(); ++i) {
        const std::string name = (i % 16 == 0 ? "team:" : "other:") + std::to_string(i % 64);
        EXPECT_EQ(run_mutation(store, ItemMutation{name, {{make_random_id(), settings}}}, {i, 1}),
                  Status::ok);
      }
    });
    const std::jthread saver([&] { EXPECT_EQ(save_snapshot(store), Status::ok); });
    EXPECT_EQ(run_mutation(store, make_restore(Import::IfPresent::replace)), Status::ok);
    EXPECT_EQ(run_mutation(store, DeleteAll{"team:"}), Status::ok);
  }
  EXPECT_EQ(recover_catalog_state(disk.get_contents_after_kill()),
            describe_catalog(store.get_catalog()));
}

}  // namespace
}  // namespace bloomsrv::testing
