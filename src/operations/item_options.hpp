#pragma once

#include <string_view>

#include "bloomsrv/hash.hpp"

namespace bloomsrv::engine {

/// How an operation interprets its items.
struct ItemOptions {
  /// Returns the scheme that hashes these items for a filter with `scheme`.
  [[nodiscard]] KeyScheme adapt_scheme(KeyScheme scheme) const {
    if (are_decoded && scheme.item_type == ItemType::hex) scheme.item_type = ItemType::bytes;
    return scheme;
  }

  /// Whether an invalid item gets `invalid_answer`. Otherwise the operation stops at that item with
  /// Status::invalid_item.
  bool skips_invalid = false;
  /// Whether the items were decoded from hex or base64, and so are already the bytes of a digest.
  bool are_decoded = false;
};

/// Stands for an item that could not be decoded, in a lookup that skips invalid items. Only its
/// address identifies it.
inline constexpr char undecodable_item[] = "";

}  // namespace bloomsrv::engine
