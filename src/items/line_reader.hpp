#pragma once

#include <cstdint>
#include <string_view>

#include "items/item_encoding.hpp"

namespace bloomsrv::items {

/// Reads a batch with one item per line, at once or in chunks. Answers are matched to items by
/// index, so an empty line is allowed only at the end.
class LineReader {
 public:
  explicit LineReader(ItemEncoding encoding) : encoding_(encoding) {}

  /// Appends the items of the complete lines to `items`, and returns the bytes consumed. At an
  /// invalid line it throws an Error with the line's number; the earlier items are in `items`.
  std::size_t read(std::string_view text, bool is_last, ItemList& items);

 private:
  void read_line(std::string_view line, ItemList& items);
  /// Throws Error if `line` is not UTF-8 text or contains a CR.
  void validate_line(std::string_view line) const;

  const ItemEncoding encoding_;
  std::uint64_t line_number_ = 0;
  std::uint64_t first_empty_line_ = 0;
  // Properties of the current chunk.
  bool is_valid_utf8_ = true;
  bool has_cr_ = false;
};

}  // namespace bloomsrv::items
