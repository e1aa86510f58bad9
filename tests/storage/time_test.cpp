// Expiry follows elapsed time, regardless of steps of the wall clock.

#include <gtest/gtest.h>

#include <filesystem>

#include "core/format/bytes.hpp"
#include "pipeline/importer.hpp"
#include "support/process.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

using namespace engine;
using namespace storage;

constexpr Time minute = 60'000;
constexpr Time hour = 60 * minute;
constexpr Time year = hour * 24 * 365;

class ElapsedTime : public ::testing::Test {
 protected:
  /// Restarts as after a kill, so that no shutdown tick or snapshot is written.
  void restart() {
    auto next = std::make_unique<FakeDisk>(disk->get_contents_after_kill());
    store.reset();
    disk = std::move(next);
    store =
        std::make_unique<DiskStore>(disk->mount(), DiskOptions{1 << 30}, clock.make_engine_clock());
  }

  void reboot() {
    ++clock.boot;
    clock.uptime = 1000;
  }

  void add_to_one_hour_window() {
    run_mutation(*store,
                 Create{"w",
                        make_random_id(),
                        {.item_count = 10, .false_positive_rate = 1e-9, .window_seconds = 3600}});
    ASSERT_EQ(run_mutation(*store, ItemMutation{"w"}, {0, 1}), Status::ok);
  }

  bool contains_item(std::string_view name = "w") {
    bool found = false;
    run_operations(*store, [&](Pipeline& pipeline, const Reply& reply) {
      pipeline.get_items().get_all() = {"item0"};
      pipeline.queue(Lookup{name},
                     [&found, reply](const OperationResult& result, std::string& out) {
                       found = result.answers[0] == 1;
                       reply(result, out);
                     });
    });
    return found;
  }

  /// Expects the item to be present until it is one hour old, and absent at 1.3 hours.
  void expect_expiry_on_time(Time age = 0, std::string_view name = "w") {
    clock.advance(hour - age);
    EXPECT_TRUE(contains_item(name));
    clock.advance(hour * 3 / 10);
    EXPECT_FALSE(contains_item(name));
  }

  /// Reboots with a wall clock that is `error` ahead, and that no time service has set.
  void reboot_unsynchronized(Time downtime, Time error = 0) {
    clock.is_synchronized = false;
    clock.wall += downtime + error;
    reboot();
    restart();
  }

  void add_filter(std::string_view name, const Expire& expire) {
    ASSERT_EQ(run_mutation(*store, make_create_mutation(name)), Status::ok);
    ASSERT_EQ(run_mutation(*store, ItemMutation{name}, {0, 1}), Status::ok);
    ASSERT_EQ(run_mutation(*store, expire), Status::ok);
  }

  void add_filter_until(std::string_view name, Time date) {
    add_filter(name, {name, ExpiryDate{std::chrono::milliseconds(date)}});
  }

  /// Journals a mutation, and with it any clock update that is due.
  void poll_clock() { ASSERT_EQ(run_mutation(*store, DeleteAll{"unused prefix"}), Status::ok); }

  void advance_clock(Time duration) {
    clock.advance(duration);
    poll_clock();
  }

  TestClock clock;
  std::unique_ptr<FakeDisk> disk = std::make_unique<FakeDisk>();
  std::unique_ptr<DiskStore> store;
};

TEST_F(ElapsedTime, WallClockIsIgnoredWithinOneBoot) {
  for (const Time error : {-2 * hour, year}) {
    clock.wall += error;
    restart();
    add_to_one_hour_window();
    clock.wall -= error;
    clock.advance(10 * minute);
    restart();
    expect_expiry_on_time(10 * minute);
  }
}

TEST_F(ElapsedTime, WallClockMeasuresDowntimeAcrossReboot) {
  restart();
  add_to_one_hour_window();
  clock.advance(40 * minute);
  reboot();
  restart();
  expect_expiry_on_time(40 * minute);
}

TEST_F(ElapsedTime, ExpiryContinuesAfterRebootWithEarlierClock) {
  clock.wall += year;
  restart();
  add_to_one_hour_window();
  clock.wall -= year;
  reboot();
  restart();
  expect_expiry_on_time();
}

TEST_F(ElapsedTime, ClockStepIsJournaledWithoutClientWrite) {
  clock.wall -= 2 * hour;
  restart();
  add_to_one_hour_window();
  const std::uint64_t before = store->get_journal_state().bytes;
  clock.wall += 2 * hour;
  ASSERT_TRUE(wait_until([&] { return store->get_journal_state().bytes != before; }));
  reboot();
  restart();
  expect_expiry_on_time();
}

TEST_F(ElapsedTime, RebootWithWallClockAheadDestroysNothing) {
  restart();
  add_to_one_hour_window();
  add_filter("f", {"f", std::chrono::hours(1)});
  reboot_unsynchronized(0, 2 * hour);
  advance_clock(minute / 2);
  EXPECT_TRUE(contains_item("w") && contains_item("f"));
  clock.wall -= 2 * hour;
  poll_clock();
  advance_clock(minute);
  restart();
  advance_clock(58 * minute);
  EXPECT_TRUE(contains_item("w") && contains_item("f"));
  advance_clock(20 * minute);
  EXPECT_FALSE(contains_item("w") || contains_item("f"));
}

