#include "pipeline/scope.hpp"

namespace bloomsrv::engine {
namespace {

/// Returns the field `prefix` of the Read or Mutation in `request`, or null if it has none.
template <typename... Types>
std::string_view* find_prefix_field(std::variant<Types...>& request) {
  return std::visit(
      [](auto& value) -> std::string_view* {
        if constexpr (requires { value.prefix; }) return &value.prefix;
        return nullptr;
      },
      request);
}

}  // namespace

std::optional<OperationResult> Scope::enforce_prefix(Operation& operation) const {
  if (prefix.empty()) return std::nullopt;
  const FilterNames names = operation.get_names();
  std::string_view outside_name;
  if (names.has_unnamed()) {
    // The operation enforces the prefix itself, also on its names, since one of them may be an id.
    if (std::string_view* const requested_prefix =
            operation.is_mutation() ? find_prefix_field(*operation.get_mutation())
                                    : find_prefix_field(std::get<Read>(operation.request))) {
      if (prefix.starts_with(*requested_prefix)) *requested_prefix = prefix;
      if (contains(outside_name = *requested_prefix)) return std::nullopt;
    }
  } else if (!names.any_of([&](std::string_view name) { return !contains(outside_name = name); })) {
    return std::nullopt;
  }
  // The request may own the name, and is about to be destroyed.
  OperationResult result{Status::forbidden};
  result.set_owned_name(std::string(outside_name));
  return result;
}

std::vector<NamedEntry> Scope::list(const Store& store, std::string_view after, std::size_t limit,
                                    std::string_view start) const {
  if (!contains(start) && !prefix.starts_with(start)) return {};
  return store.list(after, limit, contains(start) ? start : prefix);
}

}  // namespace bloomsrv::engine
