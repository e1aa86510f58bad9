#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "bloomsrv/item_type.hpp"
#include "items/error.hpp"
#include "items/item_list.hpp"

namespace bloomsrv::items {

/// How items are encoded as text: unchanged, in hex or in base64.
class ItemEncoding {
 public:
  /// Throws Error for an unknown name.
  explicit ItemEncoding(std::optional<std::string_view> name = std::nullopt);

  /// Returns the encoding whose decoded items suit a filter of `type`. The items of a `hex` filter
  /// are hex text, so hex is left as it is, and base64 is converted to hex.
  [[nodiscard]] ItemEncoding adapt_to_item_type(ItemType type) const;

  /// Decodes `text` and appends the item to `items`. Returns false if `text` is invalid, or the
  /// item is too large.
  bool try_append_item(std::string_view text, ItemList& items) const {
    if (kind_ != Kind::plain && !decode(text, items)) return false;
    if (text.size() > max_item_bytes) return false;
    items.get_all().emplace_back(text.data(), text.size());
    return true;
  }

  /// Throws the Error for `text`, which `try_append_item` rejected. `subject` is, for example,
  /// "Line 3".
  [[noreturn]] void throw_item_error(const std::string& subject, std::string_view text) const;

  [[nodiscard]] bool is_plain() const { return kind_ == Kind::plain; }
  [[nodiscard]] bool is_hex() const { return kind_ == Kind::hex; }

  /// Returns the encoded size of the largest item.
  [[nodiscard]] std::size_t get_max_text_size() const;

 private:
  enum class Kind { plain, hex, base64, base64_to_hex };

  bool decode(std::string_view& text, ItemList& items) const;

  Kind kind_ = Kind::plain;
};

/// Returns `bytes` as lower-case hex text, which is stored in `items`.
std::string_view store_as_hex(std::string_view bytes, ItemList& items);

}  // namespace bloomsrv::items
