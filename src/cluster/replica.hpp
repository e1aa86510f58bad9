#pragma once

#include "catalog/catalog.hpp"
#include "cluster/shared_journal.hpp"
#include "storage/snapshot/replay_cost_meter.hpp"
#include "util/thread_checker.hpp"

namespace bloomsrv::cluster {

/// Applies the shared journal to a catalog, which other threads may read.
/// REQUIRES: called on the store thread, unless stated otherwise.
class Replica {
 public:
  /// `head` gives the default seed, which requests need before anything is loaded. `apply_mutex` is
  /// locked while a frame is applied.
  Replica(const JournalHead& head, engine::Catalog& catalog, CompactSharedMutex& apply_mutex,
          std::uint64_t max_memory)
      : max_memory_(max_memory),
        catalog_(catalog),
        apply_mutex_(apply_mutex),
        replay_cost_meter_(catalog) {
    catalog_.reset({head.default_seed, max_memory});
  }

  /// False before `load_snapshot`, and after a failure that may have left a frame partly applied.
  [[nodiscard]] bool is_valid() const { return is_valid_; }
  [[nodiscard]] const LogPosition& get_position() const { return position_; }

  void unload_filters();
  /// Fills the empty catalog from the current snapshot. REQUIRES: `!is_valid()`.
  void load_snapshot(SharedJournal& journal);

  /// Applies every frame up to `sync_result.head`, calling `before_frame` before each. The frame
  /// that this sync appended is applied by `apply_own_frame`. REQUIRES: `is_valid()`.
  void apply_frames(SharedJournal& journal, SyncResult& sync_result, MutationPreloader& preloader,
                    const std::function<void()>& apply_own_frame,
                    const std::function<void()>& before_frame);
  /// Returns when the last frame was applied, or the current uptime while one is being applied.
  /// Thread-safe.
  [[nodiscard]] engine::Instant get_last_busy_time() const {
    return std::min(busy_until_.load(), engine::get_uptime());
  }
  /// Returns the replay cost of all frames that this process has applied.
  [[nodiscard]] std::uint64_t get_total_replay_cost() const {
    return replay_cost_meter_.get_total_bytes();
  }

 private:
  void load_import(SharedJournal& journal, engine::Import& import) const;
  void require_memory(std::uint64_t bytes) const;

  const std::uint64_t max_memory_;
  engine::Catalog& catalog_;
  CompactSharedMutex& apply_mutex_;
  storage::ReplayCostMeter replay_cost_meter_;
  LogPosition position_;
  bool is_valid_ = false;
  std::atomic<engine::Instant> busy_until_ = engine::Instant::min();
  ThreadChecker thread_checker_;
};

}  // namespace bloomsrv::cluster
