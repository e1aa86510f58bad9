#pragma once

#include <array>
#include <vector>

#include "engine/memory_reservation.hpp"

// A large merge is computed as a MergeDraft on a helper thread, before its mutation is applied.
namespace bloomsrv::engine {

/// One merge that a Merge or an Import will perform.
struct PlannedMerge {
  /// Returns the approximate size of the union.
  [[nodiscard]] std::uint64_t estimate_bytes() const {
    return std::max(target->filter.reserved_bytes(), source->filter.reserved_bytes());
  }

  EntryPointer target;
  EntryPointer source;
  std::array<std::string_view, 2> names;
  /// The mutation's field that receives the draft.
  std::shared_ptr<MergeDraft>* draft;
};

/// Returns the merges of `mutation` that are large enough for a helper thread. `mutation` may be
/// null. The first call for an Import looks up each of its filters.
std::vector<PlannedMerge> find_large_merges(Mutation* mutation, const Catalog& catalog);

/// Computes the drafts of the large merges of `mutation`, as far as `reservation` has memory. It is
/// slow, and may run on any thread.
void draft_merges(Mutation& mutation, const Catalog& catalog, MemoryReservation& reservation);

}  // namespace bloomsrv::engine
