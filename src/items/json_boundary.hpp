#pragma once

#include <string_view>

#include "items/byte_search.hpp"
#include "items/text.hpp"

namespace bloomsrv::items {

/// The end of a JSON array's first elements, so that a long array can be parsed in constant memory.
struct JsonBoundary {
  /// The offset of the comma or the closing bracket after those elements. npos if the text has
  /// neither.
  std::size_t end = std::string_view::npos;
  bool is_last = false;
};

/// Returns the first boundary at or after `min_bytes`, or else the last one. `text` must start at
/// an element, and is not validated.
inline JsonBoundary find_json_boundary(std::string_view text, std::size_t min_bytes) {
  JsonBoundary boundary;
  std::size_t depth = 0;
  std::size_t i = 0;
  // Up to the first escape or bracket only the number of quotes matters, which is quick to find.
  if (min_bytes != 0 && min_bytes < text.size()) {
    i = find_first_byte(text.substr(0, min_bytes), [](auto byte) {
      return (byte == '\\') | (byte == '[') | (byte == ']') | (byte == '{') | (byte == '}');
    });
    if (count_byte('"', text.substr(0, i)) % 2 != 0) i = text.rfind('"', i - 1);
  }
  for (; i < text.size(); ++i) {
    const char byte = text[i];
    if (byte == '"') {
      while (++i < text.size() && text[i] != '"') {
        if (text[i] == '\\') [[unlikely]]
          ++i;
      }
    } else if (byte == ',') {
      if (depth != 0) continue;
      boundary.end = i;
      if (i >= min_bytes) break;
    } else if (byte == '[' || byte == '{') {
      ++depth;
    } else if ((byte == ']' || byte == '}') && depth-- == 0) {
      return {i, true};
    }
  }
  return boundary;
}

}  // namespace bloomsrv::items
