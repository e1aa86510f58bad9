#include "pipeline/access.hpp"

#include "engine/reads.hpp"

namespace bloomsrv::engine {
namespace {

std::optional<OperationResult> check_against_filter(const Operation& operation,
                                                    const ReadOnlyFilter& filter) {
  const auto* const deletion = std::get_if<Delete>(operation.get_mutation());
  const bool deletes_by_id = deletion != nullptr && filter.name.starts_with(deletion->prefix) &&
                             deletion->fallback_id == filter.get_entry()->id;
  if (!deletes_by_id &&
      !operation.get_names().any_of([&](auto name) { return name == filter.name; }))
    return std::nullopt;
  const auto* const describe = std::get_if<Describe>(std::get_if<Read>(&operation.request));
  if (describe == nullptr) return OperationResult{Status::read_only, filter.name};
  if (!is_in_family(describe->family, filter.get_entry()->filter))
    return OperationResult{Status::wrong_family, filter.name};
  return OperationResult{Status::ok, filter.name}.with_detail(
      &ResultDetails::filter, make_filter_info(*filter.get_entry(), describe->depth, 0));
}

}  // namespace

std::optional<OperationResult> check_read_only_access(const Operation& operation,
                                                      const Store& store) {
  for (const ReadOnlyFilter& filter : store.get_read_only_filters()) {
    if (std::optional result = check_against_filter(operation, filter)) return result;
  }
  return std::nullopt;
}

}  // namespace bloomsrv::engine
