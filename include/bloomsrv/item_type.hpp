#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace bloomsrv {

/// What a filter's items are, which decides the spellings that are equal and what a lookup matches.
/// The numeric values are stored in files, and must not change.
enum class ItemType : std::uint8_t {
  /// Any bytes.
  bytes,
  /// UTF-8 text, in any letter case and Unicode normalization form.
  text,
  /// A digest in hex digits of either case.
  hex,
  /// A DNS name, or `*.NAME`, which matches every name below NAME.
  hostname,
  /// As `hostname`, and every entry also matches the names below it.
  domain,
  /// An IPv4 or IPv6 address, or a CIDR range, which matches every address in it.
  ip,
};

/// Returns the type's name in the API.
std::string_view name_of(ItemType type);
std::optional<ItemType> find_item_type(std::string_view name);

/// Returns std::nullopt if `item` is valid for `type`. Otherwise returns a phrase that follows the
/// item in a sentence, such as "is not a DNS name: it has an empty label".
std::optional<std::string> describe_item_error(ItemType type, std::string_view item);

/// An item that is invalid for its filter's type.
struct InvalidItem : std::invalid_argument {
  InvalidItem(ItemType type, std::string_view item, std::size_t item_index);

  /// The item's index in its batch.
  std::size_t index;
};

}  // namespace bloomsrv
