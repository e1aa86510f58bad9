#pragma once

#include <expected>

#include "catalog/catalog.hpp"
#include "operations/read.hpp"

// The reads that look up items.
namespace bloomsrv::engine {

/// The items that a read processes in one slice.
struct ItemChunk {
  std::span<const std::string_view> items;
  /// One for each item.
  std::span<Answer> answers;
  /// The index of the first item among all those of the operation.
  std::size_t first_index = 0;
};

OperationResult perform_lookup(const Lookup& lookup, const Catalog& catalog,
                               const ItemChunk& chunk);
OperationResult perform_query(const Query& query, const Catalog& catalog, const ItemChunk& chunk);

/// Returns the filters of `query` in the order of their names, or the result with which it fails.
std::expected<std::vector<NamedEntry>, OperationResult> select_filters(const Query& query,
                                                                       const Catalog& catalog);

}  // namespace bloomsrv::engine
