#include "items/file_parser.hpp"

#include <algorithm>
#include <boost/beast/core/string.hpp>
#include <exception>
#include <format>
#include <utility>

#include "items/item_validation.hpp"
#include "items/json_boundary.hpp"
#include "items/line_ends.hpp"
#include "items/sample.hpp"
#include "items/text.hpp"
#include "util/text.hpp"

namespace bloomsrv::items {
namespace {

// Fits the largest item in hex, and as much again for the rest of its row.
constexpr std::size_t max_row_bytes = 4 * max_item_bytes;

/// The size includes the line end. Returns 0 if the line is incomplete and more text may follow.
std::size_t get_first_line_size(std::string_view text, bool is_end) {
  const std::size_t end = text.find('\n');
  return end != std::string_view::npos ? end + 1 : is_end ? text.size() : 0;
}

/// A tar header contains no line end, so it has been received before the first line is complete.
bool is_tar(std::string_view start) {
  using namespace std::string_view_literals;
  constexpr std::size_t magic_offset = 257;
  const std::string_view magic = start.substr(std::min(magic_offset, start.size()));
  return (magic.starts_with("ustar\0"sv) || magic.starts_with("ustar  \0"sv)) &&
         !start.substr(0, magic_offset).contains('\n');
}

/// Returns whether the file that begins with `start` is HTML or XML, or std::nullopt if more text
/// is needed.
std::optional<bool> is_markup(std::string_view start, bool is_end) {
  constexpr std::size_t max_start_bytes = 4096;
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  bool may_match = byte_order_mark.starts_with(start);
  std::string_view text = strip_bom(start.substr(0, max_start_bytes));
  text = {std::ranges::find_if_not(text, is_json_space), text.end()};
  for (const std::string_view tag : {"<!doctype ", "<html>", "<html ", "<head>", "<body>",
                                     "<title>", "<h1>", "<!--", "<?xml "}) {
    if (boost::beast::iequals(text.substr(0, tag.size()), tag)) return true;
    may_match |= boost::beast::iequals(text, tag.substr(0, text.size()));
  }
  if (may_match && !is_end && start.size() < max_start_bytes) return std::nullopt;
  return false;
}

}  // namespace

FileParser::FileParser(const ReadOptions& options) : options_(options) {
  const Format format = options.format.value_or(Format::csv);
  if (!options.column.empty() && format != Format::csv && format != Format::jsonl &&
      format != Format::json) {
    throw Error("column goes with the formats csv, jsonl and json");
  }
  if (options.delimiter && format != Format::csv) throw Error("delimiter goes with the format csv");
}

ItemType FileParser::get_validation_type() const {
  return options_.format && has_rules(*options_.format) ? ItemType::hostname : options_.item_type;
}

std::size_t FileParser::parse(std::string_view text, InputState input_state, const Output& output) {
  const bool is_end = input_state == InputState::end;
  if (line_number_ == 1 && is_tar(text)) throw Error("The file is a tar archive; unpack it first");
  if (!has_checked_start_ && !options_.accepts_any_line && options_.format != Format::lines) {
    const std::optional has_markup = is_markup(text, is_end);
    if (!has_markup) return 0;
    if (*has_markup) {
      throw Error(
          "The file is HTML or XML, as from a failed download; check its source. To take every "
          "line as it is, give " +
          options_.format_option("format", "lines"));
    }
    options_.require_compatible_item_type();
    has_checked_start_ = true;
  }
  std::string_view remaining = text;
  const std::size_t first_item_index = output.items.get_all().size();
  if (const ItemType type = get_validation_type(); type == ItemType::bytes) {
    parse_rows(remaining, input_state, output);
  } else {
    rows_.clear();
    const Output with_rows{output.items, output.rows != nullptr ? output.rows : &rows_,
                           output.row_errors};
    const ValidationRange range{first_item_index, with_rows.rows->size(), item_count_ != 0};
    // An invalid item takes precedence over the error of a later row.
    std::exception_ptr error;
    try {
      parse_rows(remaining, input_state, with_rows);
    } catch (const Error&) {
      error = std::current_exception();
    }
    validate_items(type, options_, range, with_rows, skip_counts_);
    if (error) std::rethrow_exception(error);
  }
  item_count_ += output.items.get_all().size() - first_item_index;
  if (is_end && row_reader_) row_reader_->finish(item_count_);
  return text.size() - remaining.size();
}

void FileParser::parse_rows(std::string_view& remaining, InputState input_state,
                            const Output& output) {
  const bool is_end = input_state == InputState::end;
  skip_lines(remaining, is_end, output);
  const bool has_format = line_number_ > options_.skip &&
                          (row_reader_ || choose_format(remaining, input_state, output));
  const bool has_lines = has_format && row_reader_->get_format() != Format::json;
  const auto require_bounded_row = [&] {
    if (has_lines && row_reader_->get_format() == Format::lines &&
        remaining.size() > options_.encoding.get_max_text_size() + 4)
      throw ItemTooLarge(std::format("Line {}", line_number_));
    if (remaining.size() > max_row_bytes) {
      throw_line_error<RowError>(line_number_,
                                 "starts a row of more than 8 MiB; a quote may not be closed");
    }
    return SkipReason::no_item;
  };
  if (!has_lines) {
    if (has_format) parse_array(remaining, is_end, output);
    require_bounded_row();
    return;
  }
  do {
    if (is_in_overlong_line_) skip_overlong_line(remaining, is_end, output);
    if (is_in_overlong_line_) return;
    parse_lines(remaining, is_end, output);
    is_in_overlong_line_ = try_read_row(output, require_bounded_row) == SkipReason::invalid;
  } while (is_in_overlong_line_);
}

void FileParser::skip_lines(std::string_view& remaining, bool is_end, const Output& output) {
  for (std::size_t size = 0;
       line_number_ <= options_.skip && (size = get_first_line_size(remaining, is_end)) != 0;
       ++line_number_) {
    if (trim_whitespace(remaining.substr(0, size)).contains('\r'))
      throw_line_error(line_number_, lone_cr_message);
    end_row(remaining.substr(0, size), 0, SkipReason::header, output);
    remaining.remove_prefix(size);
  }
}

/// Sets `row_reader_` from the options or from a Sample. Returns false if more text is needed.
bool FileParser::choose_format(std::string_view& remaining, InputState input_state,
                               const Output& output) {
  std::optional<Format> format = options_.delimiter ? Format::csv : options_.format;
  if (!format && options_.column.empty() &&
      (options_.trim.has_value() || options_.accepts_any_line))
    format = Format::lines;
  FileShape shape{.delimiter = options_.delimiter};
  const bool is_list = format >= Format::list && !options_.accepts_any_line;
  if (!format || is_list || (format == Format::csv && !shape.delimiter)) {
    const std::optional sample = Sample::try_collect(remaining, input_state, options_);
    if (!sample) return false;
    if (is_list) sample->require_list_format(*format);
    shape.is_implicit = !format && options_.column.empty();
    if (shape.is_implicit) sample->require_plain_list();
    shape.is_name_list = shape.is_implicit && sample->is_name_list();
    if (!format) format = shape.is_implicit ? Format::lines : sample->detect_column_format();
    // Excel's way to name the delimiter.
    const std::size_t size = get_first_line_size(remaining, true);
    const std::string_view first = strip_line_end(strip_bom(remaining.substr(0, size)));
    if (format == Format::csv && first.size() == 5 && first.starts_with("sep=")) {
      shape.delimiter = first.back();
      end_row(remaining.substr(0, size), 0, SkipReason::header, output);
      remaining.remove_prefix(size);
      ++line_number_;
    } else if (format == Format::csv && (options_.column.empty() || options_.get_column_number())) {
      shape.delimiter = sample->detect_delimiter();
    }
  }
  shape.format = *format;
  row_reader_.emplace(options_, shape, line_number_);
  return true;
}

template <typename Read>
SkipReason FileParser::try_read_row(const Output& output, Read read) {
  const std::size_t previous_count = output.items.get_all().size();
  try {
    return read();
  } catch (const RowError& error) {
    output.items.get_all().resize(previous_count);
    if (!options_.skip_invalid) throw;
    if (++row_error_count_ <= max_row_error_count && output.row_errors != nullptr)
      output.row_errors->emplace_back(line_number_, error.what());
    return SkipReason::invalid;
  }
}

void FileParser::parse_lines(std::string_view& remaining, bool is_end, const Output& output) {
  std::string_view lines =
      remaining.substr(0, is_end ? std::string_view::npos : remaining.rfind('\n') + 1);
  const std::size_t size = lines.size();
  if (row_reader_->begin_chunk(lines)) parse_plain_lines(lines, output);
  while (!lines.empty()) {
    const std::size_t previous_count = output.items.get_all().size();
    const std::size_t line_size = get_first_line_size(lines, true);
    std::size_t row_size = line_size;
    const SkipReason reason = try_read_row(output, [&] {
      const SkipReason row_reason = row_reader_->read_row(lines, row_size, output.items);
      if (row_size != 0 || !is_end) return row_reason;
      row_size = line_size;
      throw_line_error<RowError>(line_number_, "has a quote that is never closed");
    });
    if (row_size == 0) break;
    const std::string_view row = lines.substr(0, row_size);
    end_row(row, output.items.get_all().size() - previous_count, reason, output);
    line_number_ += row_size > line_size ? 1 + count_byte('\n', strip_line_end(row)) : 1;
    lines.remove_prefix(row_size);
  }
  remaining.remove_prefix(size - lines.size());
}

/// The fast path: consumes the leading lines that need no trimming or decoding.
void FileParser::parse_plain_lines(std::string_view& lines, const Output& output) {
  std::vector<std::string_view>& views = output.items.get_all();
  const std::size_t previous_count = views.size();
  const char* end = append_valid_lines(lines, views);
  const auto first_irregular = std::find_if(
      views.begin() + static_cast<std::ptrdiff_t>(previous_count), views.end(), may_need_trim);
  if (first_irregular != views.end()) end = first_irregular->data();
  views.erase(first_irregular, views.end());
  const std::span new_items = std::span(views).subspan(previous_count);
  if (output.rows != nullptr) {
    std::uint64_t line_number = line_number_;
    for (const std::string_view item : new_items)
      output.rows->emplace_back(std::string_view(item.data(), item.size() + 1), line_number++, 1U);
  }
  line_number_ += new_items.size();
  lines.remove_prefix(end - lines.data());
}

/// Consumes an invalid line that is too long to buffer, in parts.
void FileParser::skip_overlong_line(std::string_view& remaining, bool is_end,
                                    const Output& output) {
  const std::size_t size = get_first_line_size(remaining, is_end);
  is_in_overlong_line_ = size == 0 && !is_end;
  if (is_in_overlong_line_) {
    if (output.rows != nullptr) output.rows->push_back({remaining, line_number_, 0, true, true});
    remaining.remove_prefix(remaining.size());
    return;
  }
  end_row(remaining.substr(0, size), 0, SkipReason::invalid, output);
  remaining.remove_prefix(size);
  ++line_number_;
}

/// Consumes the opening bracket, or the `{"items":[` that the body of `add` has. Returns false if
/// more text is needed.
bool FileParser::parse_array_opening(std::string_view& remaining, bool is_end) {
  constexpr std::string_view wrapper = R"({"items":)";
  const std::string_view prefix = remaining.substr(0, remaining.find('['));
  std::string opening(strip_bom(prefix));
  std::erase_if(opening, is_json_space);
  if (prefix.size() == remaining.size() && !is_end &&
      (wrapper.starts_with(opening) || remaining.size() < 3))
    return false;
  if (prefix.size() == remaining.size() && opening.empty())
    throw_line_error(line_number_, "lacks a JSON array; the file is empty");
  if (prefix.size() == remaining.size() || (!opening.empty() && opening != wrapper)) {
    throw_line_error(line_number_,
                     std::format("does not start a JSON array; for a value on each line give {}",
                                 options_.format_option("format", "jsonl")));
  }
  array_closing_ = opening.empty() ? "" : "}";
  array_state_ = ArrayState::first_element;
  line_number_ += std::ranges::count(prefix, '\n');
  remaining.remove_prefix(prefix.size() + 1);
  return true;
}

void FileParser::parse_array(std::string_view& remaining, bool is_end, const Output& output) {
  if (array_state_ == ArrayState::before && !parse_array_opening(remaining, is_end)) return;
  while (array_state_ != ArrayState::after) {
    const JsonBoundary boundary = find_json_boundary(remaining, 0);
    if (boundary.end == std::string_view::npos && is_end)
      throw_line_error(line_number_,
                       "is in a JSON array that does not end, so the file is truncated");
    if (boundary.end == std::string_view::npos) return;
    if (remaining[boundary.end] == '}') throw_line_error(line_number_, "has a stray }");
    const std::string_view element = trim_whitespace(remaining.substr(0, boundary.end));
    line_number_ += std::count(remaining.data(), element.data(), '\n');
    if (element.empty() && (!boundary.is_last || array_state_ != ArrayState::first_element))
      throw_line_error(line_number_, "has a comma with no item beside it");
    if (!element.empty()) {
      const std::size_t previous_count = output.items.get_all().size();
      const SkipReason reason = try_read_row(output, [&] {
        row_reader_->read_array_element(element, output.items);
        return SkipReason::no_item;
      });
      end_row(element, output.items.get_all().size() - previous_count, reason, output);
    }
    line_number_ += std::count(element.data(), remaining.data() + boundary.end, '\n');
    remaining.remove_prefix(boundary.end + 1);
    array_state_ = boundary.is_last ? ArrayState::after : ArrayState::element;
  }
  for (const char byte : std::exchange(remaining, {})) {
    line_number_ += byte == '\n' ? 1 : 0;
    if (is_json_space(byte)) continue;
    if (!array_closing_.starts_with(byte))
      throw_line_error(line_number_,
                       std::format("goes on after the JSON array; for a value on each line give {}",
                                   options_.format_option("format", "jsonl")));
    array_closing_.remove_prefix(1);
  }
  if (is_end && !array_closing_.empty())
    throw_line_error(line_number_, "lacks the closing }, so the file is truncated");
}

void FileParser::end_row(std::string_view text, std::size_t item_count, SkipReason reason,
                         const Output& output) {
  if (item_count == 0) skip_counts_.count_row(reason);
  if (output.rows == nullptr) return;
  output.rows->emplace_back(text, line_number_, static_cast<std::uint32_t>(item_count),
                            reason == SkipReason::invalid);
}

}  // namespace bloomsrv::items
