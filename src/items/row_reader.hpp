#pragma once

#include <optional>

#include "items/json_row_reader.hpp"
#include "items/rule_reader.hpp"
#include "items/table_row_reader.hpp"

namespace bloomsrv::items {

/// What the options and the first lines determine about a file.
struct FileShape {
  Format format = Format::lines;
  std::optional<char> delimiter{};
  /// No format was specified, so input that suggests a format other than lines is rejected.
  bool is_implicit = false;
  /// The format is implicit, and the first lines are mostly names or addresses.
  bool is_name_list = false;
};

/// Extracts the items of one row at a time, in any format. It does not validate them for the item
/// type. Calls throw RowError for an invalid row, and Error for an input of the wrong shape.
class RowReader {
 public:
  /// `options` and `line_number`, which is that of the current row, must outlive the reader.
  RowReader(const ReadOptions& options, const FileShape& shape, const std::uint64_t& line_number);

  /// Must precede the `read_row` calls for `lines`. Returns true if each line that is not empty and
  /// needs no trimming is an item as it is.
  bool begin_chunk(std::string_view lines);
  /// Reads the first row of `text`, and returns the reason that applies if it has no item. `size`
  /// is that of the first line, and becomes that of the row, or 0 if the row is incomplete.
  SkipReason read_row(std::string_view text, std::size_t& size, ItemList& items);
  void read_array_element(std::string_view element, ItemList& items);

  /// Throws Error if the complete file, which had `item_count` items, has the wrong shape.
  void finish(std::uint64_t item_count) const;

  [[nodiscard]] Format get_format() const { return shape_.format; }

 private:
  SkipReason read_table_row(std::string_view text, std::size_t& size, ItemList& items);
  SkipReason read_line(std::string_view line, ItemList& items);
  SkipReason read_rule(std::string_view line, ItemList& items);
  void read_json_value(std::string_view value, ItemList& items);
  /// Returns the result of `read()`, and puts "Line 3" before the message of its Error.
  template <typename Read>
  auto call_with_line_context(Read read) const;

  /// Throws if `row` is not UTF-8 text, or has a carriage return that is not allowed.
  void validate_text(std::string_view row, bool may_have_cr) const;
  /// Throws if `item` is a range or a wildcard that the item type would not expand.
  void reject_literal_pattern(std::string_view item) const;
  /// Appends the item that `column` selected.
  void append_cell(std::string_view text, ItemList& items);
  /// Decodes `text` and appends the item. Does nothing if `text` is empty after the optional trim.
  void append_item(std::string_view text, ItemList& items) const;

  const ReadOptions& options_;
  const FileShape shape_;
  const std::uint64_t& line_number_;
  const ItemEncoding encoding_;
  const bool checks_patterns_;
  std::optional<TableRowReader> table_;
  std::optional<JsonRowReader> json_;
  std::optional<RuleReader> rules_;
  // The first cells of the column, and how many of them are names or addresses.
  std::size_t sampled_cell_count_ = 0;
  std::size_t identifier_cell_count_ = 0;
  // Properties of the current chunk.
  bool is_valid_utf8_ = true;
  bool has_cr_ = false;
};

}  // namespace bloomsrv::items
