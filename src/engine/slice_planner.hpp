#pragma once

#include <span>

#include "engine/cost_model.hpp"

namespace bloomsrv::engine {

/// The part of a batch that runs before other clients get a turn: some complete operations, or one
/// chunk of a single operation's items. Its mutations are one journal record.
struct Slice {
  /// Returns a slice with no operations, at `index`.
  static Slice make_empty(std::size_t index) { return {index, index, index}; }

  /// Indexes into the batch's operations. `begin` advances as operations complete.
  std::size_t begin = 0;
  std::size_t end = 0;
  /// One past its last mutation.
  std::size_t mutations_end = 0;
  /// In the unit of CostModel.
  std::size_t cost = 0;
  /// The part of `cost` that is for items. The rest is an upper bound on work that may not occur.
  std::size_t item_cost = 0;
  bool has_transaction = false;
};

/// Returns the index after the transaction, or the single operation, that starts at `first`.
std::size_t find_transaction_end(std::span<const Operation> operations, std::size_t first);

/// Chooses one slice of a batch, within `slice_cost_limit`. It never splits a transaction or a
/// claim.
class SlicePlanner {
 public:
  struct ChunkPlan {
    Slice slice;
    std::size_t item_count;
  };

  SlicePlanner(const Batch& batch, const Catalog& catalog)
      : operations_(batch.operations), items_(batch.items.get_all()), costs_(catalog) {}

  /// Returns a slice of complete operations that starts at `first`. It is empty if that operation
  /// must run in chunks.
  Slice plan_operations(std::size_t first);

  /// Returns a slice for the next chunk of the operation at `index`, which has `pending_items`
  /// available.
  ChunkPlan plan_chunk(std::size_t index, CostModel::Items pending_items);

 private:
  const std::span<const Operation> operations_;
  const CostModel::Items items_;
  CostModel costs_;
};

}  // namespace bloomsrv::engine
