#pragma once

#include <thread>

#include "cluster/lease_policy.hpp"
#include "cluster/memory_limit_election.hpp"
#include "cluster/replica.hpp"
#include "cluster/shared_snapshot_backend.hpp"
#include "engine/freshness.hpp"
#include "util/mutex.hpp"
#include "util/timer.hpp"

namespace bloomsrv::cluster {

/// A store whose journal is in PostgreSQL. Its store thread repeats a sync: it appends the waiting
/// writes or only commits a pulse, applies the journal up to the head that this returns, and so
/// renews the right to answer reads from memory.
class ClusterStore final : public engine::Store {
 public:
  /// Checks the database, and then loads in the background. Throws std::runtime_error.
  explicit ClusterStore(ClusterOptions options);
  ~ClusterStore() override;

  void enqueue(engine::Job& job) override;
  [[nodiscard]] std::optional<std::string> get_unavailable_reason() const override;
  [[nodiscard]] engine::JournalState get_journal_state() const override {
    return scheduler_.get_state();
  }
  [[nodiscard]] std::optional<engine::ReplicaState> get_replica_state() const override {
    return {{freshness_.get_delta(), engine::get_uptime() - freshness_.get_last_catch_up()}};
  }

 private:
  using Jobs = std::vector<engine::Job*>;

  /// A frame that this replica has built and has not applied yet, with its jobs.
  struct PendingCommit {
    /// The mutations that precede the clients' records.
    std::vector<engine::Mutation> internal_mutations;
    Jobs jobs;
    PendingFrame frame{};
    engine::Instant creation_time = engine::get_uptime();
    int attempt_count = 0;
  };

  void try_run_inline(engine::Job& job) override;
  engine::Status stage_import(engine::Import& import) override;

  void announce_merge(const engine::Mutation& merge, std::uint64_t bytes) override;
  /// Creates or upgrades the schema, and returns the journal's head.
  JournalHead prepare_database();
  void run_store_thread(const std::stop_token& stop);
  void wait_for_next_sync();
  /// Reports `error`, rejects the jobs that it affects, and unloads the catalog if that is invalid.
  void handle_sync_error(const std::exception& error);

  /// Runs one sync, whose phases follow in order.
  void sync_journal(SharedJournal& journal);
  /// Takes the waiting writes into `pending_`, unless there is nothing to journal.
  void build_pending_frame();
  /// Appends the pending frame, if any, and renews the lease.
  SyncResult commit_frame(SharedJournal& journal);
  /// Applies the frames up to the head, including this replica's own.
  void catch_up(SharedJournal& journal, SyncResult& sync_result);
  void apply_own_frame();
  void update_clock(const JournalHead& head, engine::Instant commit_time);
  void renew_freshness();
  void update_memory_limit(SharedJournal& journal);
  void mark_available(const JournalHead& head);
  /// Runs the queued reads that the last catch-up covers.
  void run_reads();
  void start_snapshot_if_due(const JournalHead& head);

  /// Completes `jobs` once every replica is certain to see all that this one has committed.
  void release_after_commit(Jobs jobs);
  void reject_jobs(const Jobs& jobs, engine::Status status);
  /// Rejects the jobs that have waited past their timeout. Runs on the timer thread.
  void reject_overdue_jobs();

  const ClusterOptions options_;
  const std::int64_t replica_id_;
  LeasePolicy lease_policy_;
  engine::Freshness freshness_{engine::Instant::zero()};
  // Shared by inline reads, so that a reload can wait for those that have passed the freshness
  // check.
  FairSharedMutex read_mutex_;
  Replica replica_;
  MutationPreloader preloader_;
  SharedSnapshotBackend snapshots_;
  storage::SnapshotScheduler scheduler_;

  MemoryLimitElection limit_election_{options_.max_memory};
  std::optional<PendingCommit> pending_;
  bool has_set_memory_limit_ = false;
  // The catalog's `reboot_count` when elapsed time was last taken from it.
  std::optional<std::uint32_t> known_reboot_count_;
  engine::Instant sync_start_time_{};
  std::string last_logged_error_;

  // From this time on, every other replica has applied this one's commits or answers no read from
  // memory.
  std::atomic<engine::Instant> reply_release_time_{};
  std::atomic<engine::Instant> last_sync_time_ = engine::Instant::min();
  // The database's clock minus this machine's uptime.
  std::atomic<Time> wall_offset_ = 0;
  mutable Mutex mutex_;
  std::optional<std::string> unavailable_reason_ GUARDED_BY(mutex_) = "it is loading";

  Timer timer_;
  std::jthread store_thread_;
};

}  // namespace bloomsrv::cluster
