#include <gtest/gtest.h>

#include "engine/memory_store.hpp"
#include "support/build.hpp"
#include "support/filter_fixtures.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

using namespace engine;
using namespace storage;

// Small enough that some mutations exceed the limit, and that snapshots are frequent.
constexpr std::uint64_t max_memory = 60'000;
constexpr std::uint64_t min_snapshot_journal_bytes = 20'000;

constexpr std::array<std::string_view, 4> names{"a", "b", "c", "d"};
constexpr std::uint64_t capacities[] = {1000, 2500};
constexpr std::uint32_t window_seconds = 4;
constexpr Time max_lifetime_ms = 9000;
constexpr Time max_pause_ms = 3000;
constexpr std::size_t distinct_item_count = 5000;
constexpr std::size_t max_batch_size = 900;

enum class Action {
  create,
  clear,
  delete_filter,
  expire,
  rename,
  merge,
  pause,
  import,
  add,
  remove_items
};
// The relative frequency of each Action, in declaration order.
constexpr std::array weights{6, 1, 1, 1, 1, 2, 1, 3, 11, 3};

/// Applies the same random mutations to a store and to an in-memory model.
class ModelComparison {
 public:
  explicit ModelComparison(unsigned seed)
      : random_(seed), model_(max_memory, 0, clock.make_engine_clock()) {}

  void apply_random_mutation(Store& store) {
    const auto action =
        static_cast<Action>(std::discrete_distribution(weights.begin(), weights.end())(random_));
    const bool is_import = action == Action::import;
    const Mutation mutation = is_import ? Import{make_random_id()} : make_random_mutation(action);
    const std::string_view name = is_import ? pick_name() : "";
    const Items items(pick_index(distinct_item_count),
                      action >= Action::add ? pick_index(max_batch_size) : 0);
    const std::string file = is_import ? pick_filter_file() : "";
    const Status expected = run_mutation(model_, attach_filter(mutation, name, file), items);
    history.push_back(describe_catalog(model_.get_catalog()));
    ASSERT_EQ(run_mutation(store, attach_filter(mutation, name, file), items), expected);
    clock.advance(model_.get_catalog().get_time() -
                  std::min(model_.get_catalog().get_time(), clock.wall.load()));
  }

  TestClock clock;
  /// The model's state before the first mutation, and after each.
  std::vector<CatalogState> history{{}};

 private:
  std::size_t pick_index(std::size_t count) { return random_() % count; }
  std::string_view pick_name() { return names[pick_index(names.size())]; }
  std::optional<std::chrono::milliseconds> pick_lifetime() {
    const std::chrono::milliseconds lifetime(pick_index(2) == 0 ? 0 : pick_index(max_lifetime_ms));
    return lifetime.count() != 0 ? std::optional(lifetime) : std::nullopt;
  }

  std::string pick_filter_file() {
    static const std::vector filter_fixtures =
        make_filter_fixtures({.window_seconds = window_seconds});
    const EntryPointer source = model_.get_catalog().find(pick_name());
    return source && pick_index(3) == 0 ? serialize_filter(source->filter)
                                        : filter_fixtures[pick_index(filter_fixtures.size())].file;
  }

  Settings pick_settings() {
    Settings settings{.item_count = capacities[pick_index(2)], .false_positive_rate = 0.01};
    settings.expansion = pick_index(3);
    // Mostly one seed, so that merges can succeed.
    settings.seed = pick_index(4) == 0 ? 1 : 0;
    if (settings.expansion == 1) {
      settings.window_seconds = window_seconds;
      settings.renew = pick_index(2) == 0;
    } else if (pick_index(2) == 0) {
      settings.kind = Kind::cuckoo;
      settings.counting = true;
      settings.false_positive_rate = 0.1;
    }
    return settings;
  }

  Mutation make_random_mutation(Action action) {
    switch (action) {
      case Action::create:
        return Create{pick_name(), make_random_id(), pick_settings(), pick_lifetime()};
      case Action::clear:
        return Clear{pick_name()};
      case Action::delete_filter:
        return Delete{pick_name()};
      case Action::expire:
        return Expire{pick_name(), pick_lifetime().value_or(std::chrono::milliseconds(0))};
      case Action::rename:
        return Rename{pick_name(), pick_name(), pick_index(2) == 0};
      case Action::merge:
        return Merge{pick_name(), pick_name()};
      case Action::pause:
        return Tick{clock.wall + static_cast<Time>(pick_index(max_pause_ms))};
      case Action::remove_items:
        return ItemMutation{.name = pick_name(), .action = ItemMutation::Action::remove};
      default:
        return ItemMutation{pick_name()};
    }
  }

  /// Each store needs an imported filter of its own.
  static Mutation attach_filter(const Mutation& mutation, std::string_view name,
                                const std::string& file) {
    const auto* const import = std::get_if<Import>(&mutation);
    return import != nullptr ? make_file_import(name, file, import->id) : mutation;
  }

  std::mt19937 random_;
  MemoryStore model_;
};

struct CrashImage {
  std::size_t acknowledged_count;
  bool is_power_loss;
  FileContents contents;
};

class Crashes : public ::testing::TestWithParam<std::tuple<SyncPolicy, unsigned>> {};

// Before every disk operation (initialization, appends, snapshots, trims, restarts and shutdowns),
// the test captures the files that three kinds of crash would leave, and recovers each image.
TEST_P(Crashes, EveryCrashPointRecoversAcknowledgedState) {
  constexpr int start_count = 3;
  constexpr int mutations_per_start = is_sanitized ? 30 : 80;
  const auto [policy, seed] = GetParam();
  std::mt19937 sectors(seed);
  FakeDisk disk;
  std::atomic<std::size_t> acknowledged_count = 0;
  std::vector<CrashImage> crashes;
  std::size_t trim_count = 0;
  disk.set_hook([&](std::string_view operation, const std::string& name) {
    trim_count += operation == "remove" && name.starts_with("journal");
    crashes.push_back({acknowledged_count, false, disk.get_contents_after_kill()});
    crashes.push_back({acknowledged_count, true, disk.get_contents_after_power_loss()});
    crashes.push_back({acknowledged_count, true, disk.get_contents_after_power_loss(sectors)});
    return 0;
  });
  ModelComparison comparison(seed);
  for (int start = 0; start < start_count; ++start) {
    DiskStore store(disk.mount(), {max_memory, policy, min_snapshot_journal_bytes},
                    comparison.clock.make_engine_clock());
    for (int i = 0; i < mutations_per_start; ++i, ++acknowledged_count)
      comparison.apply_random_mutation(store);
  }
  const std::vector<CatalogState>& history = comparison.history;
  EXPECT_GE(trim_count, 2);
  EXPECT_EQ(recover_catalog_state(disk.get_contents_after_power_loss()), history.back());
  for (const CrashImage& crash : crashes) {
    const bool may_lose = crash.is_power_loss && policy == SyncPolicy::second;
    // The mutation that was in progress may be included.
    const auto first = history.begin() + (may_lose ? 0 : crash.acknowledged_count);
    const auto last = history.begin() + std::min(crash.acknowledged_count + 2, history.size());
    ASSERT_NE(std::find(first, last, recover_catalog_state(crash.contents)), last)
        << "after " << crash.acknowledged_count << " changes";
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, Crashes,
                         ::testing::Combine(::testing::Values(SyncPolicy::always,
                                                              SyncPolicy::second),
                                            ::testing::Values(1, 2, 3, 4)));

}  // namespace
}  // namespace bloomsrv::testing