TEST_F(ElapsedTime, DowntimeCountsAfterOneSteadyMinute) {
  restart();
  add_to_one_hour_window();
  add_filter("f", {"f", std::chrono::hours(1)});
  reboot_unsynchronized(2 * hour);
  advance_clock(minute - 1);
  EXPECT_TRUE(contains_item("w") && contains_item("f"));
  advance_clock(1);
  EXPECT_FALSE(contains_item("w") || contains_item("f"));
}

TEST_F(ElapsedTime, DowntimeCountsOnceWallClockIsSynchronized) {
  restart();
  add_to_one_hour_window();
  reboot_unsynchronized(40 * minute, -year);
  clock.wall += year;
  clock.is_synchronized = true;
  poll_clock();
  expect_expiry_on_time(40 * minute);
}

TEST_F(ElapsedTime, DowntimeAgesOnlyWhatPrecededIt) {
  const auto count_items = [&](std::size_t first) {
    Items items(first, 1);
    store->get_catalog().find("w")->filter.contains(items.views, items.answers,
                                                    store->get_elapsed_time());
    return items.count_positive_answers();
  };
  for (const bool takes_snapshot : {false, true}) {
    restart();
    ASSERT_EQ(run_mutation(*store, DeleteAll{}), Status::ok);
    add_to_one_hour_window();
    add_filter("old", {"old", std::chrono::hours(1)});
    add_filter("renewed", {"renewed", std::chrono::hours(1)});
    reboot_unsynchronized(2 * hour);
    ASSERT_EQ(run_mutation(*store, ItemMutation{"w"}, {1, 1}), Status::ok);
    ASSERT_EQ(run_mutation(*store, Expire{"renewed", std::chrono::hours(1)}), Status::ok);
    add_filter("new", {"new", std::chrono::hours(1)});
    if (takes_snapshot) {
      ASSERT_EQ(save_snapshot(*store), Status::ok);
    }
    restart();
    advance_clock(minute);
    // The next tick frees what the downtime has expired.
    poll_clock();
    EXPECT_EQ(recover_catalog_state(disk->get_contents_after_kill()),
              describe_catalog(store->get_catalog()));
    EXPECT_FALSE(contains_item("old"));
    EXPECT_EQ(count_items(0), 0);
    advance_clock(58 * minute);
    EXPECT_TRUE(contains_item("renewed") && contains_item("new"));
    EXPECT_EQ(count_items(1), 1);
    advance_clock(20 * minute);
    EXPECT_EQ(count_items(1), 0);
  }
}

TEST_F(ElapsedTime, DateSetUnderFastClockHoldsAfterCorrection) {
  const Time date = clock.wall + 3 * hour;
  clock.wall += 2 * hour;
  restart();
  add_filter_until("f", date);
  ASSERT_EQ(save_snapshot(*store), Status::ok);
  restart();
  clock.wall -= 2 * hour;
  poll_clock();
  advance_clock(3 * hour - 1);
  EXPECT_TRUE(contains_item("f"));
  advance_clock(1);
  EXPECT_FALSE(contains_item("f"));
}

TEST_F(ElapsedTime, DateIgnoresUnconfirmedForwardStep) {
  restart();
  clock.is_synchronized = false;
  const Time date = clock.wall + hour;
  add_filter_until("before", date);
  clock.wall += 2 * hour;
  poll_clock();
  add_filter_until("after", date);
  advance_clock(minute - 1);
  EXPECT_TRUE(contains_item("before") && contains_item("after"));
  advance_clock(1);
  EXPECT_FALSE(contains_item("before") || contains_item("after"));
}

TEST_F(ElapsedTime, ExportPreservesItemAgesAcrossClocks) {
  for (const Time difference : {year, -year}) {
    restart();
    add_to_one_hour_window();
    clock.advance(30 * minute);
    const std::string file =
        serialize_filter(store->get_catalog().find("w")->filter,
                         {.now = store->get_elapsed_time(), .date = clock.wall});
    store.reset();
    disk = std::make_unique<FakeDisk>();
    clock.wall += difference;
    restart();
    {
      Importer importer(*store, "copy");
      ASSERT_TRUE(importer.feed(file));
      ASSERT_EQ(run_mutation(*store, *importer.finish(Import::IfPresent::reject)), Status::ok);
    }
    restart();
    expect_expiry_on_time(30 * minute, "copy");
  }
}

TEST_F(ElapsedTime, FormatOneDirectoryExpiresUnderEarlierClock) {
  FileContents contents;
  for (const auto& file :
       std::filesystem::directory_iterator(BLOOMSRV_SOURCE_DIR "/tests/fixtures/format-1/data")) {
    contents[file.path().filename()] = read_file(file.path());
  }
  disk = std::make_unique<FakeDisk>(contents);
  // Decades before the directory was written. Under the rules of 1.0.0, time would not advance.
  clock.wall = year;
  restart();
  ASSERT_EQ(run_mutation(*store, Expire{"grown", std::chrono::minutes(1)}), Status::ok);
  EXPECT_TRUE(contains_item("grown"));
  clock.advance(minute);
  EXPECT_FALSE(contains_item("grown"));
  EXPECT_TRUE(contains_item("window"));
  clock.advance(13 * year);
  EXPECT_FALSE(contains_item("window"));
}

}  // namespace
}  // namespace bloomsrv::testing
