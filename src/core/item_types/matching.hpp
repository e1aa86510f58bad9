#pragma once

#include "core/filter_impl.hpp"
#include "core/item_types/levels.hpp"

namespace bloomsrv::item_types {

/// Sets `found[i]` to 1 if `filter` has an entry that covers key `i` of `batch`. `summary` is
/// that of its entries. REQUIRES: `found` is zeroed, and the filter's lock is held.
void match_keys(const FilterImpl& filter, const EntrySummary& summary, const KeyScheme& scheme,
                const KeyBatch& batch, Answer* found, Time now);

}  // namespace bloomsrv::item_types
