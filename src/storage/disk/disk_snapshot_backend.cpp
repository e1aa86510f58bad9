#include "storage/disk/disk_snapshot_backend.hpp"

#include <spdlog/spdlog.h>

namespace bloomsrv::storage {
namespace {

using namespace std::chrono_literals;

// An item of 16 bytes in the journal can put two pages of 4 KiB in a file.
constexpr std::uint64_t max_growth_per_journal_byte = 512;
// The size of a ManifestItem with a name of typical length.
constexpr std::uint64_t manifest_bytes_per_filter = 128;
// The part of the reserve that is retained for deletes during a snapshot.
constexpr std::uint64_t min_reserve_during_snapshot = DiskReserve::min_bytes / 4;
// Fewer reclaimable bytes do not justify a snapshot even on a full disk.
constexpr std::uint64_t min_reclaimable_on_full_disk = 64 << 10;
// The disk space that even a snapshot of no filters needs: a segment header, a seal and a manifest.
constexpr std::uint64_t snapshot_overhead_bytes = 64 << 10;
// A retry of a snapshot starts a new segment only if the current one is at least this large.
constexpr std::uint64_t min_segment_bytes_on_retry = 256 << 10;

}  // namespace

std::uint64_t DiskSnapshotBackend::estimate_write_bytes() const {
  // Zero pages are not written, and a large filter with few items consists mostly of zero pages.
  const std::uint64_t sparse_bound =
      get_snapshot_bytes() + max_growth_per_journal_byte * journal_bytes_ +
      catalog_.get_used_bytes() / 4096 + catalog_.get_claims().get_charged_bytes();
  return std::min({catalog_.get_changed_bytes() + failed_write_bytes_, catalog_.get_used_bytes(),
                   sparse_bound}) +
         manifest_bytes_per_filter * catalog_.get_registry().size();
}

std::uint64_t DiskSnapshotBackend::estimate_compaction_bytes() const {
  const std::uint64_t unchanged_bytes =
      catalog_.get_used_bytes() - std::min(catalog_.get_used_bytes(), catalog_.get_changed_bytes());
  return std::min({unchanged_bytes, get_snapshot_bytes(), 2 * SnapshotFiles::shared_file_bytes});
}

bool DiskSnapshotBackend::adjust_reserve() {
  if (running_write_bytes_) return reserve_.size() >= min_reserve_during_snapshot;
  // The size is rounded, so that the reserve is not resized after every write.
  constexpr std::uint64_t granularity = DiskReserve::min_bytes;
  const auto round_reserve_size = [](std::uint64_t bytes) {
    return DiskReserve::min_bytes + (bytes + granularity / 2) / granularity * granularity;
  };
  // Space for compaction is retained once reserved, but is reserved only if the journal does not
  // need that space.
  const std::uint64_t max_bytes =
      round_reserve_size(estimate_write_bytes() + estimate_compaction_bytes());
  const bool has_space_for_compaction =
      max_bytes > reserve_.size() &&
      max_bytes + estimate_compaction_bytes() + granularity - reserve_.size() <=
          files_.get_available_bytes();
  const std::uint64_t requested_bytes =
      has_space_for_compaction ? max_bytes : round_reserve_size(estimate_write_bytes());
  const bool was_reserve_insufficient =
      std::exchange(is_reserve_insufficient_, !reserve_.resize(requested_bytes, max_bytes));
  if (is_reserve_insufficient_ && !was_reserve_insufficient) {
    spdlog::warn("insufficient disk space: cannot reserve {} bytes for the next snapshot",
                 requested_bytes);
  }
  if (reserve_.size() >= DiskReserve::min_bytes || reserve_.resize(DiskReserve::min_bytes))
    return true;
  // Reclaim the space released for a failed snapshot before the journal or another program uses it.
  const std::uint64_t free_block_bytes =
      std::min(files_.get_available_bytes(), DiskReserve::min_bytes - reserve_.size()) /
      File::block_size * File::block_size;
  reserve_.resize(reserve_.size() + free_block_bytes);
  return false;
}

void DiskSnapshotBackend::release_reserve_for_snapshot() {
  std::uint64_t retained_bytes = std::min(reserve_.size(), min_reserve_during_snapshot);
  // The part for deletes is released too if the snapshot fits only with it. Otherwise a disk with
  // no free block could journal deletes but never reclaim their space.
  const std::uint64_t available_bytes =
      std::min(files_.get_available_bytes(), UINT64_MAX - reserve_.size()) + reserve_.size();
  const std::uint64_t required_bytes = estimate_write_bytes() + snapshot_overhead_bytes;
  if (required_bytes <= available_bytes)
    retained_bytes = std::min(retained_bytes, available_bytes - required_bytes);
  reserve_.resize(retained_bytes);
}

JournalPosition DiskSnapshotBackend::prepare_journal_start() {
  // A retry reuses the segment that the failed attempt started, so failures consume no disk space.
  const JournalPosition end = journal_.get_end_position();
  const bool is_retry = end.segment > snapshots_.get_first_segment();
  if (is_retry && end.offset < min_segment_bytes_on_retry) {
    journal_.sync();
  } else {
    journal_.rotate_segment();
  }
  return journal_.get_end_position();
}

SnapshotBackend::SnapshotTask DiskSnapshotBackend::begin_snapshot(bool) {
  const std::uint64_t estimated_bytes = estimate_write_bytes() + estimate_compaction_bytes();
  release_reserve_for_snapshot();
  const JournalPosition journal_start = prepare_journal_start();
  std::shared_ptr<engine::CatalogSnapshot> catalog_snapshot = snapshots_.capture_catalog(catalog_);
  imports_.on_snapshot_started();
  journal_bytes_at_start_ = journal_bytes_;
  running_replay_cost_ = replay_cost_meter_.get_total_bytes();
  running_write_bytes_ = estimated_bytes;
  return {catalog_snapshot, [this, catalog_snapshot, journal_start] {
            snapshots_.write(files_, catalog_, *catalog_snapshot, journal_start);
            return true;
          }};
}

void DiskSnapshotBackend::end_snapshot(bool is_published) {
  failed_write_bytes_ = is_published ? 0 : running_write_bytes_.value_or(0);
  running_write_bytes_.reset();
  last_query_time_ = {};
  if (!is_published) return;
  imports_.on_snapshot_published();
  journal_bytes_ -= journal_bytes_at_start_;
  published_replay_cost_ = running_replay_cost_;
}

std::uint64_t DiskSnapshotBackend::get_cached_available_bytes() {
  const auto now = std::chrono::steady_clock::now();
  if (now > last_query_time_ + 100ms ||
      journal_bytes_ - journal_bytes_at_query_ > cached_available_bytes_ / 16) {
    cached_available_bytes_ = files_.get_available_bytes();
    journal_bytes_at_query_ = journal_bytes_;
    last_query_time_ = now;
  }
  return cached_available_bytes_;
}

/// The threshold is reached when reclaimable data occupies half of the originally available space.
bool DiskSnapshotBackend::is_low_on_space(std::uint64_t reclaimable_bytes) {
  return reclaimable_bytes > min_reclaimable_on_full_disk &&
         reclaimable_bytes > get_cached_available_bytes();
}

bool DiskSnapshotBackend::is_journal_too_large() {
  const std::uint64_t bytes_since_start = journal_bytes_ - journal_bytes_at_start_;
  // The margin covers the next write, which is not counted yet.
  const std::uint64_t required_bytes =
      2 * running_write_bytes_.value_or(0) + DiskReserve::min_bytes;
  return journal_bytes_ > catalog_.get_used_bytes() + 2 * min_reclaimable_bytes_ ||
         (bytes_since_start > min_reclaimable_on_full_disk &&
          get_cached_available_bytes() < required_bytes);
}

}  // namespace bloomsrv::storage
