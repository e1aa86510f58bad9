#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "engine/listing.hpp"
#include "engine/store.hpp"

namespace bloomsrv::engine {

/// The filter names that a client may use. Every operation passes through `enforce_prefix`, and
/// code that lists filters outside an operation must use `list`.
struct Scope {
  [[nodiscard]] bool contains(std::string_view name) const { return name.starts_with(prefix); }

  /// Restricts an operation on unnamed filters to this scope. Returns Status::forbidden if
  /// `operation` names a filter outside the scope, whether or not that filter exists.
  [[nodiscard]] std::optional<OperationResult> enforce_prefix(Operation& operation) const;

  /// Returns a page of the filters in this scope whose names also start with `start`.
  [[nodiscard]] std::vector<NamedEntry> list(const Store& store, std::string_view after,
                                             std::size_t limit, std::string_view start = {}) const;
  [[nodiscard]] std::size_t count(const Store& store) const { return count_prefix(store, prefix); }

  /// Must stay valid for the lifetime of the server.
  std::string_view prefix;
};

}  // namespace bloomsrv::engine
