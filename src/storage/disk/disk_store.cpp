#include "storage/disk/disk_store.hpp"

#include <spdlog/spdlog.h>

#include <cassert>
#include <format>
#include <utility>

#include "engine/lanes.hpp"
#include "storage/journal/mutation_codec.hpp"
#include "util/timer.hpp"

namespace bloomsrv::storage {
namespace {

using namespace std::chrono_literals;

constexpr auto maintenance_interval = 100ms;
// A snapshot of this size is always worth writing at a stop, since it takes almost no time.
constexpr std::uint64_t trivial_snapshot_bytes = 1 << 20;
// A cheaper group takes about as long to apply as to pass to another thread.
constexpr std::size_t min_cost_to_overlap = 6 << 10;
// A group has too little work for more lanes.
constexpr unsigned max_lane_count = 16;

bool can_free_disk_space(const Mutation& mutation) {
  const auto* const expire = std::get_if<engine::Expire>(&mutation);
  const auto* const expiry = expire != nullptr ? &expire->expiry : nullptr;
  const auto* const ttl = std::get_if<std::chrono::milliseconds>(expiry);
  const auto* const date = std::get_if<engine::ExpiryDate>(expiry);
  return std::holds_alternative<engine::Delete>(mutation) ||
         std::holds_alternative<engine::DeleteAll>(mutation) ||
         std::holds_alternative<engine::Clear>(mutation) || (ttl != nullptr && *ttl == 0ms) ||
         (date != nullptr && date->date == 0ms);
}

bool has_writes(const Job* job) { return job->executor.has_writes(); }

}  // namespace

DiskStore::DiskStore(std::unique_ptr<FileSystem> files, const DiskOptions& options,
                     engine::Clock clock)
    : Store(options.max_memory, std::move(clock)),
      files_(std::move(files)),
      options_(options),
      was_new_(initialise_if_new(*files_, options.max_memory)),
      imports_(*files_),
      recovered_(recover_catalog(*files_, snapshots_, imports_, catalog_)),
      journal_(*files_, recovered_.position),
      backend_(*files_, snapshots_, imports_, catalog_, journal_, recovered_,
               options.min_snapshot_journal_bytes),
      scheduler_(backend_, catalog_, options.min_snapshot_journal_bytes, options.max_memory,
                 get_working_memory_limits().share_bytes / 2),
      lane_workers_(std::clamp(options.thread_count, 1U, max_lane_count) - 1) {
  // A killed process may not have synced the rename of the manifest that was just read.
  files_->sync();
  snapshots_.remove_unused_files(*files_);
  imports_.remove_unused_files();
  if (recovered_.torn_bytes != 0) {
    spdlog::warn("dropped {} bytes of unfinished writes from the end of the journal",
                 recovered_.torn_bytes);
  }
  spdlog::info(
      "data directory {} {}", files_->get_path(""),
      was_new_ ? "is new" : std::format("holds {} filters", catalog_.get_registry().size()));
  if (catalog_.get_used_bytes() > options.max_memory) {
    spdlog::warn("the filters take more than --max-memory, so none can be created or grow");
  }
  catalog_.reset_claim_counters();
  timekeeper_.resume();
  // /readyz fails until this probe succeeds.
  if (health_.try_write([&] { journal_.probe_disk_space(); }) == Status::ok &&
      !backend_.adjust_reserve()) {
    health_.record_failure(Status::disk_full, "the disk is full", false);
  }
  run_maintenance();
  is_serving_ = true;
  if (options.sync == SyncPolicy::second) {
    sync_thread_ = std::jthread([this](const std::stop_token& stop) { sync_every_second(stop); });
  }
  store_thread_ = std::jthread([this] { run_store_thread(); });
}

DiskStore::~DiskStore() {
  queue_.join_helpers();
  is_stopping_ = true;
  queue_.get_jobs().notify_consumer();
  store_thread_ = {};
  queue_.join_helpers();
}

void DiskStore::try_run_inline(Job& job) { run_without_record(job, !health_.is_broken()); }

Status DiskStore::stage_import(Import& import) try {
  if (health_.is_full()) return Status::disk_full;
  imports_.write_filters(import);
  return Status::ok;
} catch (const std::system_error& error) {
  spdlog::error("import rejected: {}", error.what());
  return WriteHealth::to_status(error);
}

void DiskStore::run_store_thread() {
  pthread_setname_np(pthread_self(), "journal");
  while (!is_stopping_ || !queue_.get_jobs().empty() || queue_.is_merging() ||
         scheduler_.has_jobs()) {
    const bool needs_tick_now = is_tick_due() && !has_tick_failed_;
    queue_.get_jobs().wait_for_notification(needs_tick_now ? 0ms
                                            : scheduler_.has_jobs() || is_stopping_
                                                ? 5ms
                                                : maintenance_interval);
    if (std::vector<Job*> group = queue_.take_group(true, has_tick_failed_ || health_.is_broken());
        !group.empty() || needs_tick_now)
      commit_group(std::move(group));
    if (std::chrono::steady_clock::now() >= next_maintenance_time_) run_maintenance();
    poll_snapshots();
  }
  save_and_stop();
}

/// Returns the mutations that precede the clients' records in a frame. The memory limit decides
/// which mutations succeed, so a replay must find it in the journal.
std::vector<Mutation> DiskStore::collect_frame_prelude() {
  // A start must not expose part of a BulkMutation, and a full disk has no space for many
  // increments.
  const bool completes_bulk = !is_serving_ || health_.is_full();
  std::vector<Mutation> mutations = collect_internal_mutations(
      completes_bulk ? engine::ResumeBulk{engine::ResumeBulk::unlimited} : engine::ResumeBulk{});
  if (catalog_.get_max_memory() != max_memory_)
    mutations.emplace_back(engine::SetMemoryLimit{max_memory_});
  return mutations;
}

void DiskStore::commit_group(std::vector<Job*> group) {
  if (!group.empty() && !is_tick_due() && std::ranges::none_of(group, has_writes))
    return apply_on_store_thread({}, group, Status::ok);
  if (health_.is_full()) return commit_on_full_disk(std::move(group));
  scheduler_.throttle_writes();
  const std::vector<Mutation> internal_mutations = collect_frame_prelude();
  const Status journal_status = write_frame(internal_mutations, group);
  if (journal_status == Status::disk_full) return commit_on_full_disk(std::move(group));
  if (journal_status != Status::ok || !should_overlap_apply(internal_mutations, group))
    return apply_on_store_thread(internal_mutations, group, journal_status);
  applier_.start([this, internal_mutations, jobs = std::move(group)] {
    apply_group(internal_mutations, jobs, Status::ok);
  });
}

/// Returns whether the applier thread should apply `group`. Item mutations and a tick change
/// nothing that journaling the next group depends on. A due tick is applied here, since the store
/// thread would otherwise journal more ticks until it had run.
bool DiskStore::should_overlap_apply(const std::vector<Mutation>& internal_mutations,
                                     const std::vector<Job*>& group) {
  if (internal_mutations.size() != 1 || is_tick_due()) return false;
  const std::optional cost = engine::get_item_only_cost(group);
  return cost &&
         (applier_.is_busy() || (*cost >= min_cost_to_overlap && !queue_.get_jobs().empty()));
}

/// Commits only the mutations that free space, which may use the reserve. A snapshot then returns
/// that space to the file system.
void DiskStore::commit_on_full_disk(std::vector<Job*> group) {
  const auto first_rejected = std::stable_partition(group.begin(), group.end(), [](const Job* job) {
    return std::ranges::all_of(job->executor.get_mutations(), can_free_disk_space);
  });
  apply_on_store_thread({}, {first_rejected, group.end()}, Status::disk_full);
  group.erase(first_rejected, group.end());
  const bool has_deletes = std::ranges::any_of(group, has_writes);
  if (!has_deletes && !is_tick_due()) return apply_on_store_thread({}, group, Status::ok);

  const std::vector<Mutation> internal_mutations = collect_frame_prelude();
  Status journal_status = write_frame(internal_mutations, group);
  // Ticks alone must not exhaust the reserve, or no delete could follow them.
  const std::uint64_t min_reserve_bytes =
      has_deletes || catalog_.has_bulk_mutation() ? 0 : DiskReserve::min_bytes / 8;
  while (journal_status == Status::disk_full &&
         backend_.get_reserve().release_chunk(min_reserve_bytes))
    journal_status = write_frame(internal_mutations, group);
  apply_on_store_thread(internal_mutations, group, journal_status);
  if (journal_status == Status::ok && has_deletes) scheduler_.request_snapshot();
}

Status DiskStore::write_frame(const std::vector<Mutation>& internal_mutations,
                              const std::vector<Job*>& group) {
  const Status status = health_.try_write([&] {
    std::string& frame = journal_.begin_frame();
    for (const Mutation& mutation : internal_mutations) write_record(mutation, frame);
    for (const Job* job : group) write_record(job->executor, frame);
    backend_.add_journal_bytes(journal_.commit_frame(options_.sync == SyncPolicy::always));
  });
  has_tick_failed_ = status != Status::ok;
  return status;
}

void DiskStore::apply_on_store_thread(const std::vector<Mutation>& internal_mutations,
                                      const std::vector<Job*>& group, Status journal_status) {
  applier_.wait();
  apply_group(internal_mutations, group, journal_status);
}

/// Runs the jobs' reads, and their mutations if `journal_status` is ok, and completes the jobs. An
/// exception terminates the process, since other lanes would continue. A restart loses nothing.
// NOLINTNEXTLINE(bugprone-exception-escape)
void DiskStore::apply_group(const std::vector<Mutation>& internal_mutations,
                            const std::vector<Job*>& group, Status journal_status) noexcept {
  const std::uint64_t discarded_before = catalog_.get_discarded_bytes();
  std::unique_lock apply_lock(apply_mutex_);
  journal_status = apply_if_journaled(journal_status, [&] {
    for (const Mutation& mutation : internal_mutations) catalog_.apply(mutation);
  });
  if (lane_workers_.empty() || group.size() < 2 || catalog_.has_bulk_mutation()) {
    run_jobs(group, journal_status);
  } else {
    const auto lanes = engine::partition_jobs(group, catalog_, lane_workers_.size() + 1);
    for (std::size_t i = 1; i < lanes.size(); ++i)
      lane_workers_[i - 1].start([&, i] { run_jobs(lanes[i], journal_status); });
    run_jobs(lanes.front(), journal_status);
    for (Worker& worker : lane_workers_) worker.wait();
  }
  apply_lock.unlock();
  if (catalog_.get_discarded_bytes() != discarded_before) limit_exports();
}

void DiskStore::run_jobs(const std::vector<Job*>& jobs, Status journal_status) {
  assert(!apply_mutex_.try_lock_shared() && "the group's thread holds the lock exclusively");
  for (Job* job : jobs) {
    engine::BatchExecutor& executor = job->executor;
    if (executor.awaits_save()) {
      scheduler_.enqueue_save_job(*job);
      continue;
    }
    if (const Import* const import = executor.get_only<Import>())
      update_import_files(*import, journal_status);
    journal_status = apply_if_journaled(journal_status, [&] { executor.run(catalog_, *this); });
    executor.reject_mutations(journal_status, *this);
    job->on_done();
  }
}

/// Calls `apply_mutation` if `journal_status` is ok. Returns the status for it and for later
/// mutations.
Status DiskStore::apply_if_journaled(Status journal_status,
                                     const std::function<void()>& apply_mutation) try {
  if (journal_status != Status::ok) return journal_status;
  if (has_skipped_mutation_) return Status::commit_unknown;
  backend_.get_replay_cost_meter().measure_call(apply_mutation);
  return Status::ok;
} catch (const std::bad_alloc&) {
  // Continuing would make memory differ from the state that a restart recovers.
  has_skipped_mutation_ = true;
  health_.record_failure(Status::unavailable, "the system has no memory for a journaled mutation",
                         true);
  return Status::commit_unknown;
}

void DiskStore::update_import_files(const Import& import, Status journal_status) {
  if (journal_status == Status::ok) {
    imports_.mark_journaled(import.extent);
    backend_.add_journal_bytes(import.extent.size);
  } else if (!health_.is_broken()) {
    imports_.remove_unjournaled(import.extent);
  }
}

void DiskStore::run_maintenance() {
  applier_.wait();
  next_maintenance_time_ = std::chrono::steady_clock::now() + maintenance_interval;
  has_tick_failed_ = false;
  limit_exports();
  if (health_.is_broken()) return;
  const bool has_reserve = backend_.adjust_reserve();
  // An unready server receives no writes, so only this probe can detect that the disk has
  // recovered.
  if (health_.get_failure_reason()) {
    if (!has_reserve || scheduler_.get_state().is_snapshot_running ||
        health_.try_write([&] { journal_.probe_disk_space(); }) != Status::ok) {
      return;
    }
    health_.clear_failure();
  }
  if (collect_frame_prelude().size() > 1 || catalog_.get_rules() != Rules::current)
    commit_group({});
  health_.try_write([&] { journal_.write_sync_mark(); });
}

void DiskStore::poll_snapshots() {
  for (Job* job : scheduler_.collect_finished_jobs()) job->on_done();
  if (!scheduler_.is_due()) return;
  applier_.wait();
  const Status status = health_.try_write([&] { scheduler_.start_snapshot(); });
  for (Job* job : scheduler_.reject_queued_jobs(status)) job->on_done();
}

/// Writes a snapshot only if that is no slower than a replay. A byte of journal takes about as long
/// to replay as a byte of filter takes to write.
void DiskStore::save_and_stop() {
  applier_.wait();
  scheduler_.collect_finished_jobs(true);
  // A start resumes from the last tick if the wall clock is then behind.
  is_serving_ = false;
  if (catalog_.get_next_tick_time() != never || catalog_.has_bulk_mutation()) commit_group({});
  health_.try_write([&] {
    journal_.sync();
    journal_.write_sync_mark();
    const std::uint64_t journal_bytes = backend_.get_journal_bytes();
    if (journal_bytes != 0 && !catalog_.has_bulk_mutation() &&
        backend_.estimate_write_bytes() <=
            std::max({journal_bytes, backend_.get_replay_cost(), trivial_snapshot_bytes})) {
      scheduler_.start_snapshot();
    }
  });
  scheduler_.collect_finished_jobs(true);
  backend_.adjust_reserve();
}

void DiskStore::sync_every_second(const std::stop_token& stop) {
  while (!sleep_unless_stopped(stop, 1s) &&
         health_.try_write([&] { journal_.sync(); }) == Status::ok) {
  }
}

}  // namespace bloomsrv::storage
