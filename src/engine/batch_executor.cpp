#include "engine/batch_executor.hpp"

#include <algorithm>
#include <cassert>

#include "engine/memory_reservation.hpp"
#include "engine/reads.hpp"
#include "operations/identity.hpp"

namespace bloomsrv::engine {
namespace {

// Fewer filters than this are in the CPU's cache anyway.
constexpr std::size_t min_filter_count_to_prefetch = 1024;
constexpr std::size_t min_operations_to_prefetch = 4;
// A longer list would evict its own start from the cache.
constexpr std::size_t max_operations_to_prefetch = 256;

/// Filters that expire together are removed over many ticks. A listing waits for those ticks, since
/// it would otherwise have to skip all the expired filters at once.
bool awaits_ticks(const Operation& operation, const Catalog& catalog) {
  return operation.is_listing() && catalog.get_next_deadline() <= catalog.get_time();
}

}  // namespace

void BatchExecutor::reset() {
  assert(!awaits_bulk());
  slice_ = {};
  chunks_.reset();
  hasher_.free_large_buffers();
  free_if_large(answers_);
}

void BatchExecutor::begin_slice(const Catalog& catalog) {
  assert(!is_finished());
  grow_to(answers_, batch_.items.get_all().size());
  const std::size_t index = slice_.begin;
  if (awaits_bulk()) {
    slice_ = {.begin = index, .end = index + 1, .mutations_end = index + 1};
    return;
  }
  SlicePlanner planner(batch_, catalog);
  if (!chunks_.is_active()) {
    slice_ = planner.plan_operations(index);
    prefetched_end_ = index;
    if (!is_slice_done()) return prefetch_filters(catalog);
    const Operation& operation = get_next_operation();
    chunks_.start(get_items(operation), get_answers(operation), operation.item_source.get());
  }
  begin_chunk(planner);
}

void BatchExecutor::begin_chunk(SlicePlanner& planner) {
  slice_ = Slice::make_empty(slice_.begin);
  const ChunkCursor::ReadStatus status = chunks_.read_items();
  if (status == ChunkCursor::ReadStatus::failed) complete_operation({Status::invalid_items});
  if (status != ChunkCursor::ReadStatus::ready) return;
  const auto [slice, item_count] = planner.plan_chunk(slice_.begin, chunks_.get_pending_items());
  slice_ = slice;
  chunks_.select_chunk(item_count);
}

void BatchExecutor::prefetch_filters(const Catalog& catalog) {
  if (slice_.begin < prefetched_end_) return;
  prefetched_end_ = slice_.begin + max_operations_to_prefetch;
  if (get_slice().size() < min_operations_to_prefetch ||
      catalog.get_registry().size() < min_filter_count_to_prefetch) {
    return;
  }
  prefetched_names_.clear();
  for (const Operation& operation : get_slice() | std::views::take(max_operations_to_prefetch))
    operation.get_names().for_each(
        [&](std::string_view name) { prefetched_names_.push_back(name); });
  catalog.get_registry().prefetch(prefetched_names_);
}

bool BatchExecutor::needs_catalog() const {
  return std::ranges::any_of(get_slice(), &Operation::has_request);
}

bool BatchExecutor::is_blocked_by_bulk(const Catalog& catalog) const {
  const std::shared_ptr bulk = catalog.get_bulk_mutation();
  if (!bulk) return false;
  if (awaits_bulk()) return awaited_bulk_ == bulk;
  return std::ranges::any_of(get_slice(), [&](const Operation& operation) {
    if (operation.is_mutation()) return bulk->conflicts_with(*operation.get_mutation());
    // A single read sees each filter either before or after, so only these need to wait.
    return operation.is_read_of<BeginBackup>() ||
           (has_transaction() && bulk->overlaps(operation.get_names()));
  });
}

std::span<const std::string_view> BatchExecutor::get_items(const Operation& operation) const {
  if (chunks_.is_active()) return chunks_.get_items();
  return std::span(batch_.items.get_all())
      .subspan(operation.first_item_index, operation.item_count);
}

std::span<Answer> BatchExecutor::get_answers(const Operation& operation) {
  if (chunks_.is_active()) return chunks_.get_answers();
  return std::span(answers_).subspan(operation.first_item_index, operation.item_count);
}

void BatchExecutor::hash_items(const Catalog& catalog) {
  const auto get_operation_items = [this](const Operation& operation) {
    return get_items(operation);
  };
  if (has_writes() && !hasher_.hash(get_slice(), get_operation_items, catalog))
    reject(Status::too_many_schemes);
}

bool BatchExecutor::has_valid_hashes(const Catalog& catalog) const {
  SchemeTracker tracker(catalog);
  return std::ranges::all_of(get_mutations(), [&](const Mutation& mutation) {
    return tracker.track_and_check_hashes(mutation);
  });
}

OperationResult BatchExecutor::perform(Operation& operation, Catalog& catalog, StoreState& store,
                                       Catalog::Mode mode) {
  if (const Mutation* const mutation = operation.get_mutation())
    return catalog.apply(*mutation, get_answers(operation), mode);
  if (const auto* const read = std::get_if<Read>(&operation.request))
    return perform_read(*read, store, get_chunk(operation));
  // An operation with no request has items only if the pipeline rejected it.
  std::ranges::fill(get_answers(operation), rejected_answer);
  return std::move(operation.result);
}

void BatchExecutor::run(Catalog& catalog, StoreState& store) {
  if (awaits_bulk() && !is_slice_done()) return collect_bulk_result();
  std::optional<TransactionIsolation::Guard> transaction;
  if (has_writes()) {
    if (catalog.has_bulk_mutation()) {
      for (const Mutation& mutation : get_mutations()) catalog.complete_conflicting_bulk(mutation);
    }
    if (!has_valid_hashes(catalog)) return end_slice();
    if (has_transaction()) transaction.emplace(catalog.get_isolation(), get_mutations());
  } else if (is_blocked_by_bulk(catalog)) {
    return end_slice();
  }
  const auto mode = is_incremental() ? Catalog::Mode::apply_incrementally : Catalog::Mode::apply;
  while (!is_slice_done() && !awaits_save()) {
    prefetch_filters(catalog);
    Operation& operation = get_next_operation();
    if (!has_writes() && !has_transaction() && awaits_ticks(operation, catalog)) return end_slice();
    OperationResult result = perform(operation, catalog, store, mode);
    // Without a journal, a concurrent mutation can create the filter with another key scheme.
    if (result.status == Status::stale_key_scheme) return end_slice();
    if (result.status == Status::in_progress) return await_bulk(catalog);
    complete_operation(std::move(result));
  }
}

void BatchExecutor::await_bulk(const Catalog& catalog) {
  if (const auto* const import = get_only<Import>();
      import != nullptr && import->reservation != nullptr)
    import->reservation->release();
  awaited_bulk_ = catalog.get_bulk_mutation();
  assert(awaits_bulk());
  end_slice();
}

void BatchExecutor::collect_bulk_result() {
  // A replica that has reloaded its catalog cannot tell how the mutation ended.
  if (!awaited_bulk_->is_complete) return reject(Status::commit_unknown);
  complete_operation(std::move(std::exchange(awaited_bulk_, nullptr)->result));
}

void BatchExecutor::run_without_effect(Catalog& catalog, StoreState& store,
                                       const std::function<bool(const Operation&)>& may_run) {
  if (awaits_bulk() || (has_transaction() && is_blocked_by_bulk(catalog))) return;
  while (!is_slice_done() && !awaits_save()) {
    prefetch_filters(catalog);
    const std::span transaction = get_slice().first(find_transaction_end(get_slice(), 0));
    if (!std::ranges::all_of(transaction, std::cref(may_run)) ||
        (transaction.size() > 1 && std::ranges::any_of(transaction, &Operation::is_mutation))) {
      return;
    }
    for (Operation& operation : transaction) {
      std::optional result = try_perform(operation, catalog, store);
      if (!result) return;
      complete_operation(std::move(*result));
    }
  }
}

std::optional<OperationResult> BatchExecutor::try_perform(Operation& operation, Catalog& catalog,
                                                          StoreState& store) {
  const TransactionIsolation& isolation = catalog.get_isolation();
  // The second attempt is for a transaction on other filters that shares a stripe.
  for (int attempt = 0; attempt < 2; ++attempt) {
    const std::optional sequence = isolation.begin_read(operation);
    if (!sequence) break;
    OperationResult result = perform(operation, catalog, store, Catalog::Mode::dry_run);
    if (result.status == Status::has_effect || result.status == Status::stale_key_scheme) break;
    if (isolation.validate_read(operation, *sequence)) return result;
  }
  return std::nullopt;
}

void BatchExecutor::reject(Status status) {
  while (!is_slice_done()) fail_operation(status);
}

void BatchExecutor::reject_mutations(Status status, StoreState& store) {
  while (!is_slice_done()) {
    const Operation& operation = get_next_operation();
    if (const auto* const read = std::get_if<Read>(&operation.request)) {
      complete_operation(perform_read(*read, store, get_chunk(operation)));
    } else {
      fail_operation(status);
    }
  }
}

void BatchExecutor::fail_operation(Status status) {
  // A BulkMutation is in the journal already, and continues.
  if (std::exchange(awaited_bulk_, nullptr)) status = Status::commit_unknown;
  Operation& operation = get_next_operation();
  std::ranges::fill(get_answers(operation), rejected_answer);
  complete_operation(operation.has_request() ? OperationResult{status}
                                             : std::move(operation.result));
}

void BatchExecutor::complete_operation(OperationResult result) {
  assert(result.status != Status::has_effect && result.status != Status::in_progress);
  Operation& operation = get_next_operation();
  if (result.status == Status::invalid_item) {
    const std::size_t index = result.processed_item_count;
    result.details = std::make_unique<ResultDetails>();
    result.details->text = format_item_error(result.item_type, get_items(operation)[index],
                                             operation.result.processed_item_count + index);
  }
  if (chunks_.is_active()) {
    if (result.has_invalid_items) {
      operation.result.has_invalid_items = true;
      operation.result.item_type = result.item_type;
    }
    result.has_invalid_items = operation.result.has_invalid_items;
    result.item_type = operation.result.item_type;
    const bool has_more_items = chunks_.advance(result.processed_item_count);
    operation.result.processed_item_count += result.processed_item_count;
    result.processed_item_count = operation.result.processed_item_count;
    if (result.is_ok() && has_more_items) {
      // The filter may be renamed or deleted before the next chunk, which then creates another.
      if (auto* const mutation = std::get_if<ItemMutation>(operation.get_mutation());
          mutation != nullptr && mutation->if_missing) {
        mutation->if_missing->id = make_sequential_id();
      }
      return end_slice();
    }
    chunks_.stop();
  }
  result.items = get_items(operation);
  result.answers = get_answers(operation);
  operation.result = std::move(result);
  slice_.end = std::max(slice_.end, ++slice_.begin);
}

}  // namespace bloomsrv::engine
