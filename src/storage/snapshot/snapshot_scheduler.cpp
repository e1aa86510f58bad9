#include "storage/snapshot/snapshot_scheduler.hpp"

#include <spdlog/spdlog.h>

#include <cassert>
#include <utility>

namespace bloomsrv::storage {
namespace {

using namespace std::chrono_literals;

constexpr auto retry_delay = 10s;
// A lower replay cost is under 20 ms, which is within the noise of its measurement.
constexpr std::uint64_t min_replay_cost = 1 << 20;

/// Sets `status` as the result of each job, and moves the jobs out of `jobs`.
std::vector<Job*> complete_save_jobs(std::vector<Job*>& jobs, Status status) {
  for (Job* job : jobs) job->executor.complete_save(status);
  return std::exchange(jobs, {});
}

}  // namespace

bool SnapshotScheduler::is_due() const {
  // A snapshot cannot hold a BulkMutation that is in progress.
  if (is_running_ || catalog_.has_bulk_mutation()) return false;
  if (!queued_jobs_.empty() || is_forced_) return true;
  const std::uint64_t used_bytes = catalog_.get_used_bytes();
  const std::uint64_t deleted_bytes =
      std::max(backend_.get_snapshot_bytes(), used_bytes) - used_bytes;
  const std::uint64_t reclaimable_bytes = backend_.get_journal_bytes() + deleted_bytes;
  const std::uint64_t replay_cost = backend_.get_replay_cost();
  const std::uint64_t cost =
      replay_cost < min_replay_cost ? reclaimable_bytes : std::max(reclaimable_bytes, replay_cost);
  return (cost > std::max(min_reclaimable_bytes_, used_bytes / 2) ||
          backend_.is_low_on_space(reclaimable_bytes)) &&
         std::chrono::steady_clock::now() >= earliest_start_time_;
}

void SnapshotScheduler::start_snapshot() {
  assert(!is_running_);
  assert(!catalog_.has_bulk_mutation());
  earliest_start_time_ = std::chrono::steady_clock::now() + retry_delay;
  is_forced_ = false;
  discarded_bytes_at_start_ = catalog_.get_discarded_bytes();
  SnapshotBackend::SnapshotTask task = backend_.begin_snapshot(!queued_jobs_.empty());
  catalog_snapshot_ = std::move(task.catalog_snapshot);
  try {
    result_ = std::async(std::launch::async, std::move(task.write));
  } catch (const std::system_error&) {
    catalog_snapshot_->close();
    backend_.end_snapshot(false);
    throw std::bad_alloc();
  }
  is_running_ = true;
  active_jobs_.swap(queued_jobs_);
}

std::vector<Job*> SnapshotScheduler::reject_queued_jobs(Status status) {
  return complete_save_jobs(queued_jobs_, status);
}

void SnapshotScheduler::throttle_writes() {
  const auto must_throttle = [&] {
    // The snapshot may still hold filters that have since been cleared or deleted.
    const std::uint64_t retained_bytes = catalog_snapshot_->get_retained_bytes() +
                                         catalog_.get_discarded_bytes() - discarded_bytes_at_start_;
    return retained_bytes > extra_memory_bytes_ + max_memory_ -
                                std::min(max_memory_, catalog_.get_used_bytes()) ||
           backend_.is_journal_too_large();
  };
  while (is_running_ && must_throttle() && result_.wait_for(1ms) == std::future_status::timeout) {
  }
}

std::vector<Job*> SnapshotScheduler::collect_finished_jobs(bool should_wait) {
  if (!is_running_ || (!should_wait && result_.wait_for(0s) == std::future_status::timeout))
    return {};
  Status status = Status::ok;
  bool is_published = false;
  try {
    is_published = result_.get();
  } catch (const std::exception& error) {
    status = Status::unavailable;
    ++failure_count_;
    spdlog::error("a snapshot failed, and the journal is kept: {}", error.what());
  }
  std::exchange(catalog_snapshot_, {})->close();
  backend_.end_snapshot(is_published);
  earliest_start_time_ = std::chrono::steady_clock::now() + (is_published ? 0s : retry_delay);
  success_count_ += is_published ? 1 : 0;
  is_running_ = false;
  return complete_save_jobs(active_jobs_, status);
}

}  // namespace bloomsrv::storage
