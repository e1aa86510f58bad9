#pragma once

#include <functional>
#include <memory>
#include <string>

#include "bloomsrv/registry.hpp"

namespace bloomsrv::engine {

/// A filter that the server maintains outside the catalog. Clients can only list it and read its
/// stats.
struct ReadOnlyFilter {
  std::string name;
  /// Thread-safe. The result is never null, and always has the same id.
  std::function<std::shared_ptr<Entry>()> get_entry;
};

}  // namespace bloomsrv::engine
