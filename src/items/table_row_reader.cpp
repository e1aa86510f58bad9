#include "items/table_row_reader.hpp"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <format>
#include <ranges>

#include "items/text.hpp"

namespace bloomsrv::items {
namespace {

bool has_text(const Cell& cell) { return !cell.text.empty(); }

/// Includes the line end. REQUIRES: `text` is not empty.
std::string_view get_first_line(std::string_view text) {
  return text.substr(0, std::min(text.size() - 1, text.find('\n')) + 1);
}

// A Zeek log's header has this cell before the names of the columns.
constexpr std::string_view zeek_header_prefix = "#fields\t";

}  // namespace

TableRowReader::TableRowReader(const ReadOptions& options, std::optional<char> delimiter)
    : options_(options),
      delimiter_(delimiter),
      is_header_pending_(!options.column.empty() && !options.get_column_number()) {
  if (const std::optional number = options.get_column_number()) column_index_ = *number - 1;
}

void TableRowReader::read(std::string_view text, Row& row, ItemList& items) {
  if (is_header_pending_ && !find_header(text, row)) return;
  if (is_zeek_log_ && text.starts_with('#')) {
    row = {.size = get_first_line(text).size(), .is_header = true};
    return;
  }
  const std::expected size = split_cells(text);
  if (size == std::unexpected(SplitError::misplaced_quote))
    throw RowError("has a quote that does not close at the end of a cell");
  if (!size) return;
  row.size = *size;
  previous_width_ = cells_.size();
  row.has_quotes = std::ranges::any_of(cells_, [](const Cell& cell) { return cell.is_quoted; });
  // Concatenated files repeat their header.
  row.is_header = !header_.empty() && trim_whitespace(text.substr(0, row.size)) == header_;
  const Cell* const cell = row.is_header ? nullptr : choose_cell();
  if (cell == nullptr) return;
  row.item = cell->text;
  if (cell->is_quoted && row.item.contains('"'))
    row.item = items.store_copy(boost::replace_all_copy(std::string(row.item), "\"\"", "\""));
}

std::expected<std::size_t, SplitError> TableRowReader::split_cells(std::string_view text) {
  const std::expected size = split_row(text, delimiter_.value_or(no_delimiter), cells_);
  if (delimiter_ != '\t' || size == std::unexpected(SplitError::unclosed_quote)) return size;
  const std::string_view line = get_first_line(text);
  if (size == line.size()) return size;
  // Most tab-separated files have no quoting. A quote is stray if it joins complete rows.
  const std::size_t width = size ? cells_.size() : previous_width_;
  const auto is_complete_row = [&](auto physical_line) {
    return physical_line.empty() || count_byte('\t', std::string_view(physical_line)) + 1 == width;
  };
  const std::string_view lines = size ? text.substr(0, *size) : line;
  if (width < 2 || !std::ranges::all_of(std::views::split(lines, '\n'), is_complete_row))
    return size;
  cells_.clear();
  for (const auto cell : std::views::split(line, '\t'))
    cells_.push_back({trim_whitespace(std::string_view(cell))});
  return line.size();
}

const Cell* TableRowReader::choose_cell() {
  if (!column_index_) {
    if (std::ranges::count_if(cells_, has_text) > 1) {
      throw Error(std::format("has the columns {}; choose one with {} or {}", format_cells(cells_),
                              options_.format_option("column", "NAME"),
                              options_.format_option("column", "NUMBER")));
    }
    const auto cell = std::ranges::find_if(cells_, has_text);
    return cell != cells_.end() ? &*cell : nullptr;
  }
  if (cells_.size() > header_width_ &&
      std::any_of(cells_.begin() + static_cast<std::ptrdiff_t>(header_width_), cells_.end(),
                  has_text)) {
    throw RowError(
        std::format("has more cells than the header, so its columns are unclear; quote the cells "
                    "that hold the delimiter, or count with {}",
                    options_.format_option("column", "NUMBER")));
  }
  if (*column_index_ >= cells_.size()) {
    track_widest_row();
    return nullptr;
  }
  has_found_column_ = true;
  return &cells_[*column_index_];
}

void TableRowReader::read_comment(std::string_view text) {
  if (!is_header_pending_) return;
  if (const std::string_view prefix = zeek_header_prefix.substr(1); text.starts_with(prefix))
    text.remove_prefix(prefix.size());
  // Prose may repeat the column's name, and an ambiguous comment is not used.
  try {
    if (std::optional header = parse_header(trim_whitespace(text)))
      commented_header_ = std::move(header);
  } catch (const Error&) {
  }
}

bool TableRowReader::find_header(std::string_view text, Row& row) {
  // A header is one line, so the quotes in a title above it cannot hide it.
  const std::string_view line = get_first_line(text);
  is_zeek_log_ = line.starts_with(zeek_header_prefix);
  std::optional header = parse_header(line.substr(is_zeek_log_ ? zeek_header_prefix.size() : 0));
  bool is_data_row = false;
  if (!header && commented_header_) {
    const std::expected size = split_row(text, commented_header_->delimiter, cells_);
    if (size == std::unexpected(SplitError::unclosed_quote)) return false;
    is_data_row = commented_header_->delimiter == no_delimiter
                      ? line.find_first_of("\t;,") == std::string_view::npos
                      : cells_.size() == commented_header_->width;
    if (is_data_row) header = commented_header_;
  }
  commented_header_.reset();
  if (!is_data_row) row = {.size = line.size(), .is_header = true};
  if (!header) return false;
  column_index_ = header->column_index;
  delimiter_ = header->delimiter;
  header_ = header->text;
  header_width_ = previous_width_ = header->width;
  is_header_pending_ = false;
  has_found_column_ = true;
  return is_data_row;
}

std::optional<TableRowReader::Header> TableRowReader::parse_header(std::string_view line) {
  const std::string column_name = to_lower_case(trim_whitespace(options_.column));
  const auto is_requested_column = [&](const Cell& cell) {
    return to_lower_case(trim_whitespace(cell.text)) == column_name;
  };
  for (const char delimiter :
       delimiter_ ? std::string(1, *delimiter_) : std::string("\t;,") + no_delimiter) {
    if (!split_row(line, delimiter, cells_) ||
        (cells_.size() == 1 && !delimiter_ && delimiter != no_delimiter))
      continue;
    track_widest_row();
    const auto cell = std::ranges::find_if(cells_, is_requested_column);
    if (cell == cells_.end()) continue;
    if (std::any_of(cell + 1, cells_.end(), is_requested_column)) {
      throw Error(std::format("has that name twice among the columns {}; choose one with {}",
                              format_cells(cells_), options_.format_option("column", "NUMBER")));
    }
    return Header{std::string(trim_whitespace(line)), delimiter,
                  static_cast<std::size_t>(cell - cells_.begin()), cells_.size()};
  }
  return std::nullopt;
}

void TableRowReader::track_widest_row() {
  if (cells_.size() <= max_cell_count_) return;
  max_cell_count_ = cells_.size();
  widest_cells_ = format_cells(cells_);
}

void TableRowReader::finish() const {
  if (has_found_column_ || max_cell_count_ == 0) return;
  throw Error(std::format(
      "No row has the column {}. The columns are {}; if those are split wrongly, give {}",
      format_quoted(options_.column), widest_cells_,
      options_.format_option("delimiter", "CHARACTER")));
}

}  // namespace bloomsrv::items
