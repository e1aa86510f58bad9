// Large batches for filters of every kind, from many threads at once.

#include <gtest/gtest.h>

#include <deque>
#include <set>

#include "support/build.hpp"
#include "support/filter_fixtures.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

using namespace engine;
using namespace storage;
using namespace std::chrono_literals;

class ConcurrentWrites : public ::testing::Test {
 protected:
  static constexpr std::size_t batch_count = 4;
  static constexpr std::size_t batch_size = is_sanitized ? 2000 : 10'000;

  ConcurrentWrites() {
    std::erase_if(filter_fixtures, std::mem_fn(&FilterFixture::is_frozen));
    for (std::size_t i = 0; i < batch_count; ++i)
      batches.emplace_back(RedisBloomSample::member_count + i * batch_size, batch_size);
  }

  void open_store(DiskOptions options) {
    options.thread_count = 4;
    store.reset();
    store = std::make_unique<DiskStore>(disk.mount(), options, clock.make_engine_clock());
    for (const FilterFixture& fixture : filter_fixtures)
      ASSERT_EQ(run_mutation(*store, make_file_import(fixture.name, fixture.file)), Status::ok);
  }

  static ItemMutation make_removal(std::string_view name) {
    return {.name = name, .action = ItemMutation::Action::remove};
  }

  std::vector<FilterFixture> filter_fixtures =
      make_filter_fixtures({.fixed_capacity = (batch_count + 1) * batch_size});
  std::deque<Items> batches;
  TestClock clock;
  FakeDisk disk;
  std::unique_ptr<DiskStore> store;
};

/// Adds the batches to each filter in order, then removes the first batch from each cuckoo filter.
class PowerLoss : public ConcurrentWrites {
 protected:
  /// The number of acknowledged operations for each filter fixture.
  using Progress = std::vector<std::size_t>;

  void SetUp() override {
    open_store({1 << 30, SyncPolicy::always, 2 << 20});
    acknowledged_counts_.resize(filter_fixtures.size());
  }

  Progress get_progress() {
    const std::lock_guard lock(mutex_);
    return acknowledged_counts_;
  }

  /// Runs one writer for each filter, until each has finished or had a write rejected.
  void write_all() {
    std::vector<std::jthread> threads;
    threads.reserve(filter_fixtures.size());
    for (std::size_t i = 0; i < filter_fixtures.size(); ++i)
      threads.emplace_back([this, i] { write(i); });
  }

  void expect_durable(const Progress& acknowledged, const FileContents& contents) {
    Catalog catalog;
    recover_catalog(catalog, contents);
    for (std::size_t i = 0; i < filter_fixtures.size(); ++i) {
      const FilterFixture& fixture = filter_fixtures[i];
      const Filter& filter = catalog.find(fixture.name)->filter;
      const bool may_have_removed = fixture.is_cuckoo() && acknowledged[i] >= batch_count;
      for (std::size_t batch = may_have_removed ? 1 : 0;
           batch < std::min(acknowledged[i], batch_count); ++batch) {
        ASSERT_EQ(batches[batch].count_contained_in(filter), batch_size)
            << fixture.name << " " << batch;
      }
      if (acknowledged[i] > batch_count) {
        ASSERT_EQ(batches[0].count_contained_in(filter),
                  batches[0].count_contained_in(*deserialize_filter(fixture.file)))
            << fixture.name;
      }
    }
  }

 private:
  void write(std::size_t index) {
    const FilterFixture& fixture = filter_fixtures[index];
    const Filter& filter = store->get_catalog().find(fixture.name)->filter;
    for (std::size_t operation_index = 0;
         operation_index < batch_count + (fixture.is_cuckoo() ? 1 : 0); ++operation_index) {
      const bool is_add = operation_index < batch_count;
      const Items& batch = batches[operation_index % batch_count];
      const auto send = [&] {
        if (run_mutation(*store, is_add ? ItemMutation{fixture.name} : make_removal(fixture.name),
                         batch) != Status::ok) {
          return false;
        }
        const std::lock_guard lock(mutex_);
        acknowledged_counts_[index] = operation_index + 1;
        return true;
      };
      // A second client repeats the write as soon as it is visible in memory. The repeat needs no
      // record, so its acknowledgement is valid only if the first client's record is durable.
      const std::jthread duplicate_writer([&](const std::stop_token& stop) {
        if (fixture.settings.counting) return;
        while (filter.contains(batch.views.back()) != is_add && !stop.stop_requested())
          std::this_thread::sleep_for(200us);
        if (!stop.stop_requested()) send();
      });
      if (!send()) return;
    }
  }

  std::mutex mutex_;
  Progress acknowledged_counts_;
};

TEST_F(PowerLoss, DuringSyncPreservesAcknowledgedWrites) {
  std::vector<std::pair<Progress, FileContents>> crash_images;
  disk.set_hook([&](std::string_view operation, const std::string& name) {
    if (operation != "sync" || !name.starts_with("journal")) return 0;
    // The slow sync gives a premature reply time to arrive.
    std::this_thread::sleep_for(30ms);
    if (Progress now = get_progress(); crash_images.empty() || now != crash_images.back().first)
      crash_images.emplace_back(std::move(now), disk.get_contents_after_power_loss());
    return 0;
  });
  write_all();
  disk.set_hook({});
  crash_images.emplace_back(get_progress(), disk.get_contents_after_power_loss());
  EXPECT_EQ(std::ranges::min(get_progress()), batch_count);
  for (const auto& [acknowledged, contents] : crash_images)
    ASSERT_NO_FATAL_FAILURE(expect_durable(acknowledged, contents));
}

