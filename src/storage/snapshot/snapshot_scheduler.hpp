#pragma once

#include <chrono>
#include <cstdint>
#include <future>
#include <vector>

#include "storage/names.hpp"

namespace bloomsrv::storage {

/// The storage for a store's snapshots: a data directory or PostgreSQL.
/// REQUIRES: called on the store thread, unless stated otherwise.
class SnapshotBackend {
 public:
  struct SnapshotTask {
    std::shared_ptr<engine::CatalogSnapshot> catalog_snapshot;
    /// Runs on another thread, and throws on failure. Returns false if it wrote nothing because
    /// another replica is writing or has written a snapshot.
    std::function<bool()> write;
  };

  virtual ~SnapshotBackend() = default;

  /// Captures the catalog and returns the task that stores it. `is_requested` means that a client
  /// waits for this state to be saved.
  virtual SnapshotTask begin_snapshot(bool is_requested) = 0;
  /// Called once after each `begin_snapshot` that returned, also if the task failed.
  virtual void end_snapshot(bool is_published) = 0;

  /// Returns the size of the journal since the current snapshot. Thread-safe.
  [[nodiscard]] virtual std::uint64_t get_journal_bytes() const = 0;
  /// Returns the cost of replaying that journal, in the unit of ReplayCostMeter.
  [[nodiscard]] virtual std::uint64_t get_replay_cost() const = 0;
  /// Returns the size of the current snapshot's filters.
  [[nodiscard]] virtual std::uint64_t get_snapshot_bytes() const = 0;

  /// Whether disk space is so low that `reclaimable_bytes` should be freed now.
  [[nodiscard]] virtual bool is_low_on_space(std::uint64_t /*reclaimable_bytes*/) { return false; }
  /// Whether further journal growth would use disk space that the running snapshot needs.
  [[nodiscard]] virtual bool is_journal_too_large() { return false; }
};

/// Decides when to write a snapshot, and runs one at a time on a background thread.
/// REQUIRES: called on the store thread, between mutations.
class SnapshotScheduler {
 public:
  /// No automatic snapshot starts for less than `min_reclaimable_bytes`, unless disk space is low.
  /// Writes are throttled while a snapshot retains more than the unused part of `max_memory` plus
  /// `extra_memory_bytes`.
  SnapshotScheduler(SnapshotBackend& backend, const Catalog& catalog,
                    std::uint64_t min_reclaimable_bytes, std::uint64_t max_memory,
                    std::uint64_t extra_memory_bytes)
      : backend_(backend),
        catalog_(catalog),
        min_reclaimable_bytes_(min_reclaimable_bytes),
        max_memory_(max_memory),
        extra_memory_bytes_(extra_memory_bytes) {}

  /// Holds `job` until the next snapshot has ended.
  void enqueue_save_job(Job& job) { queued_jobs_.push_back(&job); }
  [[nodiscard]] bool has_jobs() const { return !active_jobs_.empty() || !queued_jobs_.empty(); }
  /// Makes the next snapshot due, regardless of the thresholds and the retry delay.
  void request_snapshot() { is_forced_ = true; }

  /// Finalizes a snapshot that has ended and returns its save jobs. With `should_wait`, first waits
  /// for a running snapshot.
  std::vector<Job*> collect_finished_jobs(bool should_wait = false);

  /// Whether no snapshot is running and one is needed: a save job waits, or the reclaimable bytes
  /// (the journal and deleted filters) exceed half the filters' size or the free disk space. The
  /// replay cost replaces the reclaimable bytes in the first comparison if it is larger.
  [[nodiscard]] bool is_due() const;
  /// Throws as `SnapshotBackend::begin_snapshot` does.
  /// REQUIRES: no snapshot is running, and no BulkMutation is in progress.
  void start_snapshot();
  /// Fails the jobs that wait for the next snapshot with `status`, and returns them.
  std::vector<Job*> reject_queued_jobs(Status status);

  /// Blocks while the running snapshot retains too much memory or the journal is too large.
  void throttle_writes();

  /// Thread-safe.
  [[nodiscard]] engine::JournalState get_state() const {
    return {backend_.get_journal_bytes(), success_count_, failure_count_, is_running_};
  }

 private:
  SnapshotBackend& backend_;
  const Catalog& catalog_;
  const std::uint64_t min_reclaimable_bytes_;
  const std::uint64_t max_memory_;
  const std::uint64_t extra_memory_bytes_;
  std::vector<Job*> active_jobs_;
  std::vector<Job*> queued_jobs_;
  bool is_forced_ = false;
  std::uint64_t discarded_bytes_at_start_ = 0;
  std::chrono::steady_clock::time_point earliest_start_time_;
  std::atomic<std::uint64_t> success_count_ = 0;
  std::atomic<std::uint64_t> failure_count_ = 0;
  std::atomic<bool> is_running_ = false;
  std::shared_ptr<engine::CatalogSnapshot> catalog_snapshot_;
  std::future<bool> result_;
};

}  // namespace bloomsrv::storage
