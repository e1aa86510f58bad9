#include "pipeline/pipeline.hpp"

#include "operations/query_matches.hpp"
#include "pipeline/access.hpp"
#include "pipeline/audit.hpp"
#include "util/huge_pages.hpp"

namespace bloomsrv::engine {
namespace {

constexpr std::size_t max_pooled_batches = 16;
constexpr std::size_t max_operations = 2048;
constexpr std::size_t max_items = 2 * ItemSource::typical_item_count;
// Input up to this size never waits for memory.
constexpr std::size_t max_unmetered_input_bytes = 4096;

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only an allocation for the audit line can fail.
Pipeline::~Pipeline() {
  // The client may have disconnected before its replies.
  if (batch_) {
    if (BatchExecutor& executor = batch_->job.executor; executor.awaits_bulk()) {
      executor.begin_slice(store_.get_catalog());
      executor.reject(Status::commit_unknown);
    }
    audit_completed_operations();
  }
  if (scratch_bytes_ != 0) store_.get_scratch_budget().release(scratch_bytes_);
}

std::vector<std::unique_ptr<Pipeline::PooledBatch>>& Pipeline::get_batch_pool() {
  thread_local std::vector<std::unique_ptr<PooledBatch>> pool;
  return pool;
}

Pipeline::PooledBatch& Pipeline::acquire_batch() {
  auto& pool = get_batch_pool();
  if (pool.empty()) pool.push_back(std::make_unique<PooledBatch>());
  batch_ = std::move(pool.back());
  pool.pop_back();
  return *batch_;
}

void Pipeline::set_principal(std::string_view token_name, std::string_view prefix) {
  // The last operation was checked for another scope, so no items may join it.
  if (prefix != scope_.prefix) series_ = 0;
  token_name_ = token_name;
  scope_ = {prefix};
}

bool Pipeline::may_parse(std::size_t input_bytes) {
  return input_bytes <= max_unmetered_input_bytes ||
         store_.get_scratch_budget().has_capacity_or_subscribe(wake_);
}

void Pipeline::queue(Operation::Request request, Reply reply, std::uint8_t series) {
  Batch& batch = get_batch().job.batch;
  Operation& operation = batch.operations.emplace_back();
  operation.request = std::move(request);
  operation.first_item_index = batch.items.get_claimed_count();
  operation.item_count = batch.items.get_unclaimed().size();
  batch.items.claim_all();
  operation.joins_transaction =
      transaction_depth_ != 0 && std::exchange(has_transaction_operation_, true);
  batch_->replies.push_back(std::move(reply));
  series_ = series;
  std::optional result = scope_.enforce_prefix(operation);
  if (!result) result = check_read_only_access(operation, store_);
  if (result) {
    operation.request = {};
    operation.result = std::move(*result);
    series_ = 0;
  }
  if (const Mutation* const mutation = operation.get_mutation();
      mutation != nullptr && may_destroy(*mutation))
    batch_->audited.emplace_back(batch.operations.size() - 1, token_name_);
  if (series_ != 0) operation.get_names().for_each([this](auto name) { series_name_ = name; });
}

void Pipeline::queue_streamed(Operation::Request request, std::shared_ptr<ItemSource> item_source,
                              Reply reply) {
  queue(std::move(request), std::move(reply));
  if (Operation& operation = batch_->job.batch.operations.back(); operation.has_request())
    operation.item_source = std::move(item_source);
}

void Pipeline::queue_text_reply(std::string text) {
  queue_reply([text = std::move(text)](const OperationResult&, std::string& out) { out += text; });
}

bool Pipeline::try_extend(std::uint8_t series, std::string_view name) {
  if (series == 0 || series != series_ || name != series_name_) return false;
  Batch& batch = batch_->job.batch;
  batch.operations.back().item_count += batch.items.get_unclaimed().size();
  batch.items.claim_all();
  return true;
}

void Pipeline::begin_transaction() {
  if (transaction_depth_++ != 0) return;
  has_transaction_operation_ = false;
  series_ = 0;
}

bool Pipeline::is_full() const {
  return batch_ && (batch_->replies.size() >= max_operations ||
                    batch_->job.batch.items.get_all().size() >= max_items);
}

Pipeline::Progress Pipeline::run(std::string& out) {
  if (!batch_) return Progress::finished;
  Job& job = batch_->job;
  bool has_replied = send_replies(out);
  if (has_replied && !job.executor.is_finished()) {
    const bool has_run = store_.run_slice(job);
    has_replied = send_replies(out);
    if (!has_run) {
      reserve_scratch();
      job.on_done = wake_;
      store_.enqueue(job);
      return Progress::wait;
    }
  }
  if (!has_replied || !job.executor.is_finished()) {
    reserve_scratch();
    return Progress::yield;
  }
  end_batch();
  return Progress::finished;
}

/// Returns false if it left replies for the next turn, as it does for a long transaction.
bool Pipeline::send_replies(std::string& out) {
  audit_completed_operations();
  const std::size_t completed_count = batch_->job.executor.get_completed_count();
  for (const std::size_t end = std::min(completed_count, replied_count_ + 2 * max_operations);
       replied_count_ < end; ++replied_count_) {
    const Operation& operation = batch_->job.batch.operations[replied_count_];
    item_count_ +=
        operation.item_source ? operation.result.processed_item_count : operation.item_count;
    count_traffic(operation);
    batch_->replies[replied_count_](operation.result, out);
  }
  return replied_count_ == completed_count;
}

void Pipeline::audit_completed_operations() {
  const Job& job = batch_->job;
  for (auto& audited = batch_->audited;
       !audited.empty() && audited.front().first < job.executor.get_completed_count();
       audited.pop_front()) {
    const Operation& operation = job.batch.operations[audited.front().first];
    log_destruction(*operation.get_mutation(), operation.result, audited.front().second, address_);
  }
}

void Pipeline::count_traffic(const Operation& operation) {
  const auto* const lookup = std::get_if<Lookup>(std::get_if<Read>(&operation.request));
  const auto* const mutation = std::get_if<ItemMutation>(operation.get_mutation());
  const OperationResult& result = operation.result;
  if (const auto* const query = std::get_if<Query>(std::get_if<Read>(&operation.request));
      query != nullptr && result.is_ok()) {
    return count_query_traffic(*query->matches);
  }
  if (lookup == nullptr &&
      (mutation == nullptr || mutation->action == ItemMutation::Action::remove ||
       mutation->action == ItemMutation::Action::claim))
    return;
  const std::uint64_t true_count =
      operation.item_source ? operation.item_source->answers.get_true_count()
                            : count_true_answers(result.answers.first(result.processed_item_count));
  Traffic::Counts counts{};
  if (lookup != nullptr) {
    // For a Redis client, every item is absent from a missing filter.
    const std::size_t requested_count =
        result.status == Status::not_found ? operation.item_count : result.processed_item_count;
    counts[Traffic::hit] = true_count;
    counts[Traffic::miss] = requested_count - true_count;
    return store_.get_traffic().record(lookup->name, counts);
  }
  counts[Traffic::new_add] = true_count;
  counts[Traffic::repeated_add] = result.processed_item_count - true_count;
  if (!result.is_ok_or_not_found() && result.status != Status::invalid_items &&
      result.status != Status::invalid_item && result.status != Status::wrong_family) {
    // The rest of a long request is never read, and counts as one item.
    counts[Traffic::rejected_add] =
        operation.item_source ? 1 : operation.item_count - result.processed_item_count;
  }
  store_.get_traffic().record(mutation->name, counts);
}

void Pipeline::count_query_traffic(const QueryMatches& matches) {
  std::vector<std::uint64_t> hit_counts(matches.filters.size());
  for (std::size_t i = 0; i < matches.item_count; ++i)
    matches.for_each_match(i, [&](std::size_t filter_index) { ++hit_counts[filter_index]; });
  for (std::size_t i = 0; i < hit_counts.size(); ++i) {
    Traffic::Counts counts{};
    counts[Traffic::hit] = hit_counts[i];
    counts[Traffic::miss] = matches.item_count - hit_counts[i];
    store_.get_traffic().record(matches.filters[i].name, counts);
  }
}

/// Counts the batch against the scratch budget. Only a batch that outlasts its turn needs that,
/// since there can be any number of those.
void Pipeline::reserve_scratch() {
  if (scratch_bytes_ != 0) return;
  const Batch& batch = batch_->job.batch;
  const std::size_t item_count =
      batch.items.get_all().size() + (batch.operations.back().item_source ? max_items : 0);
  scratch_bytes_ = item_count * scratch_per_item + batch.operations.size() * scratch_per_operation;
  store_.get_scratch_budget().reserve(scratch_bytes_);
}

void Pipeline::end_batch() {
  Batch& batch = batch_->job.batch;
  batch_->replies.clear();
  batch.operations.clear();
  batch.items.clear();
  batch_->job.executor.reset();
  free_if_large(batch_->replies);
  free_if_large(batch.operations);
  free_if_large(batch.items.get_all());
  if (get_batch_pool().size() < max_pooled_batches) get_batch_pool().push_back(std::move(batch_));
  batch_.reset();
  replied_count_ = 0;
  series_ = 0;
  if (scratch_bytes_ != 0) store_.get_scratch_budget().release(std::exchange(scratch_bytes_, 0));
}

}  // namespace bloomsrv::engine
