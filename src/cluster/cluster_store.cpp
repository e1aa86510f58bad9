#include "cluster/cluster_store.hpp"

#include <spdlog/spdlog.h>

#include <cassert>
#include <utility>

#include "cluster/postgres_directory.hpp"
#include "cluster/schema.hpp"
#include "operations/identity.hpp"
#include "storage/journal/mutation_codec.hpp"
#include "storage/snapshot/filter_streams.hpp"

namespace bloomsrv::cluster {
namespace {

using namespace std::chrono_literals;
using engine::get_uptime;
using engine::Instant;
using engine::Job;
using engine::Status;

// The interval between syncs while the replica has no lease.
constexpr Instant idle_period = 500ms;
// How long a job waits for a catch-up or for its commit to begin.
constexpr Instant job_timeout = 2s;
// That timeout while the replica is applying a large frame.
constexpr Instant busy_job_timeout = 30s;
// A smaller import or merge takes the other replicas less time than announcing it would.
constexpr std::uint64_t min_bytes_to_announce = 64 << 20;
// A frame is retried for this long, which covers a quick failover.
constexpr Instant commit_retry_timeout = 5s;
// A slower sync leaves too much uncertainty about when the database read its clock.
constexpr Instant max_clock_sample_duration = 250ms;
// While any filter or claim has a deadline, a running cluster journals a tick at least this often.
// A replica that finds a gap of twice this at its start concludes that the whole cluster was down.
constexpr std::chrono::milliseconds max_tick_interval = 5s;
// An import of this many filters takes as long to load as one of `min_bytes_to_announce`.
constexpr std::size_t min_filter_count_to_announce = 10'000;

}  // namespace

ClusterStore::ClusterStore(ClusterOptions options)
    : Store(options.max_memory, {.read =
                                     [this] {
                                       const Time since_boot = get_uptime() / 1ms;
                                       return engine::MachineTime{wall_offset_ + since_boot,
                                                                  since_boot};
                                     },
                                 // PostgreSQL does not report the state of its clock.
                                 .is_synchronized = [] { return false; }}),
      options_(std::move(options)),
      replica_id_(static_cast<std::int64_t>(engine::make_random_seed())),
      lease_policy_(options_.lease_duration),
      replica_(prepare_database(), catalog_, apply_mutex_, options_.max_memory),
      preloader_(options_, *this),
      snapshots_(options_, catalog_),
      scheduler_(snapshots_, catalog_, options_.min_snapshot_journal_bytes, options_.max_memory,
                 get_working_memory_limits().share_bytes / 2),
      store_thread_([this](const std::stop_token& stop) { run_store_thread(stop); }) {
  timer_.run_every(100ms, [this] { reject_overdue_jobs(); });
}

ClusterStore::~ClusterStore() {
  store_thread_.request_stop();
  queue_.get_jobs().notify_consumer();
  store_thread_.join();
  queue_.join_helpers();
  snapshots_.cancel_snapshot();
}

JournalHead ClusterStore::prepare_database() {
  SharedJournal journal(options_, replica_id_, {});
  create_schema(journal.get_connection(), options_);
  return journal.read_head();
}

/// Even a write with no effect goes through the journal, which orders it with the other replicas'
/// writes.
void ClusterStore::try_run_inline(Job& job) {
  if (job.executor.has_writes()) return;
  const Instant arrival_time = get_uptime();
  lease_policy_.record_read(arrival_time);
  const std::shared_lock lock(read_mutex_);
  if (freshness_.covers(arrival_time)) run_without_record(job, false);
}

void ClusterStore::enqueue(Job& job) {
  job.enqueue_time = get_uptime();
  Store::enqueue(job);
}

Status ClusterStore::stage_import(engine::Import& import) try {
  if (get_unavailable_reason()) return Status::replica_stale;
  postgres::Connection connection(options_.url, 30s);
  PostgresDirectory directory = PostgresDirectory::make_directory(connection, true);
  storage::write_import(directory, directory.get_id(), import);
  if (import.extent.size >= min_bytes_to_announce ||
      import.staged_filters->size() >= min_filter_count_to_announce)
    cluster::announce_mutation(connection, import, replica_id_);
  directory.mark_complete();
  return Status::ok;
} catch (const std::runtime_error& error) {
  spdlog::error("import rejected: {}", error.what());
  return Status::replica_stale;
}

void ClusterStore::announce_merge(const engine::Mutation& merge, std::uint64_t bytes) try {
  if (bytes < min_bytes_to_announce) return;
  postgres::Connection connection(options_.url, 30s);
  cluster::announce_mutation(connection, merge, replica_id_);
} catch (const postgres::Error& error) {
  spdlog::warn("cannot announce a large merge to the other replicas: {}", error.what());
}

std::optional<std::string> ClusterStore::get_unavailable_reason() const {
  const MutexLock lock(mutex_);
  if (!unavailable_reason_ &&
      get_uptime() < std::max(last_sync_time_.load(), replica_.get_last_busy_time()) + job_timeout)
    return std::nullopt;
  return "This replica is not up to date: " +
         unavailable_reason_.value_or("it has not caught up for 2 s");
}

void ClusterStore::run_store_thread(const std::stop_token& stop) {
  for (Instant retry_delay{}; !sleep_unless_stopped(stop, retry_delay);) {
    const Instant start_time = get_uptime();
    try {
      SharedJournal journal(options_, replica_id_, stop);
      // This reports another schema version as such, before a query fails on a missing function.
      journal.read_head();
      limit_election_.reset_session();
      if (!replica_.is_valid()) replica_.load_snapshot(journal);
      for (; !stop.stop_requested(); wait_for_next_sync()) {
        sync_journal(journal);
        retry_delay = {};
      }
    } catch (const std::exception& error) {
      if (stop.stop_requested()) return;
      handle_sync_error(error);
      // A load that keeps failing must not keep the database busy.
      const bool is_repeated_load_failure =
          retry_delay != 0s && dynamic_cast<const postgres::Error*>(&error) == nullptr;
      retry_delay = std::max(std::clamp<Instant>(2 * retry_delay, 5ms, 500ms),
                             is_repeated_load_failure ? 4 * (get_uptime() - start_time) : 0s);
    }
  }
}

/// With a lease of Δ, a sync starts every Δ / 2, so that no read has to wait for one.
void ClusterStore::wait_for_next_sync() {
  const Instant lease = lease_policy_.get_requested_duration(get_uptime());
  Instant period = lease != 0s ? std::min(lease / 2, idle_period) : idle_period;
  // The other replicas' writes wait for a lease until a sync has released it.
  if (lease != freshness_.get_delta()) period = {};
  if (scheduler_.has_jobs() || queue_.is_merging()) period = std::min<Instant>(period, 20ms);
  if (is_tick_due() || (!queue_.get_jobs().empty() && !queue_.is_merging())) period = {};
  queue_.get_jobs().wait_for_notification(sync_start_time_ + period - get_uptime());
}

void ClusterStore::sync_journal(SharedJournal& journal) {
  for (Job* job : scheduler_.collect_finished_jobs()) job->on_done();
  // A replica that is far behind catches up first, while its writes can still be rejected safely.
  if (!pending_ && !get_unavailable_reason()) build_pending_frame();
  sync_start_time_ = get_uptime();
  const bool has_frame = pending_.has_value();
  SyncResult sync_result = commit_frame(journal);
  const Instant commit_time = get_uptime();
  if (has_frame) {
    const Instant lease_wait = engine::Freshness::add_drift_margin(sync_result.max_other_lease);
    reply_release_time_ = std::max(reply_release_time_.load(), commit_time + lease_wait);
  }
  catch_up(journal, sync_result);
  update_clock(sync_result.head, commit_time);
  renew_freshness();
  update_memory_limit(journal);
  mark_available(sync_result.head);
  // A due tick must precede the reads, and every frame starts with one.
  if (has_frame || !is_filter_tick_due()) run_reads();
  limit_exports();
  start_snapshot_if_due(sync_result.head);
}

void ClusterStore::catch_up(SharedJournal& journal, SyncResult& sync_result) {
  replica_.apply_frames(
      journal, sync_result, preloader_, [&] { apply_own_frame(); },
      [&] { scheduler_.throttle_writes(); });
  preloader_.update_tasks(sync_result.announcements);
}

void ClusterStore::renew_freshness() {
  freshness_.record_catch_up(sync_start_time_);
  last_sync_time_ = get_uptime();
  lease_policy_.record_sync_duration(last_sync_time_.load() - sync_start_time_);
}

void ClusterStore::update_memory_limit(SharedJournal& journal) {
  if (has_set_memory_limit_) limit_election_.log_limit_change(catalog_.get_max_memory());
  if (limit_election_.poll_election(journal.get_connection(), catalog_.get_max_memory()))
    has_set_memory_limit_ = false;
}

void ClusterStore::mark_available(const JournalHead& head) {
  const MutexLock lock(mutex_);
  if (!std::exchange(unavailable_reason_, std::nullopt)) return;
  last_logged_error_.clear();
  spdlog::info("up to date at entry {}", head.log_position.position);
}

void ClusterStore::start_snapshot_if_due(const JournalHead& head) {
  snapshots_.update_head(head, replica_.get_total_replay_cost());
  if (scheduler_.is_due()) scheduler_.start_snapshot();
}

/// Derives elapsed time from the database's clock, on which all replicas agree. If that clock
/// steps, the replica keeps its own count, and journals a new reading for the others.
void ClusterStore::update_clock(const JournalHead& head, Instant commit_time) {
  const std::uint32_t reboot_count = catalog_.get_clock_state().reboot_count;
  const bool is_timeline_known = known_reboot_count_ == reboot_count;
  if (is_timeline_known && commit_time - sync_start_time_ > max_clock_sample_duration) return;
  wall_offset_ = head.now - commit_time / 1ms - 1;
  if (!known_reboot_count_) {
    timekeeper_.resume(catalog_.get_next_tick_time() == never ? never
                                                              : 2 * max_tick_interval.count());
  } else if (!is_timeline_known || !timekeeper_.is_reading_outdated()) {
    // A replica that was cut off while another deferred the downtime must not count it again.
    timekeeper_.adopt_reading();
  }
  known_reboot_count_ = reboot_count;
}

void ClusterStore::build_pending_frame() {
  PendingCommit pending_commit{{}, queue_.take_group(false)};
  // The limit decides which mutations succeed, so all replicas use one. See MemoryLimitElection.
  has_set_memory_limit_ |= catalog_.get_max_memory() == max_memory_;
  pending_commit.internal_mutations = collect_internal_mutations();
  const bool is_heartbeat_due =
      catalog_.get_next_tick_time() != never &&
      get_elapsed_time() - catalog_.get_time() >= max_tick_interval.count();
  if (pending_commit.jobs.empty() && has_set_memory_limit_ &&
      pending_commit.internal_mutations.size() == 1 && !is_tick_due() && !is_heartbeat_due) {
    return;
  }
  if (!has_set_memory_limit_)
    pending_commit.internal_mutations.emplace_back(engine::SetMemoryLimit{max_memory_});

  // Stored first, so that the jobs are completed even if the encoding throws.
  pending_ = std::move(pending_commit);
  PendingFrame& frame = pending_->frame;
  for (const engine::Mutation& mutation : pending_->internal_mutations)
    storage::write_record(mutation, frame.payload);
  for (const Job* job : pending_->jobs) {
    storage::write_record(job->executor, frame.payload);
    if (const auto* const import = job->executor.get_only<engine::Import>()) {
      frame.import_directory_ids.push_back(static_cast<std::int64_t>(import->extent.file));
      frame.import_bytes += static_cast<std::int64_t>(import->extent.size);
    }
  }
  frame.append_checksum();
  frame.id = engine::format_id(engine::make_random_id());
}

SyncResult ClusterStore::commit_frame(SharedJournal& journal) {
  // A shorter lease must take effect here before the other replicas can learn of it.
  freshness_.set_delta(lease_policy_.get_requested_duration(sync_start_time_));
  if (pending_) ++pending_->attempt_count;
  SyncResult sync_result = journal.sync_journal(replica_.get_position(), freshness_.get_delta(),
                                                pending_ ? &pending_->frame : nullptr);
  if (pending_ && !sync_result.head.is_frame_appended && pending_->attempt_count == 1) {
    // The frame is certainly not in the journal, so its jobs can wait for the coming reload.
    const std::optional<PendingCommit> unsent = std::exchange(pending_, std::nullopt);
    for (Job* job : unsent->jobs) queue_.get_jobs().push(job);
  }
  return sync_result;
}

void ClusterStore::apply_own_frame() {
  assert(pending_ && !apply_mutex_.try_lock_shared());
  for (const engine::Mutation& mutation : pending_->internal_mutations) catalog_.apply(mutation);
  Jobs jobs_with_replies;
  Jobs unfinished_jobs;
  for (Job* job : pending_->jobs) {
    const std::size_t completed_count_before = job->executor.get_completed_count();
    job->executor.run(catalog_, *this);
    // An operation that continues in the next slice has nothing to acknowledge yet.
    (job->executor.get_completed_count() != completed_count_before ? jobs_with_replies
                                                                   : unfinished_jobs)
        .push_back(job);
  }
  pending_.reset();
  has_set_memory_limit_ = true;
  for (Job* job : unfinished_jobs) job->on_done();
  release_after_commit(std::move(jobs_with_replies));
}

void ClusterStore::run_reads() {
  for (Job* job : queue_.get_jobs().take_if([&](const Job* waiting) {
         return !waiting->executor.has_writes() && !waiting->executor.is_slice_done() &&
                freshness_.covers(waiting->enqueue_time) &&
                !waiting->executor.is_blocked_by_bulk(catalog_);
       })) {
    if (job->executor.awaits_save()) {
      scheduler_.enqueue_save_job(*job);
    } else {
      job->executor.run(catalog_, *this);
      job->on_done();
    }
  }
}

void ClusterStore::release_after_commit(Jobs jobs) {
  if (jobs.empty()) return;
  auto release = [jobs = std::move(jobs)] {
    for (Job* job : jobs) job->on_done();
  };
  const Instant wait = reply_release_time_.load() - get_uptime();
  wait > 0s ? timer_.run_after(wait, std::move(release)) : release();
}

void ClusterStore::reject_jobs(const Jobs& jobs, Status status) {
  for (Job* job : jobs) job->executor.reject(status);
  // The reply may acknowledge an earlier slice that succeeded.
  release_after_commit(jobs);
}

void ClusterStore::reject_overdue_jobs() {
  const Instant now = get_uptime();
  const bool is_busy =
      now < replica_.get_last_busy_time() + job_timeout && !get_unavailable_reason();
  const Instant timeout = is_busy ? busy_job_timeout : job_timeout;
  // A merge with a draft stays, since its filters are closed to writes until it has been taken.
  reject_jobs(queue_.get_jobs().take_if([&](const Job* job) {
    return now > job->enqueue_time + timeout && !job->is_merging &&
           !(is_busy && job->executor.awaits_bulk());
  }),
              Status::replica_stale);
}

void ClusterStore::handle_sync_error(const std::exception& error) {
  const auto* const database_error = dynamic_cast<const postgres::Error*>(&error);
  {
    const MutexLock lock(mutex_);
    unavailable_reason_ =
        database_error != nullptr ? database_error->get_public_message() : error.what();
  }
  if (std::exchange(last_logged_error_, error.what()) != error.what()) {
    spdlog::error("{}: {}", replica_.is_valid() ? "cut off" : "reloading", error.what());
  }
  // After a reload it is unknown whether the snapshot includes the frame.
  if (pending_ && (!replica_.is_valid() || pending_->attempt_count == 0 ||
                   get_uptime() > pending_->creation_time + commit_retry_timeout)) {
    reject_jobs(std::exchange(pending_, std::nullopt)->jobs, Status::commit_unknown);
  }
  reject_jobs(queue_.take_drafted_merges(), Status::replica_stale);
  for (Job* job : scheduler_.reject_queued_jobs(Status::replica_stale)) job->on_done();
  if (!replica_.is_valid()) {
    const std::lock_guard lock(read_mutex_);
    freshness_.invalidate();
    snapshots_.cancel_snapshot();
  }
  for (Job* job : scheduler_.collect_finished_jobs(!replica_.is_valid())) job->on_done();
  if (replica_.is_valid()) return;
  preloader_.clear();
  replica_.unload_filters();
}

}  // namespace bloomsrv::cluster
