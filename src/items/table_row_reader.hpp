#pragma once

#include <optional>
#include <string>

#include "items/cells.hpp"
#include "items/read_options.hpp"

namespace bloomsrv::items {

/// Extracts the requested cell from each row of a table. The errors of `read` complete a sentence
/// that starts "Line 3".
class TableRowReader {
 public:
  /// Without a `delimiter`, the column must be a name, and the header determines the delimiter.
  TableRowReader(const ReadOptions& options, std::optional<char> delimiter);

  struct Row {
    /// Includes the line end. 0 if the row has an unclosed quote.
    std::size_t size = 0;
    /// Empty if the row has no item.
    std::string_view item{};
    bool has_quotes = false;
    bool is_header = false;
  };

  /// Reads the first row of `text`, which must end at the end of a line. An unescaped item is
  /// stored in `items`. `row.size` is also set before a RowError, if the row's end is known.
  void read(std::string_view text, Row& row, ItemList& items);
  /// Examines the text of a comment line, which may be the header.
  void read_comment(std::string_view text);

  /// Throws Error, with a complete sentence, if no row had the column.
  void finish() const;

 private:
  struct Header {
    std::string text;
    char delimiter;
    std::size_t column_index;
    std::size_t width;
  };

  /// Returns std::nullopt unless `line` has a cell with the column's name.
  std::optional<Header> parse_header(std::string_view line);
  /// Looks for the header in the first row of `text`. Returns true if that is instead a data row
  /// under a commented header, and otherwise completes `row`.
  bool find_header(std::string_view text, Row& row);
  /// Like `split_row`, except that it reads a stray quote in a tab-separated row as text.
  std::expected<std::size_t, SplitError> split_cells(std::string_view text);
  /// The cell that has the item, if any.
  [[nodiscard]] const Cell* choose_cell();
  void track_widest_row();

  const ReadOptions& options_;
  std::optional<char> delimiter_;
  std::optional<std::size_t> column_index_;
  bool is_header_pending_;
  // The header was a Zeek log's, so every line that starts with '#' is metadata.
  bool is_zeek_log_ = false;
  std::optional<Header> commented_header_;
  std::string header_;
  std::size_t header_width_ = SIZE_MAX;
  std::size_t previous_width_ = 0;
  bool has_found_column_ = false;
  // The widest of the rows that lack the column.
  std::size_t max_cell_count_ = 0;
  std::string widest_cells_;
  std::vector<Cell> cells_;
};

}  // namespace bloomsrv::items
