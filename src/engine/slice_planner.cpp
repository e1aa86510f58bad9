#include "engine/slice_planner.hpp"

#include <algorithm>

namespace bloomsrv::engine {

std::size_t find_transaction_end(std::span<const Operation> operations, std::size_t first) {
  std::size_t end = first + 1;
  while (end < operations.size() && operations[end].joins_transaction) ++end;
  return end;
}

Slice SlicePlanner::plan_operations(std::size_t first) {
  Slice slice = Slice::make_empty(first);
  while (slice.end < operations_.size() && !operations_[slice.end].item_source) {
    Slice extended = slice;
    extended.end = find_transaction_end(operations_, slice.end);
    for (std::size_t i = slice.end; i < extended.end; ++i) {
      const Operation& operation = operations_[i];
      const auto [fixed, per_item] = costs_.estimate(
          operation, items_.subspan(operation.first_item_index, operation.item_count));
      extended.cost += fixed + per_item * operation.item_count;
      extended.item_cost += per_item * operation.item_count;
      if (operation.is_mutation()) extended.mutations_end = i + 1;
    }
    const bool is_transaction = extended.end != slice.end + 1;
    const bool is_divisible = !is_transaction && operations_[slice.end].item_count > 1 &&
                              !is_claim(operations_[slice.end].get_mutation());
    if (extended.cost > slice_cost_limit && (slice.end != first || is_divisible)) break;
    extended.has_transaction |= is_transaction;
    slice = extended;
  }
  return slice;
}

SlicePlanner::ChunkPlan SlicePlanner::plan_chunk(std::size_t index,
                                                 CostModel::Items pending_items) {
  const Operation& operation = operations_[index];
  const auto [fixed, per_item] = costs_.estimate(operation, pending_items);
  const std::size_t item_count = std::min(
      pending_items.size(), std::max<std::size_t>(1, (slice_cost_limit - fixed) / per_item));
  return {{.begin = index,
           .end = index + 1,
           .mutations_end = operation.is_mutation() ? index + 1 : index,
           .cost = fixed + per_item * item_count,
           .item_cost = per_item * item_count},
          item_count};
}

}  // namespace bloomsrv::engine
