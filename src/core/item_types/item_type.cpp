#include "bloomsrv/item_type.hpp"

#include <algorithm>
#include <format>
#include <utility>

#include "core/item_types/key_batch.hpp"
#include "core/item_types/unicode.hpp"

namespace bloomsrv {
namespace {

struct ItemTypeInfo {
  std::string_view name;
  /// Completes "is not".
  std::string_view noun;
};

// Indexed by ItemType.
constexpr ItemTypeInfo item_type_table[] = {
    {"bytes", ""},
    {"text", "valid text"},
    {"hex", "a digest in hex"},
    {"hostname", "a DNS name"},
    {"domain", "a DNS name"},
    {"ip", "an IP address or a CIDR range"},
};

std::string describe_cause(item_types::ItemError error, std::string_view item) {
  using enum item_types::ItemError;
  switch (error) {
    case empty:
      return "it is empty";
    case not_utf8:
      return "it is not UTF-8";
    case too_many_combining_marks:
      return std::format("it has more than {} consecutive combining marks",
                         item_types::max_combining_marks);
    case text_too_long:
      return std::format("it is not ASCII, and exceeds {} KiB",
                         item_types::max_unicode_text_bytes >> 10);
    case not_hex_digit:
      return "it has a character other than 0-9, a-f and A-F";
    case odd_digit_count:
      return std::format("{} hex digits are not a whole digest", item.size());
    case not_name_character:
      return "it has a character other than letters, digits, '-', '_', '.' and a leading '*.'";
    case empty_label:
      return "it has an empty label";
    case label_too_long:
      return "it has a label of more than 63 characters";
    case name_too_long:
      return std::format("it has more than {} characters", item_types::max_name_bytes);
    case not_idna:
      return "it has a character that IDNA does not allow";
    case invalid_prefix_length:
      return "its prefix length must be from 0 to 32 for IPv4, or to 128 for IPv6";
    case not_address:
    case none:
      break;
  }
  return {};
}

}  // namespace

std::string_view name_of(ItemType type) { return item_type_table[std::to_underlying(type)].name; }

std::optional<ItemType> find_item_type(std::string_view name) {
  const auto* const found = std::ranges::find(item_type_table, name, &ItemTypeInfo::name);
  if (found == std::end(item_type_table)) return std::nullopt;
  return static_cast<ItemType>(found - item_type_table);
}

std::optional<std::string> describe_item_error(ItemType type, std::string_view item) {
  if (type == ItemType::bytes) return std::nullopt;
  const item_types::ItemError error = item_types::KeyBatch(type, {&item, 1}).get_error(0);
  if (error == item_types::ItemError::none) return std::nullopt;
  const std::string cause = describe_cause(error, item);
  return std::format("is not {}{}{}", item_type_table[std::to_underlying(type)].noun,
                     cause.empty() ? "" : ": ", cause);
}

InvalidItem::InvalidItem(ItemType type, std::string_view item, std::size_t item_index)
    : std::invalid_argument(std::format("the item at index {} {}", item_index,
                                        describe_item_error(type, item).value_or("is invalid"))),
      index(item_index) {}

}  // namespace bloomsrv
