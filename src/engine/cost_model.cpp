#include "engine/cost_model.hpp"

#include "catalog/scheme_tracker.hpp"
#include "engine/lookups.hpp"
#include "operations/query_matches.hpp"

namespace bloomsrv::engine {
namespace {

constexpr std::size_t operation_cost = 64;
// Hashing and journaling.
constexpr std::size_t item_cost = 3;
// In addition, for an item that is claimed.
constexpr std::size_t claim_cost = 3;
constexpr std::size_t stats_cost = 1000;
constexpr std::size_t planning_cost = 8000;
// The cost of a mutation that can add a key scheme for a later ItemMutation, which starts with two.
// It keeps a slice within SchemeTracker::max_schemes.
constexpr std::size_t scheme_cost = slice_cost_limit / (SchemeTracker::max_schemes - 2);

/// Unicode normalization takes about one unit for each byte.
std::size_t get_mean_size(CostModel::Items items) {
  std::size_t bytes = 0;
  for (const std::string_view item : items) bytes += item.size();
  return bytes / std::max<std::size_t>(1, items.size());
}

std::size_t count_probes(const Filter& filter) {
  return std::max<std::size_t>(
      1, FilterInternals::get_layer_count(filter) * FilterInternals::get_probe_count(filter));
}

}  // namespace

CostModel::Cost CostModel::estimate(const Operation& operation, Items items) {
  if (const Mutation* const mutation = operation.get_mutation()) {
    const auto* const item_mutation = std::get_if<ItemMutation>(mutation);
    return {operation_cost + estimate_mutation(*mutation),
            (item_mutation != nullptr ? estimate_per_item(item_mutation->name, items) : 0) +
                (is_claim(mutation) ? claim_cost : 0)};
  }
  const auto* const read = std::get_if<Read>(&operation.request);
  if (read == nullptr)
    return {std::holds_alternative<Save>(operation.request) ? slice_cost_limit : 1, 0};
  // A lookup counts double, because it blocks an event loop.
  if (const auto* lookup = std::get_if<Lookup>(read))
    return {operation_cost, 2 * estimate_per_item(lookup->name, items)};
  if (const auto* query = std::get_if<Query>(read)) return estimate_query(*query, items);
  if (const auto* list = std::get_if<List>(read)) {
    return {
        operation_cost + std::min(list->limit, catalog_.get_registry().size()) * operation_cost / 4,
        0};
  }
  if (const auto* count = std::get_if<CountFilters>(read))
    return {count->prefix.empty() ? operation_cost : stats_cost, 0};
  // A backup runs alone, because it may have to wait for a BulkMutation.
  if (std::holds_alternative<BeginBackup>(*read)) return {slice_cost_limit, 0};
  if (std::holds_alternative<CountCopies>(*read))
    return {operation_cost + catalog_.get_max_layer_count(), 0};
  const auto* const describe = std::get_if<Describe>(read);
  return {
      describe != nullptr && describe->depth == Describe::settings ? operation_cost : stats_cost,
      0};
}

std::size_t CostModel::estimate_per_item(std::string_view name, Items items) const {
  // For a few items an upper bound suffices, and avoids finding and locking the filter. A filter
  // with an item type never has the default scheme.
  const std::size_t max_layer_count = catalog_.get_max_layer_count();
  const std::size_t mean_size = catalog_.has_other_schemes() ? get_mean_size(items) : 0;
  if ((max_layer_count == 1 && mean_size == 0) ||
      items.size() * (max_layer_count + mean_size) <= 2 * operation_cost) {
    return item_cost + max_layer_count + mean_size;
  }
  const EntryPointer entry = catalog_.find(name);
  if (!entry) return item_cost + 1;
  return item_cost + count_probes(entry->filter) +
         (entry->filter.settings().item_type != ItemType::bytes ? mean_size : 0);
}

CostModel::Cost CostModel::estimate_query(const Query& query, Items items) const {
  const std::vector filters = query.matches->filters.empty()
                                  ? select_filters(query, catalog_).value_or({})
                                  : query.matches->filters;
  const std::size_t mean_size = get_mean_size(items);
  std::size_t per_item = item_cost;
  for (const auto& [name, entry] : filters) {
    per_item += count_probes(entry->filter) +
                (entry->filter.settings().item_type != ItemType::bytes ? mean_size : 0);
  }
  return {operation_cost * (1 + filters.size()), 2 * per_item};
}

/// Consecutive creates with equal settings share one plan. Only small filters are zeroed eagerly.
std::size_t CostModel::estimate_creation(const Settings& settings) {
  const bool is_planned = last_planned_ != nullptr && *last_planned_ == settings;
  last_planned_ = &settings;
  return (is_planned ? 0 : planning_cost) +
         std::min<std::uint64_t>(settings.item_count, 64 << 10) / 16;
}

std::size_t CostModel::estimate_mutation(const Mutation& mutation) {
  if (const auto* item_mutation = std::get_if<ItemMutation>(&mutation)) {
    return item_mutation->if_missing ? estimate_creation(item_mutation->if_missing->settings) : 0;
  }
  if (const auto* create = std::get_if<Create>(&mutation)) {
    return create->settings.key_scheme() != catalog_.get_default_scheme()
               ? scheme_cost
               : estimate_creation(create->settings);
  }
  if (std::holds_alternative<Rename>(mutation))
    return catalog_.has_other_schemes() ? scheme_cost : operation_cost;
  // These two are prepared on another thread, so each has a slice to itself.
  if (std::holds_alternative<Merge>(mutation) || std::holds_alternative<Import>(mutation))
    return slice_cost_limit;
  // It may become a BulkMutation, which must be alone in its record.
  if (const auto* const delete_all = std::get_if<DeleteAll>(&mutation);
      delete_all != nullptr && !delete_all->prefix.empty()) {
    return slice_cost_limit;
  }
  return std::holds_alternative<Clear>(mutation) || std::holds_alternative<ReleaseClaim>(mutation)
             ? stats_cost
             : operation_cost;
}

}  // namespace bloomsrv::engine
