#include "engine/write_queue.hpp"

#include <spdlog/spdlog.h>

#include <cassert>

namespace bloomsrv::engine {
namespace {

// About 10 ms of applying, so that one commit delays no other for long.
constexpr std::size_t group_cost_limit = 4 * slice_cost_limit;

}  // namespace

void WriteQueue::push(Job& job) {
  BatchExecutor& executor = job.executor;
  if (auto* const import = executor.get_only<Import>()) {
    prepare_on_helper(job, [this, &executor, import] {
      // The first call is slow for a restore, so it must not be the store thread's.
      find_large_merges(executor.get_only_mutation(), store_.get_catalog());
      if (const Status status = delegate_.stage_import(*import); status != Status::ok)
        executor.reject(status);
    });
  } else if (executor.has_large_atomic_work()) {
    prepare_on_helper(job, [this, &executor] { executor.hash_items(store_.get_catalog()); });
  } else {
    jobs_.push(&job);
  }
}

void WriteQueue::prepare_on_helper(Job& job, std::move_only_function<void()> prepare) {
  auto run_helper = [this, &job, prepare = std::move(prepare)]() mutable {
    try {
      prepare();
    } catch (const std::bad_alloc&) {
      job.executor.reject(Status::out_of_memory);
    }
    job.enqueue_time = get_uptime();
    jobs_.push(&job);
  };
  const MutexLock lock(helpers_mutex_);
  std::erase_if(helpers_, [](const std::future<void>& helper) {
    return helper.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  try {
    helpers_.push_back(std::async(std::launch::async, std::move(run_helper)));
  } catch (const std::system_error& error) {
    spdlog::error("write rejected: cannot start helper thread: {}", error.what());
    job.executor.reject(Status::out_of_memory);
    jobs_.push(&job);
  }
}

void WriteQueue::join_helpers() {
  const MutexLock lock(helpers_mutex_);
  helpers_.clear();
}

bool WriteQueue::is_large_merge(const Job& job) const {
  return !find_large_merges(job.executor.get_only_mutation(), store_.get_catalog()).empty();
}

bool WriteQueue::waits_for_merge(const Job& job) const {
  if (job.is_merging) return true;
  for (const PendingMerge& merge : merges_) {
    for (const Mutation& mutation : job.executor.get_mutations()) {
      if (get_names(mutation).any_of([&](auto name) { return merge.names.contains(name); }))
        return true;
    }
  }
  return false;
}

std::vector<Job*> WriteQueue::take_drafted_merges() {
  assert(store_thread_checker_.is_owner_thread());
  if (merges_.empty()) return {};
  std::vector<Job*> drafted_jobs =
      jobs_.take_if([](Job* job) { return std::exchange(job->is_merging, false); });
  std::erase_if(merges_, [&](const PendingMerge& merge) {
    return std::ranges::contains(drafted_jobs, merge.job);
  });
  return drafted_jobs;
}

std::vector<Job*> WriteQueue::take_group(bool with_reads, bool is_bulk_stalled) {
  // A drafted merge goes first, before another write can invalidate its draft.
  std::vector<Job*> group = take_drafted_merges();
  const bool has_drafted_merges = !group.empty();
  std::size_t cost = 0;
  bool is_group_closed = false;
  Job* merge_job = nullptr;
  const auto try_take = [&](Job* job) {
    const BatchExecutor& executor = job->executor;
    if (!with_reads && !executor.has_writes() && !executor.is_slice_done()) return false;
    if (!is_bulk_stalled && executor.is_blocked_by_bulk(store_.get_catalog())) return false;
    if (waits_for_merge(*job)) return false;
    // A draft must start when no write to its filters is pending, so its job is taken alone.
    const bool is_merge = is_large_merge(*job);
    is_group_closed |= cost >= group_cost_limit || (is_merge && (cost != 0 || has_drafted_merges));
    if (is_group_closed) return false;
    if (is_merge) merge_job = job;
    // An incremental job ends the group, so that the next group sees which jobs it blocks.
    cost += is_merge || executor.is_incremental() ? group_cost_limit : executor.get_cost();
    return true;
  };
  for (Job* job : jobs_.take_if(try_take))
    job == merge_job ? begin_merge(*job) : group.push_back(job);
  if (is_group_closed) jobs_.notify_consumer();
  return group;
}

void WriteQueue::begin_merge(Job& job) {
  delegate_.await_taken_jobs();
  Mutation& mutation = *job.executor.get_only_mutation();
  PendingMerge& pending = merges_.emplace_back(PendingMerge{&job, {}});
  std::uint64_t bytes = 0;
  for (const PlannedMerge& merge : find_large_merges(&mutation, store_.get_catalog())) {
    for (const std::string_view name : merge.names) pending.names.emplace(name);
    bytes += merge.estimate_bytes();
  }
  job.is_merging = true;
  prepare_on_helper(job, [this, &mutation, bytes] {
    // The reservation ends here, because applying the merge reserves the same memory.
    MemoryReservation reservation(store_);
    draft_merges(mutation, store_.get_catalog(), reservation);
    if (std::holds_alternative<Merge>(mutation)) delegate_.announce_merge(mutation, bytes);
  });
}

}  // namespace bloomsrv::engine
