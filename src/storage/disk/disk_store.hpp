#pragma once

#include <memory>
#include <thread>
#include <vector>

#include "storage/disk/disk_options.hpp"
#include "storage/disk/disk_snapshot_backend.hpp"
#include "storage/disk/recovery.hpp"
#include "storage/disk/write_health.hpp"
#include "util/worker.hpp"

namespace bloomsrv::storage {

/// A store in a data directory, which journals a mutation, then applies it, and then replies. The
/// store thread journals all waiting writes as one group. Memory holds only what the journal does,
/// and always equals the result of applying the groups in order.
///
/// Under a heavy load of items, other threads apply one group while the next is being journaled.
class DiskStore final : public engine::Store {
 public:
  /// Recovers the catalog from `files`. Throws std::runtime_error with a message for the user.
  DiskStore(std::unique_ptr<FileSystem> files, const DiskOptions& options,
            engine::Clock clock = {});
  /// Completes the queued jobs, and writes a snapshot unless a replay would be cheaper.
  ~DiskStore() override;

  [[nodiscard]] std::optional<std::string> get_unavailable_reason() const override {
    return health_.get_failure_reason();
  }
  [[nodiscard]] engine::JournalState get_journal_state() const override {
    return scheduler_.get_state();
  }

 private:
  void try_run_inline(Job& job) override;
  Status stage_import(Import& import) override;
  void await_taken_jobs() override { applier_.wait(); }

  void run_store_thread();
  /// Journals and applies `group`, which may be empty, and completes its jobs.
  void commit_group(std::vector<Job*> group);
  void commit_on_full_disk(std::vector<Job*> group);
  std::vector<Mutation> collect_frame_prelude();
  Status write_frame(const std::vector<Mutation>& internal_mutations,
                     const std::vector<Job*>& group);
  [[nodiscard]] bool should_overlap_apply(const std::vector<Mutation>& internal_mutations,
                                          const std::vector<Job*>& group);
  void apply_on_store_thread(const std::vector<Mutation>& internal_mutations,
                             const std::vector<Job*>& group, Status journal_status);
  void apply_group(const std::vector<Mutation>& internal_mutations, const std::vector<Job*>& group,
                   Status journal_status) noexcept;
  void run_jobs(const std::vector<Job*>& jobs, Status journal_status);
  Status apply_if_journaled(Status journal_status, const std::function<void()>& apply_mutation);
  /// Keeps the import's file until the next snapshot, or removes it if it is certainly not
  /// journaled.
  void update_import_files(const Import& import, Status journal_status);
  /// Limits exports, recovers from a full disk, and journals internal mutations that are pending.
  void run_maintenance();
  /// Completes the jobs of a finished snapshot, and starts another if one is due.
  void poll_snapshots();
  void save_and_stop();
  void sync_every_second(const std::stop_token& stop);

  const std::unique_ptr<FileSystem> files_;
  const DiskOptions options_;
  const bool was_new_;
  SnapshotFiles snapshots_;
  ImportFiles imports_;
  const JournalReadResult recovered_;
  Journal journal_;
  DiskSnapshotBackend backend_;
  SnapshotScheduler scheduler_;
  WriteHealth health_;
  std::chrono::steady_clock::time_point next_maintenance_time_;
  // The last frame could not be journaled, so no tick is attempted until the next maintenance.
  bool has_tick_failed_ = false;
  // False while the store starts or stops, when no client waits for the store thread.
  bool is_serving_ = false;
  std::atomic<bool> is_stopping_ = false;

  // A journaled mutation could not be applied, so no later one may be.
  std::atomic<bool> has_skipped_mutation_ = false;

  // The thread that applies a group takes its first lane, and these take the others.
  std::vector<Worker> lane_workers_;
  Worker applier_;
  std::jthread sync_thread_;
  std::jthread store_thread_;
};

}  // namespace bloomsrv::storage