TEST_F(PowerLoss, AfterFailedSyncPreservesAcknowledgedWrites) {
  disk.set_hook([remaining_count = 1, segments = std::set<std::string>()](
                    std::string_view operation, const std::string& name) mutable {
    if (operation != "sync" || !name.starts_with("journal")) return 0;
    // A segment's first sync creates it, and the store recovers from a failure of that one.
    if (segments.insert(name).second || remaining_count-- != 0) return 0;
    std::this_thread::sleep_for(100ms);
    return EIO;
  });
  write_all();
  EXPECT_TRUE(store->get_unavailable_reason());
  expect_durable(get_progress(), disk.get_contents_after_power_loss());
}

// A replay is single-threaded. The order of mutations affects a cuckoo filter's bytes, which filter
// a name refers to, and which filter gets the remaining memory.
TEST_F(ConcurrentWrites, RandomMutationsMatchReplayedState) {
  constexpr std::uint64_t max_memory = 200 * batch_size;
  std::atomic<int> over_budget_count = 0;
  const auto make_random_mutation = [&](std::mt19937& random) -> Mutation {
    const auto pick_name = [&]() -> std::string_view {
      return filter_fixtures[random() % filter_fixtures.size()].name;
    };
    switch (random() % 16) {
      case 0:
        return Clear{pick_name()};
      case 1:
        return Rename{pick_name(), pick_name(), true};
      case 2:
        return Merge{pick_name(), pick_name()};
      case 3:
      case 4:
        return make_removal(pick_name());
      default:
        return ItemMutation{
            pick_name(), FilterSpec{make_random_id(),
                                    filter_fixtures[random() % filter_fixtures.size()].settings}};
    }
  };
  const auto write = [&](unsigned seed) {
    std::mt19937 random(seed);
    for (int request = 0; request < 6; ++request) {
      run_operations(*store, [&](Pipeline& pipeline, const Reply& reply) {
        for (unsigned operation_count = 1 + random() % 3; operation_count != 0; --operation_count) {
          const Mutation mutation = make_random_mutation(random);
          if (std::holds_alternative<ItemMutation>(mutation)) {
            const std::vector<std::string_view>& items = batches[random() % batch_count].views;
            std::ranges::copy(items, std::back_inserter(pipeline.get_items().get_all()));
          }
          pipeline.queue(mutation, [&, reply](const OperationResult& result, std::string& out) {
            over_budget_count += result.status == Status::over_memory_limit ? 1 : 0;
            reply(result, out);
          });
        }
      });
    }
  };
  for (unsigned round = 0; round < 6; ++round) {
    // A snapshot would copy a wrong state out of memory, so half of the rounds take none.
    ASSERT_NO_FATAL_FAILURE(
        open_store({max_memory, round < 4 ? SyncPolicy::always : SyncPolicy::second,
                    round % 2 == 0 ? 1U << 30 : 1U << 20}));
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (unsigned i = 0; i < 8; ++i) threads.emplace_back(write, 8 * round + i);
    threads.clear();
    ASSERT_EQ(recover_catalog_state(disk.get_contents_after_kill()),
              describe_catalog(store->get_catalog()))
        << round;
    ASSERT_EQ(run_mutation(*store, DeleteAll{}), Status::ok);
  }
  EXPECT_GT(over_budget_count, 0);
}

// Most of these filters have spare capacity, and may be in any lane. The others compete for memory.
TEST_F(ConcurrentWrites, ParallelLanesMatchReplayedState) {
  filter_fixtures.clear();
  open_store({40 * batch_size, SyncPolicy::always, 1U << 30});
  const std::array<std::string_view, 8> names{"a", "b", "c", "d", "e", "f", "g", "h"};
  for (std::size_t i = 0; i < names.size(); ++i) {
    ASSERT_EQ(run_mutation(*store, make_create_mutation(
                                       names[i], i < 5 ? (batch_count + 1) * batch_size : 100)),
              Status::ok);
  }
  // A slow sync lets several writes accumulate into one group.
  disk.set_hook([](std::string_view operation, const std::string&) {
    if (operation == "sync") std::this_thread::sleep_for(5ms);
    return 0;
  });
  std::atomic<int> over_budget_count = 0;
  std::vector<std::jthread> threads;
  threads.reserve(2 * names.size());
  for (std::size_t i = 0; i < 2 * names.size(); ++i) {
    threads.emplace_back([&, i] {
      for (std::size_t batch = i % 2; batch < batch_count; batch += 2) {
        const Status status = run_mutation(*store, ItemMutation{names[i / 2]}, batches[batch]);
        over_budget_count += status == Status::over_memory_limit ? 1 : 0;
      }
    });
  }
  threads.clear();
  EXPECT_GT(over_budget_count, 0);
  EXPECT_EQ(recover_catalog_state(disk.get_contents_after_power_loss()),
            describe_catalog(store->get_catalog()));
  for (Items& batch : batches)
    EXPECT_EQ(batch.count_contained_in(store->get_catalog().find("e")->filter), batch_size);
}

}  // namespace
}  // namespace bloomsrv::testing
