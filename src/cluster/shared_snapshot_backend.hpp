#pragma once

#include <memory>
#include <stop_token>

#include "cluster/shared_journal.hpp"
#include "storage/snapshot/snapshot_scheduler.hpp"

namespace bloomsrv::cluster {

/// Writes snapshots to PostgreSQL. Any replica may write one, and an advisory lock serializes them.
class SharedSnapshotBackend final : public storage::SnapshotBackend {
 public:
  SharedSnapshotBackend(const ClusterOptions& options, engine::Catalog& catalog)
      : options_(options), catalog_(catalog) {}

  /// Records that the catalog has reached `head`. `total_replay_cost` never decreases.
  void update_head(const JournalHead& head, std::uint64_t total_replay_cost);
  /// Makes the running snapshot fail at its next wait for the database. Does not block.
  void cancel_snapshot() { stop_.request_stop(); }

  SnapshotTask begin_snapshot(bool is_requested) override;
  void end_snapshot(bool) override {}
  [[nodiscard]] std::uint64_t get_journal_bytes() const override { return journal_bytes_; }
  [[nodiscard]] std::uint64_t get_replay_cost() const override {
    return total_replay_cost_ - published_replay_cost_;
  }
  [[nodiscard]] std::uint64_t get_snapshot_bytes() const override { return peak_memory_; }

 private:
  class Writer;

  const ClusterOptions& options_;
  engine::Catalog& catalog_;
  JournalHead head_;
  // The peak since the current snapshot. A new replica needs that much to replay the journal.
  std::uint64_t peak_memory_ = 0;
  std::atomic<std::uint64_t> journal_bytes_ = 0;
  std::uint64_t total_replay_cost_ = 0;
  // The total when the current snapshot was published, so mutations made while it was being written
  // are not counted as replay cost.
  std::uint64_t published_replay_cost_ = 0;
  std::stop_source stop_;
};

}  // namespace bloomsrv::cluster
