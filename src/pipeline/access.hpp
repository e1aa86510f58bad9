#pragma once

#include <optional>

#include "engine/store.hpp"

namespace bloomsrv::engine {

/// If `operation` uses a read-only filter, returns its result: the description for a Describe, and
/// otherwise an error. Returns std::nullopt for an operation that may reach the catalog.
std::optional<OperationResult> check_read_only_access(const Operation& operation,
                                                      const Store& store);

}  // namespace bloomsrv::engine
