#include "engine/store.hpp"

namespace bloomsrv::engine {

bool Store::run_slice(Job& job) {
  BatchExecutor& executor = job.executor;
  executor.begin_slice(catalog_);
  if (!executor.needs_catalog()) {
    executor.run(catalog_, *this);
    return true;
  }
  if (executor.has_large_atomic_work()) return false;
  executor.hash_items(catalog_);
  if (!executor.is_slice_done()) try_run_inline(job);
  return executor.is_slice_done();
}

void Store::run_without_record(Job& job, bool may_skip_mutations) {
  std::shared_lock lock(apply_mutex_, std::defer_lock);
  if (job.executor.has_transaction() && !lock.try_lock()) return;
  const bool is_any_tick_due = is_filter_tick_due();
  job.executor.run_without_effect(
      catalog_, *this, [this, may_skip_mutations, is_any_tick_due](const Operation& operation) {
        return (may_skip_mutations || !operation.is_mutation()) &&
               !operation.is_read_of<BeginBackup>() && !(is_any_tick_due && needs_tick(operation));
      });
}

bool Store::needs_tick(const Operation& operation) const {
  return operation.is_listing() || operation.get_names().any_of([&](std::string_view name) {
    const EntryPointer entry = catalog_.find(name);
    return entry && entry->get_deadline() <= get_elapsed_time();
  });
}

std::vector<Mutation> Store::collect_internal_mutations(ResumeBulk resume) {
  std::vector<Mutation> mutations{make_tick()};
  if (const std::optional update = timekeeper_.poll_update()) mutations.emplace_back(*update);
  if (catalog_.has_bulk_mutation()) mutations.emplace_back(resume);
  return mutations;
}

}  // namespace bloomsrv::engine
