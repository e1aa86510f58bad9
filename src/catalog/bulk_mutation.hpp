#pragma once

#include <string>

#include "operations/mutation.hpp"
#include "operations/operation_result.hpp"

namespace bloomsrv::engine {

/// A DeleteAll or an Import of so many filters that it is applied in increments, one for each
/// journaled ResumeBulk, with other clients' mutations in between.
///
/// It takes effect at the position of its own record: a later mutation that conflicts with it first
/// completes it. The write queue holds such mutations back, so that this is rare.
struct BulkMutation {
  /// Smaller mutations are applied at once. Part of the journal format.
  static constexpr std::size_t min_filter_count = 2001;

  /// Returns whether it deletes or installs the filter `name`.
  [[nodiscard]] bool covers(std::string_view name) const {
    return staged_filters ? staged_filters->contains(name) : name.starts_with(prefix);
  }

  /// Returns whether it may delete or install any of `names`.
  [[nodiscard]] bool overlaps(const FilterNames& names) const {
    return names.has_unnamed() ||
           names.any_of([this](std::string_view name) { return covers(name); });
  }

  /// Returns whether `mutation` must not be applied before this one is complete.
  [[nodiscard]] bool conflicts_with(const Mutation& mutation) const {
    // The filters of an Import are not loaded yet when a replay asks.
    return std::holds_alternative<Import>(mutation) || overlaps(get_names(mutation));
  }

  // Immutable, so any thread may read them. `staged_filters` is null for a DeleteAll.
  const std::string prefix{};
  const std::shared_ptr<StagedFilters> staged_filters{};
  const Import::IfPresent if_present{};
  const bool adopts_expiry = false;

  // For the thread that applies mutations.
  std::size_t next_index = 0;
  bool is_complete = false;
  OperationResult result{};
};

}  // namespace bloomsrv::engine
