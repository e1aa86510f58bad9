#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "storage/disk/disk_reserve.hpp"
#include "storage/disk/import_files.hpp"
#include "storage/journal/journal.hpp"
#include "storage/journal/journal_reader.hpp"
#include "storage/snapshot/replay_cost_meter.hpp"
#include "storage/snapshot/snapshot_files.hpp"
#include "storage/snapshot/snapshot_scheduler.hpp"

namespace bloomsrv::storage {

/// Writes snapshots to the data directory, and reserves the disk space that they need.
class DiskSnapshotBackend final : public SnapshotBackend {
 public:
  DiskSnapshotBackend(FileSystem& files, SnapshotFiles& snapshots, ImportFiles& imports,
                      Catalog& catalog, Journal& journal, const JournalReadResult& recovered,
                      std::uint64_t min_reclaimable_bytes)
      : files_(files),
        snapshots_(snapshots),
        imports_(imports),
        catalog_(catalog),
        journal_(journal),
        reserve_(files),
        min_reclaimable_bytes_(min_reclaimable_bytes),
        journal_bytes_(recovered.frame_bytes),
        replay_cost_meter_(catalog) {
    replay_cost_meter_.add_duration(recovered.replay_duration);
  }

  void add_journal_bytes(std::uint64_t bytes) { journal_bytes_ += bytes; }
  ReplayCostMeter& get_replay_cost_meter() { return replay_cost_meter_; }

  /// Estimates the bytes that the next snapshot will write. Rarely underestimates.
  [[nodiscard]] std::uint64_t estimate_write_bytes() const;

  /// Resizes the reserve to what the next snapshot needs, as far as disk space allows. Returns
  /// whether the reserve is at least large enough for deletes.
  bool adjust_reserve();
  DiskReserve& get_reserve() { return reserve_; }

  /// Throws as `Journal::rotate_segment` does.
  SnapshotTask begin_snapshot(bool is_requested) override;
  void end_snapshot(bool is_published) override;
  [[nodiscard]] std::uint64_t get_journal_bytes() const override { return journal_bytes_; }
  [[nodiscard]] std::uint64_t get_replay_cost() const override {
    // The meter also times reads that run between writes. Reads alone must not trigger a snapshot.
    return journal_bytes_ == 0 ? 0 : replay_cost_meter_.get_total_bytes() - published_replay_cost_;
  }
  [[nodiscard]] std::uint64_t get_snapshot_bytes() const override {
    return snapshots_.get_snapshot_bytes();
  }
  [[nodiscard]] bool is_low_on_space(std::uint64_t reclaimable_bytes) override;
  /// Also true if the journal exceeds the used memory by twice `min_reclaimable_bytes_`.
  [[nodiscard]] bool is_journal_too_large() override;

 private:
  /// Estimates the space needed to copy the live filters of a shared file after a delete.
  [[nodiscard]] std::uint64_t estimate_compaction_bytes() const;

  /// Shrinks the reserve so that a snapshot can use the space.
  void release_reserve_for_snapshot();
  /// Rotates the journal's segment, or only syncs it if a failed snapshot has just rotated it.
  /// Returns the position from which a snapshot taken now is replayed.
  JournalPosition prepare_journal_start();

  /// Refreshes the value after 100 ms, or once the journal has grown by a sixteenth of the value.
  std::uint64_t get_cached_available_bytes();

  FileSystem& files_;
  SnapshotFiles& snapshots_;
  ImportFiles& imports_;
  Catalog& catalog_;
  Journal& journal_;
  DiskReserve reserve_;
  const std::uint64_t min_reclaimable_bytes_;
  std::atomic<std::uint64_t> journal_bytes_;

  ReplayCostMeter replay_cost_meter_;
  // The meter's totals when the last published snapshot began, and when the running one began.
  std::uint64_t published_replay_cost_ = 0;
  std::uint64_t running_replay_cost_ = 0;

  // The journal size that the running snapshot replaces, and that snapshot's estimated write size
  // (std::nullopt if none is running).
  std::uint64_t journal_bytes_at_start_ = 0;
  std::optional<std::uint64_t> running_write_bytes_;
  // The estimated write size of the snapshots that have failed since the last success.
  std::uint64_t failed_write_bytes_ = 0;

  std::uint64_t cached_available_bytes_ = 0;
  std::uint64_t journal_bytes_at_query_ = 0;
  std::chrono::steady_clock::time_point last_query_time_;
  bool is_reserve_insufficient_ = false;
};

}  // namespace bloomsrv::storage
