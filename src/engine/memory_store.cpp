#include "engine/memory_store.hpp"

#include <algorithm>

namespace bloomsrv::engine {
namespace {

using namespace std::chrono_literals;

/// Returns whether `mutation` only adds or removes items, and creates no filter with a deadline.
bool can_share_lock(const Mutation& mutation) {
  const auto* const item_mutation = std::get_if<ItemMutation>(&mutation);
  if (item_mutation == nullptr || is_claim(&mutation)) return false;
  const std::optional<FilterSpec>& spec = item_mutation->if_missing;
  return !spec || (!spec->ttl && spec->settings.window_seconds == 0);
}

bool has_only_item_mutations(const BatchExecutor& executor) {
  return !executor.has_transaction() &&
         std::ranges::all_of(executor.get_slice(), [](const Operation& operation) {
           return operation.get_mutation() == nullptr ? !operation.is_read_of<BeginBackup>()
                                                      : can_share_lock(*operation.get_mutation());
         });
}

bool is_multi_filter_import(const BatchExecutor& executor) {
  const auto* const import = executor.get_only<Import>();
  return import != nullptr && import->staged_filters->size() > 1;
}

}  // namespace

MemoryStore::MemoryStore(std::uint64_t max_memory, std::uint64_t seed, Clock clock)
    : Store(max_memory, std::move(clock)) {
  catalog_.reset({seed, max_memory});
  timekeeper_.resume();
  store_thread_ = std::jthread([this] { run_store_thread(); });
}

MemoryStore::~MemoryStore() {
  is_stopping_ = true;
  queue_.get_jobs().notify_consumer();
  store_thread_ = {};
  queue_.join_helpers();
}

void MemoryStore::try_run_inline(Job& job) {
  BatchExecutor& executor = job.executor;
  if (executor.awaits_save()) return executor.complete_save(Status::not_durable);
  if (!executor.has_writes() && !executor.has_transaction()) run_without_record(job, false);
  if (!executor.is_slice_done() && queued_job_count_ == 0 && !is_multi_filter_import(executor) &&
      !queue_.is_large_merge(job) && !executor.is_blocked_by_bulk(catalog_))
    apply_job(job);
}

void MemoryStore::enqueue(Job& job) {
  ++queued_job_count_;
  Store::enqueue(job);
}

void MemoryStore::apply_job(Job& job) {
  // Adds and removes share the lock. A deadline moves earlier only under the exclusive lock, so
  // under the shared lock a tick that is not due cannot become due.
  std::shared_lock shared_lock(apply_mutex_, std::defer_lock);
  std::unique_lock exclusive_lock(apply_mutex_, std::defer_lock);
  Tick tick = make_tick();
  if (has_only_item_mutations(job.executor)) shared_lock.lock();
  if (shared_lock && (catalog_.has_bulk_mutation() ||
                      catalog_.get_next_tick_time() <= std::max(tick.now, catalog_.get_time()))) {
    shared_lock.unlock();
  }
  if (!shared_lock) {
    exclusive_lock.lock();
    tick = make_tick();
  }
  try {
    catalog_.apply(tick);
    job.executor.run(catalog_, *this);
  } catch (const std::bad_alloc&) {
    job.executor.reject_mutations(Status::out_of_memory, *this);
  }
}

void MemoryStore::apply_internal_mutations() try {
  const std::lock_guard exclusive_lock(apply_mutex_);
  for (const Mutation& mutation : collect_internal_mutations()) catalog_.apply(mutation);
} catch (const std::bad_alloc&) {
  // The mutations are still due, so the next iteration tries again.
}

void MemoryStore::run_store_thread() {
  while (!is_stopping_) {
    queue_.get_jobs().wait_for_notification(is_tick_due() ? 0ms : 100ms);
    for (Job* job : queue_.take_group(true)) {
      apply_job(*job);
      --queued_job_count_;
      job->on_done();
    }
    if (is_tick_due() || timekeeper_.poll_update()) apply_internal_mutations();
    limit_exports();
  }
}

}  // namespace bloomsrv::engine
