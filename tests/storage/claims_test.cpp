// Claims in a DiskStore, through snapshots, crashes and concurrent writes.

#include "support/claims.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

using namespace engine;
using namespace storage;

/// The claims and the exact items of one filter.
class ClaimModel {
 public:
  std::vector<Answer> claim_items(const std::string& id, const Items& items, Time deadline) {
    std::vector<Answer> answers;
    std::set<std::string_view> requested;
    if (count_held_items(id) == 0) deadlines_[id] = 0;
    deadlines_[id] = std::max(deadlines_[id], deadline);
    for (const std::string_view item : items.views) {
      if (!requested.insert(item).second) {
        answers.push_back(duplicate_answer);
      } else if (added_.contains(std::string(item))) {
        answers.push_back(seen_answer);
      } else {
        const std::string& holder = holders_.emplace(item, id).first->second;
        answers.push_back(holder == id ? claimed_answer : busy_answer);
      }
    }
    return answers;
  }

  void add_items(const Items& items) {
    for (const std::string_view item : items.views) holders_.erase(*added_.emplace(item).first);
  }

  std::size_t release_claim(const std::string& id) {
    return std::erase_if(holders_, [&](const auto& holder) { return holder.second == id; });
  }

  void expire_claims(Time now) {
    std::erase_if(holders_, [&](const auto& holder) { return deadlines_[holder.second] <= now; });
  }

  [[nodiscard]] std::uint64_t get_charged_bytes() const {
    const auto ids = holders_ | std::views::values | std::ranges::to<std::set>();
    return ids.empty() ? 0 : 1024 + 512 * ids.size() + 32 * holders_.size();
  }

 private:
  [[nodiscard]] std::size_t count_held_items(const std::string& id) const {
    return std::ranges::count(holders_ | std::views::values, id);
  }

  std::set<std::string> added_;
  /// Maps an item to an id.
  std::map<std::string, std::string> holders_;
  std::map<std::string, Time> deadlines_;
};

class StoredClaims : public ::testing::Test {
 protected:
  /// Restarts as after a power loss, so that no shutdown tick or snapshot is written.
  void restart_store(std::uint64_t max_memory = 1 << 30) {
    auto next = std::make_unique<FakeDisk>(disk->get_contents_after_power_loss());
    store.reset();
    disk = std::move(next);
    DiskOptions options{max_memory, SyncPolicy::always};
    options.thread_count = 4;
    store = std::make_unique<DiskStore>(disk->mount(), options, clock.make_engine_clock());
  }

  void create_filter(std::string_view name, std::uint64_t capacity = 1000) {
    ASSERT_EQ(run_mutation(*store, Create{name, make_random_id(), {capacity, 1e-9}}), Status::ok);
  }

  /// Runs `mutation`, sets `items.answers`, and returns the result's `processed_item_count`.
  std::size_t run_and_answer(const Mutation& mutation, Items& items) {
    std::size_t count = 0;
    const Status status = run_operations(*store, [&](Pipeline& pipeline, const Reply& reply) {
      pipeline.get_items().get_all() = items.views;
      pipeline.queue(mutation, [&, reply](const OperationResult& result, std::string& out) {
        items.answers.assign_range(result.answers);
        count = result.processed_item_count;
        reply(result, out);
      });
    });
    EXPECT_EQ(status, Status::ok);
    return count;
  }

  TestClock clock;
  std::unique_ptr<FakeDisk> disk = std::make_unique<FakeDisk>();
  std::unique_ptr<DiskStore> store;
};

