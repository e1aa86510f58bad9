#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "items/item_list.hpp"

namespace bloomsrv::items {

/// A line of a file, a row of a table or an element of a JSON array.
struct Row {
  /// The row's original text, with its line end if it has one.
  std::string_view text;
  /// The line on which the row starts.
  std::uint64_t line_number;
  std::uint32_t item_count;
  /// Only with `ReadOptions::skip_invalid`. An invalid row has no item.
  bool is_invalid = false;
  /// `text` is a part of an overlong line, which the next Row continues.
  bool is_partial = false;
};

inline constexpr std::size_t max_row_error_count = 5;

/// The destination of a reader's results. The views are valid while `items` and the reader's input
/// are.
struct Output {
  ItemList& items;
  /// If not null, receives each row.
  std::vector<Row>* rows = nullptr;
  /// If not null, receives the line number and the message of each invalid row, for at least the
  /// first `max_row_error_count` such rows.
  std::vector<std::pair<std::uint64_t, std::string>>* row_errors = nullptr;
};

}  // namespace bloomsrv::items
