#pragma once

#include <optional>
#include <string>

#include "engine/scratch_budget.hpp"
#include "engine/store_state.hpp"
#include "engine/traffic.hpp"
#include "engine/write_queue.hpp"

namespace bloomsrv::engine {

/// Statistics of a store's journal, for metrics and INFO.
struct JournalState {
  /// The size of the journal since the current snapshot.
  std::uint64_t bytes = 0;
  /// The snapshots that this process has completed, and has failed to write.
  std::uint64_t snapshots = 0;
  std::uint64_t failed_snapshots = 0;
  bool is_snapshot_running = false;
};

/// Statistics of a cluster's replica.
struct ReplicaState {
  /// The duration of its lease, or 0 while it has none.
  Instant freshness{};
  /// How far its memory may be behind the database.
  Instant lag{};
};

/// Runs batches against the catalog. Each subclass makes their mutations durable in its own way.
///
/// Calls run one way: from Pipeline to Store, to WriteQueue, to BatchExecutor, and to Catalog.
class Store : public StoreState, protected WriteQueue::Delegate {
 public:
  Store(std::uint64_t max_memory, Clock clock)
      : StoreState(max_memory, std::move(clock)),
        scratch_(get_working_memory_limits().share_bytes / 2) {}
  ~Store() override = default;

  /// Plans the job's next slice, and runs as much of it as the calling event loop may. Returns
  /// false if some of it remains, and the caller must then `enqueue` the job.
  bool run_slice(Job& job);

  /// Passes the job to the store thread. The caller must not use it until `job.on_done` is called.
  virtual void enqueue(Job& job) { queue_.push(job); }

  /// Returns why requests are being rejected, or std::nullopt if the store is ready.
  [[nodiscard]] virtual std::optional<std::string> get_unavailable_reason() const = 0;
  [[nodiscard]] virtual JournalState get_journal_state() const { return {}; }
  /// Returns std::nullopt unless this is a ClusterStore.
  [[nodiscard]] virtual std::optional<ReplicaState> get_replica_state() const {
    return std::nullopt;
  }

  Traffic& get_traffic() const { return traffic_; }
  ScratchBudget& get_scratch_budget() { return scratch_; }

 protected:
  /// Runs as much of the job's slice as an event loop may. REQUIRES: its items are hashed.
  virtual void try_run_inline(Job& job) = 0;

  /// Runs the slice's leading operations that need no journal record and no tick. With
  /// `may_skip_mutations`, these include mutations that would have no effect.
  void run_without_record(Job& job, bool may_skip_mutations);

  /// Returns whether the store has work to journal without a client.
  [[nodiscard]] bool is_tick_due() const {
    return is_filter_tick_due() || has_passed(catalog_.get_claims().get_next_deadline());
  }
  /// Returns whether that work can affect a read: a filter's deadline has passed, or a BulkMutation
  /// is in progress.
  [[nodiscard]] bool is_filter_tick_due() const {
    return catalog_.has_bulk_mutation() || has_passed(catalog_.get_next_deadline());
  }

  [[nodiscard]] Tick make_tick() const { return {get_elapsed_time(), get_reserved_bytes()}; }
  /// Returns the mutations that precede the clients' records: a tick, and then a clock update and
  /// `resume` if those are needed. REQUIRES: called on the store thread.
  std::vector<Mutation> collect_internal_mutations(ResumeBulk resume = {});

  /// Held exclusively while mutations are applied, and shared by a read-only transaction.
  CompactSharedMutex apply_mutex_;
  WriteQueue queue_{*this, *this};

 private:
  [[nodiscard]] bool has_passed(Time deadline) const {
    return deadline != never && deadline <= get_elapsed_time();
  }
  /// Returns whether the deadline of a filter that `operation` uses has passed.
  [[nodiscard]] bool needs_tick(const Operation& operation) const;

  ScratchBudget scratch_;
  // Mutable because each scrape of the metrics decays it.
  mutable Traffic traffic_;
};

}  // namespace bloomsrv::engine
