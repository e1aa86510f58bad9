#pragma once

#include <string_view>
#include <vector>

#include "engine/store_state.hpp"

// Listings of the filters whose names start with a prefix, including the read-only filters.
namespace bloomsrv::engine {

/// Returns up to `limit` such filters in id order, starting at `first`.
std::vector<NamedEntry> list_prefix_by_id(const StoreState& store, std::string_view prefix,
                                          const FilterId& first, std::size_t limit);

/// Returns the number of such filters.
std::size_t count_prefix(const StoreState& store, std::string_view prefix);

}  // namespace bloomsrv::engine
