#pragma once

#include <expected>
#include <string>
#include <string_view>
#include <vector>

// Splitting the rows of a table, as in RFC 4180 but with any delimiter.
namespace bloomsrv::items {

struct Cell {
  /// Excludes the enclosing quotes. If `is_quoted`, inner quotes are still doubled.
  std::string_view text;
  bool is_quoted = false;
};

/// As a delimiter: the row is one cell.
inline constexpr char no_delimiter = '\n';

enum class SplitError {
  /// A quote is still open at the end of the text.
  unclosed_quote,
  /// A quote spans a line end, and closes in the middle of a cell.
  misplaced_quote
};

/// Splits the first row of `text` into `cells`, and returns the row's size including its line end.
/// Unquoted cells are trimmed. A quote that closes in the middle of a cell is ordinary text, unless
/// it spans a line end. REQUIRES: `text` ends at the end of a line.
std::expected<std::size_t, SplitError> split_row(std::string_view text, char delimiter,
                                                 std::vector<Cell>& cells);

/// Formats the first 20 cells for an error message.
std::string format_cells(const std::vector<Cell>& cells);

}  // namespace bloomsrv::items
