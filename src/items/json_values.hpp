#pragma once

#include <simdjson.h>

#include <functional>

#include "items/item_encoding.hpp"

// The parts from which the readers of JSON request bodies are built. All throw Error.
namespace bloomsrv::items {

/// Calls `read` with the document `body`, which must consume all of it. REQUIRES: `padding_bytes`
/// readable bytes follow `body`.
void read_json_body(std::string_view body,
                    const std::function<void(simdjson::ondemand::document&)>& read);

/// Reads the strings and the arrays of items in one document.
struct JsonValueReader {
  /// Returns the string `value`, which is valid while the document's text and `items` are, or
  /// std::nullopt for another type.
  std::optional<std::string_view> read_string(simdjson::ondemand::value& value);
  /// Appends the elements of `array` to `items`, and counts them in `item_count`.
  void read_items(simdjson::ondemand::array array);

  ItemEncoding encoding;
  ItemList& items;
  /// Whether the document has a backslash.
  bool has_escapes = true;
  std::size_t item_count = 0;
  std::size_t max_item_count = SIZE_MAX;
};

}  // namespace bloomsrv::items
