#pragma once

#include "engine/lookups.hpp"
#include "engine/store_state.hpp"
#include "operations/filter_info.hpp"

namespace bloomsrv::engine {

OperationResult perform_read(const Read& read, StoreState& store, const ItemChunk& chunk);

/// Keeps only the name, id and kind of each filter, so that the result retains no filter.
std::vector<ListedFilter> to_listed_filters(std::vector<NamedEntry> page);

}  // namespace bloomsrv::engine
