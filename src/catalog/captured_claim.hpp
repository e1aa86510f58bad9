#pragma once

#include <memory>
#include <string>
#include <vector>

#include "bloomsrv/registry.hpp"

namespace bloomsrv::engine {

/// The items of one claim, including some that have been completed.
struct ClaimItems {
  /// Calls `visit(hash, index)` for each open item, in order.
  template <typename Visitor>
  void for_each_open(Visitor visit) const {
    for (std::size_t i = 0; i < hashes.size(); ++i) {
      if (is_open[i]) visit(hashes[i], i);
    }
  }

  std::vector<Hash> hashes;
  /// One for each of `hashes`.
  std::vector<bool> is_open;
};

/// A claim at the moment of a CatalogSnapshot.
struct CapturedClaim {
  FilterId filter_id;
  std::string id;
  Time deadline;
  std::shared_ptr<const ClaimItems> items;
};

}  // namespace bloomsrv::engine