TEST_F(StoredClaims, RandomOperationsMatchModelAcrossSnapshotsAndCrashes) {
  restart_store();
  const std::array<std::string_view, 2> names{"a", "b"};
  for (const std::string_view name : names) create_filter(name);
  const std::uint64_t filter_bytes = store->get_catalog().get_used_bytes();
  std::array<ClaimModel, names.size()> models;
  const Items all_items(0, 400);
  std::mt19937 random(29);
  std::map<Answer, int> answer_counts;
  for (int step = 0; step < 2000; ++step) {
    SCOPED_TRACE(step);
    const std::size_t index = random() % names.size();
    ClaimModel& model = models[index];
    const std::string id = std::to_string(random() % 8);
    Items items(0, 0);
    for (std::size_t count = random() % 30, first = random() % 360; count != 0; --count)
      items.views.push_back(all_items.views[first + random() % 40]);
    if (const auto choice = random() % 100; choice < 50) {
      const auto lease_ms = static_cast<std::uint32_t>(1 + random() % 200);
      run_and_answer(make_claim_mutation(names[index], id, lease_ms), items);
      ASSERT_EQ(items.answers, model.claim_items(id, items, clock.uptime + lease_ms));
      for (const Answer answer : items.answers) ++answer_counts[answer];
    } else if (choice < 75) {
      run_and_answer(ItemMutation{names[index]}, items);
      model.add_items(items);
    } else if (choice < 80) {
      items.views.clear();
      ASSERT_EQ(run_and_answer(ReleaseClaim{names[index], id}, items), model.release_claim(id));
    } else if (choice < 83) {
      ASSERT_EQ(run_mutation(*store, Clear{names[index]}), Status::ok);
      model = {};
    } else if (choice < 84) {
      ASSERT_EQ(save_snapshot(*store), Status::ok);
    } else if (choice < 86) {
      restart_store();
    } else {
      clock.advance(static_cast<Time>(random() % 30));
      for (ClaimModel& each : models) each.expire_claims(clock.uptime);
      // Any record is preceded by a tick.
      run_mutation(*store, SetMemoryLimit{1 << 30});
    }
    ASSERT_EQ(store->get_catalog().get_used_bytes(),
              filter_bytes + models[0].get_charged_bytes() + models[1].get_charged_bytes());
  }
  for (const Answer answer : {seen_answer, claimed_answer, busy_answer, duplicate_answer})
    EXPECT_GT(answer_counts[answer], 500) << get_claim_answer_name(answer);
}

TEST_F(StoredClaims, UnconfirmedDowntimeEndsNoLease) {
  restart_store();
  create_filter("f");
  Items items(0, 1);
  run_and_answer(make_claim_mutation("f", "a"), items);
  clock.is_synchronized = false;
  ++clock.boot;
  clock.wall += 3'600'000;
  restart_store();
  run_and_answer(make_claim_mutation("f", "b"), items);
  EXPECT_EQ(items.answers[0], busy_answer);
}

// Each filter has spare capacity, so without its claims it could be in any lane.
TEST_F(StoredClaims, ConcurrentClaimsAtMemoryLimitMatchReplayedState) {
  constexpr std::size_t batch_size = 4000;
  const std::array<std::string_view, 6> names{"a", "b", "c", "d", "e", "f"};
  restart_store();
  for (const std::string_view name : names) create_filter(name, 20 * batch_size);
  restart_store(store->get_catalog().get_used_bytes() + 3 * 33 * batch_size);
  // A slow sync lets several writes accumulate into one group.
  disk->set_hook([](std::string_view operation, const std::string&) {
    if (operation == "sync") std::this_thread::sleep_for(std::chrono::milliseconds(5));
    return 0;
  });
  std::atomic<int> refusal_count = 0;
  std::vector<std::jthread> threads;
  threads.reserve(names.size() + 1);
  for (const std::string_view name : names) {
    threads.emplace_back([&, name] {
      for (std::size_t batch = 0; batch < 6; ++batch) {
        const Items items(batch * batch_size, batch_size);
        if (run_mutation(*store, make_claim_mutation(name, "id"), items) != Status::ok) {
          ++refusal_count;
        } else if (batch != 5) {
          run_mutation(*store, ItemMutation{name}, items);
        }
      }
    });
  }
  threads.emplace_back([&] { EXPECT_EQ(save_snapshot(*store), Status::ok); });
  threads.clear();
  EXPECT_GT(refusal_count, 0);
  Catalog replayed;
  recover_catalog(replayed, disk->get_contents_after_power_loss());
  for (const std::string_view name : names) {
    EXPECT_EQ(replayed.find(name)->has_claims, store->get_catalog().find(name)->has_claims) << name;
  }
  EXPECT_EQ(replayed.get_used_bytes(), store->get_catalog().get_used_bytes());
}

}  // namespace
}  // namespace bloomsrv::testing
