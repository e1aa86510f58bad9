#include "operations/staged_filters.hpp"

#include "util/background.hpp"

namespace bloomsrv::engine {
namespace {

constexpr std::ptrdiff_t filters_freed_per_step = 2000;

}  // namespace

StagedFilters::~StagedFilters() {
  if (std::ssize(filters_) <= filters_freed_per_step) return;
  // A draft refers to a filter of the catalog, which the background thread may outlive.
  if (large_merge_candidates) {
    for (StagedFilter* const staged : *large_merge_candidates) staged->draft.reset();
  }
  try {
    run_in_background([filters = std::make_shared<std::deque<StagedFilter>>(std::move(filters_))] {
      filters->erase(filters->begin(),
                     filters->begin() + std::min(std::ssize(*filters), filters_freed_per_step));
      return !filters->empty();
    });
  } catch (const std::bad_alloc&) {
    // The list is then freed on this thread.
  }
}

void StagedFilters::push_back(StagedFilter staged) {
  StagedFilter& added = filters_.emplace_back(std::move(staged));
  index_.insert(&added, hash_name(added.name));
  memory_cost_ += added.get_memory_cost();
}

bool StagedFilters::contains(std::string_view name) const {
  return index_.find(name, hash_name(name)) != nullptr;
}

}  // namespace bloomsrv::engine
