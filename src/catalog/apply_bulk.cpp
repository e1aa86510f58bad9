// The mutations that can affect many filters, and so may become a BulkMutation.

#include <algorithm>
#include <cassert>

#include "catalog/mutation_applier.hpp"

namespace bloomsrv::engine {
namespace {

// Merging this many bytes takes about as long as installing one filter. Part of the journal format.
constexpr std::uint64_t merged_bytes_per_filter = 4096;

/// `present` is the filter that has the name, or null.
bool meets_preconditions(const Import& import, const StoredEntry* present) {
  if (present == nullptr) return !import.must_exist && !import.expected_version;
  return !import.expected_version || *import.expected_version == present->get_version();
}

/// Returns when `staged` expires if it is installed at the elapsed time `now`.
Time get_expiry(const StagedFilter& staged, Time now) {
  return staged.ttl_ms == never ? never : now + staged.ttl_ms;
}

}  // namespace

OperationResult Catalog::MutationApplier::operator()(const DeleteAll& request) {
  if (is_dry_run_) return {Status::has_effect};
  const std::size_t filter_count =
      request.prefix.empty() ? catalog_.registry_.size() : catalog_.registry_.count(request.prefix);
  OperationResult result =
      OperationResult().with_detail(&ResultDetails::filter_count, filter_count);
  if (request.prefix.empty()) {
    catalog_.remove_all();
  } else if (is_incremental_ && filter_count >= BulkMutation::min_filter_count) {
    return begin_bulk({.prefix = std::string(request.prefix), .result = std::move(result)});
  } else {
    catalog_.remove_prefix(request.prefix);
  }
  return result;
}

OperationResult Catalog::MutationApplier::operator()(const Import& import) {
  if (!import.staged_filters) return {Status::over_memory_limit};
  StagedFilters& staged_filters = *import.staged_filters;
  if (staged_filters.empty()) return {};
  const bool is_bulk = is_incremental_ && can_install_incrementally(import);
  if (std::optional failure = is_bulk ? std::nullopt : validate_import(import))
    return std::move(*failure);
  OperationResult result =
      describe_entry(*staged_filters.front().entry, Status::ok, staged_filters.front().name);
  if (is_bulk) {
    return begin_bulk({.staged_filters = import.staged_filters,
                       .if_present = import.if_present,
                       .adopts_expiry = import.adopts_expiry,
                       .result = std::move(result)});
  }
  for (StagedFilter& staged : staged_filters) install_filter(staged, import, *result.details);
  return result;
}

OperationResult Catalog::MutationApplier::operator()(const ResumeBulk& resume) {
  return apply_unconditionally([&] {
    const std::shared_ptr bulk = catalog_.get_bulk_mutation();
    if (!bulk) return;
    bulk->is_complete = bulk->staged_filters
                            ? install_increment(*bulk, resume.max_filter_count)
                            : catalog_.remove_prefix(bulk->prefix, resume.max_filter_count);
    if (bulk->is_complete) catalog_.set_bulk_mutation(nullptr);
  });
}

OperationResult Catalog::MutationApplier::begin_bulk(BulkMutation bulk) {
  assert(!catalog_.has_bulk_mutation());
  catalog_.set_bulk_mutation(std::make_shared<BulkMutation>(std::move(bulk)));
  return {Status::in_progress};
}

std::optional<OperationResult> Catalog::MutationApplier::validate_import(const Import& import) {
  ImportBudget budget(catalog_, import.if_present);
  const StagedFilter* first_too_large = nullptr;
  for (const StagedFilter& staged : *import.staged_filters) {
    const EntryPointer present = catalog_.find(staged.name);
    if (present && import.if_present == Import::IfPresent::reject)
      return describe_entry(*present, Status::name_in_use, staged.name);
    if (!meets_preconditions(import, present.get()))
      return OperationResult{Status::precondition_failed, staged.name};
    if (is_dry_run_) return OperationResult{Status::has_effect};
    budget.begin_filter(staged.name);
    if (first_too_large == nullptr && (!budget.try_reserve(staged.entry->filter.reserved_bytes()) ||
                                       (!present && !is_below_format_1_filter_limit()))) {
      first_too_large = &staged;
    }
  }
  if (first_too_large == nullptr) return std::nullopt;
  return OperationResult{Status::over_memory_limit, first_too_large->name};
}

bool Catalog::MutationApplier::can_install_incrementally(const Import& import) const {
  const StagedFilters& staged_filters = *import.staged_filters;
  if (staged_filters.size() < BulkMutation::min_filter_count ||
      catalog_.get_used_bytes() + staged_filters.get_memory_cost() > catalog_.get_max_memory()) {
    return false;
  }
  if (import.if_present != Import::IfPresent::reject) return true;
  // Either side can be probed for a common name, so the smaller side is the one to iterate.
  if (catalog_.registry_.size() > staged_filters.size() / 4)
    return !import.get_names().any_of([&](auto name) { return catalog_.find(name) != nullptr; });
  bool has_name_in_use = false;
  for_each_filter(catalog_.registry_, [&](const NamedEntry& filter) {
    has_name_in_use |= !catalog_.has_expired(*filter.entry) && staged_filters.contains(filter.name);
  });
  return !has_name_in_use;
}

bool Catalog::MutationApplier::install_increment(BulkMutation& bulk, std::uint32_t max_count) {
  StagedFilters& staged_filters = *bulk.staged_filters;
  const Import import{.if_present = bulk.if_present, .adopts_expiry = bulk.adopts_expiry};
  const bool is_merge = bulk.if_present == Import::IfPresent::merge;
  const std::uint64_t discarded_bytes_before = catalog_.discarded_bytes_;
  for (std::uint64_t count = 0; bulk.next_index < staged_filters.size(); ++count) {
    const std::uint64_t merged_bytes =
        is_merge ? catalog_.discarded_bytes_ - discarded_bytes_before : 0;
    if (max_count != ResumeBulk::unlimited &&
        count + merged_bytes / merged_bytes_per_filter >= max_count) {
      return false;
    }
    StagedFilter& staged = staged_filters[bulk.next_index];
    catalog_.uninstalled_bytes_ -=
        std::min(catalog_.uninstalled_bytes_.load(), staged.get_memory_cost());
    catalog_.update_budget_limit();
    install_filter(staged, import, *bulk.result.details);
    ++bulk.next_index;
  }
  return true;
}

void Catalog::MutationApplier::install_filter(StagedFilter& staged, const Import& import,
                                              ResultDetails& details) {
  const EntryPointer present = find_unexpired(staged.name);
  OperationResult result;
  if (present && import.if_present == Import::IfPresent::merge) {
    result = merge_staged_filter(staged, present, import.adopts_expiry);
  } else {
    insert_staged_filter(staged, present, import.keeps_expiry);
  }
  if (result.is_ok()) {
    ++details.filter_count;
  } else {
    details.merge_failures.emplace_back(staged.name, format_error(result));
  }
  staged.entry.reset();
  staged.draft.reset();
}

OperationResult Catalog::MutationApplier::merge_staged_filter(const StagedFilter& staged,
                                                              const EntryPointer& target,
                                                              bool adopts_expiry) {
  OperationResult result =
      merge_into(staged.name, target, staged.entry->filter, staged.draft.get());
  if (!result.is_ok()) return result;
  const Time expires_at = get_expiry(staged, catalog_.now_);
  // The union lasts as long as either filter would have, unless it adopts the source's expiry.
  const bool takes_source_expiry =
      target->expires_at == never ? adopts_expiry && !target->has_flag(EntryFlag::is_persistent)
                                  : expires_at > target->expires_at;
  target->set_expiry(takes_source_expiry ? expires_at : target->expires_at.load(),
                     !takes_source_expiry && target->has_flag(EntryFlag::expiry_is_date));
  catalog_.deadlines_.update(*target);
  return result;
}

void Catalog::MutationApplier::insert_staged_filter(const StagedFilter& staged,
                                                    const EntryPointer& replaced,
                                                    bool keeps_expiry) {
  StoredEntry& entry = *staged.entry;
  catalog_.rules_ == Rules::format_1 ? entry.filter.advance(catalog_.now_)
                                     : entry.filter.set_time(catalog_.now_);
  entry.expires_at = get_expiry(staged, catalog_.now_);
  if (replaced && keeps_expiry) {
    entry.expires_at = replaced->expires_at.load();
    entry.flags = replaced->flags.load();
    entry.set_flag(EntryFlag::items_await_downtime, false);
    entry.set_flag(EntryFlag::is_watched, false);
  }
  entry.snapshot_mark = catalog_.get_changed_mark();
  FilterInternals::join_budget(entry.filter, catalog_.budget_);
  replace_entry(staged.name, replaced, [&](std::shared_ptr<Entry>* old_entry) {
    catalog_.registry_.insert(staged.name, staged.entry, old_entry);
  });
  catalog_.register_entry(staged.name, entry);
}

}  // namespace bloomsrv::engine
