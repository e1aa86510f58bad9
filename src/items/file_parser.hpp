#pragma once

#include <optional>
#include <vector>

#include "items/row.hpp"
#include "items/row_reader.hpp"

namespace bloomsrv::items {

/// Splits the text of a file into rows, and turns them into valid items.
class FileParser {
 public:
  /// Throws Error for incompatible `options`, which must outlive the parser.
  explicit FileParser(const ReadOptions& options);
  FileParser(const FileParser&) = delete;
  FileParser& operator=(const FileParser&) = delete;

  /// Reads the complete rows at the start of `text`, and returns the bytes consumed. Throws Error
  /// at an invalid row; the items before that row are in `output`.
  std::size_t parse(std::string_view text, InputState input_state, const Output& output);

  /// The number of the line that comes next.
  [[nodiscard]] std::uint64_t get_line_number() const { return line_number_; }
  [[nodiscard]] const SkipCounts& get_skip_counts() const { return skip_counts_; }
  /// Returns the number of RowError exceptions that `skip_invalid` has suppressed.
  [[nodiscard]] std::uint64_t get_row_error_count() const { return row_error_count_; }

 private:
  enum class ArrayState { before, first_element, element, after };

  // These consume as much as they can from the start of `remaining`.
  void parse_rows(std::string_view& remaining, InputState input_state, const Output& output);
  void skip_lines(std::string_view& remaining, bool is_end, const Output& output);
  bool choose_format(std::string_view& remaining, InputState input_state, const Output& output);
  void parse_lines(std::string_view& remaining, bool is_end, const Output& output);
  void parse_plain_lines(std::string_view& lines, const Output& output);
  void skip_overlong_line(std::string_view& remaining, bool is_end, const Output& output);
  void parse_array(std::string_view& remaining, bool is_end, const Output& output);
  bool parse_array_opening(std::string_view& remaining, bool is_end);

  /// Calls `read()`, which appends the items of one row and returns a SkipReason. With
  /// `skip_invalid`, a RowError gives SkipReason::invalid.
  template <typename Read>
  SkipReason try_read_row(const Output& output, Read read);
  /// Records the current row. `reason` applies if `item_count` is 0.
  void end_row(std::string_view text, std::size_t item_count, SkipReason reason,
               const Output& output);
  /// Returns the item type for which items are validated.
  [[nodiscard]] ItemType get_validation_type() const;

  const ReadOptions& options_;
  std::optional<RowReader> row_reader_;
  // The rows of the current chunk, if they are needed for validation and the caller takes none.
  std::vector<Row> rows_;
  ArrayState array_state_ = ArrayState::before;
  // What must follow the array's closing bracket.
  std::string_view array_closing_;
  bool has_checked_start_ = false;
  bool is_in_overlong_line_ = false;
  std::uint64_t line_number_ = 1;
  std::uint64_t item_count_ = 0;
  std::uint64_t row_error_count_ = 0;
  SkipCounts skip_counts_;
};

}  // namespace bloomsrv::items
