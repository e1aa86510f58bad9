#include "engine/merge_drafts.hpp"

namespace bloomsrv::engine {
namespace {

constexpr std::uint64_t min_merge_bytes_for_helper = 1 << 20;

bool is_large(const PlannedMerge& merge) {
  return merge.target && merge.source && merge.estimate_bytes() >= min_merge_bytes_for_helper;
}

PlannedMerge plan_merge(StagedFilter& staged, const Catalog& catalog) {
  return {catalog.find(staged.name), staged.entry, {staged.name, staged.name}, &staged.draft};
}

/// Returns the filters of `import` whose merges were large at the first call.
std::span<StagedFilter* const> get_large_merge_candidates(const Import& import,
                                                          const Catalog& catalog) {
  if (import.if_present != Import::IfPresent::merge) return {};
  auto& candidates = import.staged_filters->large_merge_candidates;
  if (!candidates) {
    candidates.emplace();
    for (StagedFilter& staged : *import.staged_filters) {
      if (is_large(plan_merge(staged, catalog))) candidates->push_back(&staged);
    }
  }
  return *candidates;
}

/// The result keeps both filters alive, because a draft identifies them by address.
std::shared_ptr<MergeDraft> make_draft(const PlannedMerge& merge) {
  const auto owner = std::make_shared<std::pair<PlannedMerge, std::shared_ptr<MergeDraft>>>(
      merge, FilterInternals::draft_merge(merge.target->filter, merge.source->filter));
  return {owner, owner->second.get()};
}

}  // namespace

std::vector<PlannedMerge> find_large_merges(Mutation* mutation, const Catalog& catalog) {
  std::vector<PlannedMerge> merges;
  const auto append_if_large = [&](PlannedMerge merge) {
    if (is_large(merge)) merges.push_back(std::move(merge));
  };
  if (auto* const merge = std::get_if<Merge>(mutation)) {
    append_if_large({catalog.find(merge->name),
                     catalog.find(merge->from),
                     {merge->name, merge->from},
                     &merge->draft});
  }
  if (const auto* const import = std::get_if<Import>(mutation)) {
    for (StagedFilter* const staged : get_large_merge_candidates(*import, catalog))
      append_if_large(plan_merge(*staged, catalog));
  }
  return merges;
}

void draft_merges(Mutation& mutation, const Catalog& catalog, MemoryReservation& reservation) {
  for (const PlannedMerge& merge : find_large_merges(&mutation, catalog)) {
    if (reservation.try_grow(merge.estimate_bytes())) *merge.draft = make_draft(merge);
  }
}

}  // namespace bloomsrv::engine
