#pragma once

#include <ranges>
#include <span>
#include <vector>

#include "engine/chunk_cursor.hpp"
#include "engine/item_hasher.hpp"
#include "engine/lookups.hpp"
#include "engine/slice_planner.hpp"
#include "engine/store_state.hpp"

namespace bloomsrv::engine {

/// Runs a batch one slice at a time: `begin_slice`, `hash_items`, and then `run`,
/// `run_without_effect` or `reject`. One thread uses it at a time.
class BatchExecutor {
 public:
  explicit BatchExecutor(Batch& batch) : batch_(batch) {}

  /// The number of leading operations that have their results.
  [[nodiscard]] std::size_t get_completed_count() const { return slice_.begin; }
  [[nodiscard]] bool is_finished() const { return slice_.begin == batch_.operations.size(); }

  /// Prepares for another batch, and frees large buffers.
  void reset();

  /// Plans the next slice. That is empty if the operation's ItemSource has no items yet.
  void begin_slice(const Catalog& catalog);

  // The other functions are about what remains of the current slice.

  [[nodiscard]] bool is_slice_done() const { return slice_.begin >= slice_.end; }
  [[nodiscard]] std::span<Operation> get_slice() const {
    return std::span(batch_.operations).subspan(slice_.begin, slice_.end - slice_.begin);
  }
  [[nodiscard]] std::size_t get_cost() const { return slice_.cost; }
  [[nodiscard]] std::size_t get_item_cost() const { return slice_.item_cost; }
  [[nodiscard]] bool has_writes() const { return slice_.begin < slice_.mutations_end; }
  [[nodiscard]] bool has_transaction() const { return slice_.has_transaction; }
  /// Returns whether the slice is a transaction or a claim that is too long for an event loop.
  [[nodiscard]] bool has_large_atomic_work() const {
    return slice_.cost > slice_cost_limit &&
           (slice_.has_transaction || is_claim(get_only_mutation()));
  }
  /// Returns whether any operation has a request.
  [[nodiscard]] bool needs_catalog() const;
  /// Returns whether the slice's mutation may begin a BulkMutation.
  [[nodiscard]] bool is_incremental() const {
    return !has_transaction() &&
           (get_only<DeleteAll>() != nullptr || get_only<Import>() != nullptr);
  }
  /// Returns whether the slice only collects the result of a BulkMutation that the previous slice
  /// began. It then counts as a write with no mutation, so that its reply follows every increment.
  [[nodiscard]] bool awaits_bulk() const { return awaited_bulk_ != nullptr; }
  /// Returns whether the slice should not run until the catalog's BulkMutation is complete.
  [[nodiscard]] bool is_blocked_by_bulk(const Catalog& catalog) const;
  /// Returns whether the next operation is a Save.
  [[nodiscard]] bool awaits_save() const {
    return !is_slice_done() && std::holds_alternative<Save>(get_next_operation().request);
  }

  /// Returns the slice's mutation if it has just one operation, and otherwise null.
  [[nodiscard]] Mutation* get_only_mutation() const {
    return slice_.end - slice_.begin == 1 && !awaits_bulk() ? get_next_operation().get_mutation()
                                                            : nullptr;
  }
  /// Returns that mutation if it is a MutationType, and otherwise null.
  template <typename MutationType>
  [[nodiscard]] MutationType* get_only() const {
    return std::get_if<MutationType>(get_only_mutation());
  }
  /// Returns a range of the slice's mutations.
  [[nodiscard]] auto get_mutations() const {
    return get_slice().first(awaits_bulk() ? 0 : get_slice().size()) |
           std::views::filter(&Operation::is_mutation) |
           std::views::transform([](const Operation& operation) -> const Mutation& {
             return *operation.get_mutation();
           });
  }

  /// Hashes the items of the ItemMutations, or rejects the slice with Status::too_many_schemes.
  void hash_items(const Catalog& catalog);

  /// Runs the slice on the write path. If a filter's key scheme has changed since `hash_items`, it
  /// runs nothing, and the next slice starts at the same operation. After std::bad_alloc the caller
  /// may reject the rest.
  void run(Catalog& catalog, StoreState& store);

  /// Runs operations outside the write path, up to the first that would change something or that
  /// `may_run` excludes. It does not enter a transaction that has a mutation.
  void run_without_effect(Catalog& catalog, StoreState& store,
                          const std::function<bool(const Operation&)>& may_run);

  /// Fails every operation with `status`.
  void reject(Status status);
  /// Fails the mutations with `status`, and runs the reads.
  void reject_mutations(Status status, StoreState& store);

  /// REQUIRES: `awaits_save()`.
  void complete_save(Status status) { complete_operation({status}); }

 private:
  [[nodiscard]] Operation& get_next_operation() const { return batch_.operations[slice_.begin]; }
  /// Return the items and the answers of `operation` that are in the slice.
  [[nodiscard]] std::span<const std::string_view> get_items(const Operation& operation) const;
  [[nodiscard]] std::span<Answer> get_answers(const Operation& operation);

  [[nodiscard]] ItemChunk get_chunk(const Operation& operation) {
    return {get_items(operation), get_answers(operation), operation.result.processed_item_count};
  }

  /// Plans a slice for the next chunk of the next operation.
  void begin_chunk(SlicePlanner& planner);
  /// Prefetches the filters of the next operations, once those of the last call have run.
  void prefetch_filters(const Catalog& catalog);
  /// Returns whether each ItemMutation has hashes for every key scheme that its filter can have.
  [[nodiscard]] bool has_valid_hashes(const Catalog& catalog) const;

  OperationResult perform(Operation& operation, Catalog& catalog, StoreState& store,
                          Catalog::Mode mode);
  /// Runs `operation` outside the write path. Returns std::nullopt if it must run on the write
  /// path, because it would change something or see part of a transaction.
  std::optional<OperationResult> try_perform(Operation& operation, Catalog& catalog,
                                             StoreState& store);
  /// Makes the next slice wait for the BulkMutation that the next operation has begun.
  void await_bulk(const Catalog& catalog);
  void collect_bulk_result();

  /// Ends the slice before the next operation, which then starts a new one.
  void end_slice() { slice_.end = slice_.mutations_end = slice_.begin; }
  void fail_operation(Status status);
  /// Stores the result of the next operation, or of its current chunk.
  void complete_operation(OperationResult result);

  Batch& batch_;
  Slice slice_;
  ChunkCursor chunks_;
  ItemHasher hasher_;
  std::shared_ptr<BulkMutation> awaited_bulk_;
  // One for each of the batch's items.
  std::vector<Answer> answers_;
  // Reused by `prefetch_filters`.
  std::vector<std::string_view> prefetched_names_;
  // The index of the first operation that it has not covered.
  std::size_t prefetched_end_ = 0;
};

}  // namespace bloomsrv::engine
