#include "items/row_reader.hpp"

#include <format>

#include "items/list_syntax.hpp"
#include "items/text.hpp"
#include "util/text.hpp"

namespace bloomsrv::items {

RowReader::RowReader(const ReadOptions& options, const FileShape& shape,
                     const std::uint64_t& line_number)
    : options_(options),
      shape_(shape),
      line_number_(line_number),
      encoding_(options.encoding.adapt_to_item_type(options.item_type)),
      checks_patterns_(!options.accepts_any_line && options.encoding.is_plain() &&
                       (shape.is_name_list || shape.format == Format::list ||
                        (!options.column.empty() && options.item_type == ItemType::bytes))) {
  if (shape.format == Format::csv) table_.emplace(options, shape.delimiter);
  if (shape.format == Format::json || shape.format == Format::jsonl) json_.emplace(options);
  if (has_rules(shape.format)) rules_.emplace(shape.format);
}

template <typename Read>
auto RowReader::call_with_line_context(Read read) const {
  try {
    return read();
  } catch (const RowError& error) {
    throw_line_error<RowError>(line_number_, error.what());
  } catch (const Error& error) {
    throw_line_error(line_number_, error.what());
  }
}

bool RowReader::begin_chunk(std::string_view lines) {
  // Validating the entire chunk at once is much faster. Rows are validated only to locate an error.
  is_valid_utf8_ = options_.accepts_any_line || options_.is_raw() || is_utf8_text(lines);
  has_cr_ = lines.contains('\r');
  if (!is_valid_utf8_ || has_cr_ || !options_.comment.empty() || !encoding_.is_plain())
    return false;
  if (shape_.format != Format::list && !shape_.is_name_list) return shape_.format == Format::lines;
  return !lines.contains('#') && !lines.contains(';') && !lines.contains('*') &&
         (options_.item_type == ItemType::ip || !lines.contains('/'));
}

SkipReason RowReader::read_row(std::string_view text, std::size_t& size, ItemList& items) {
  std::string_view line = strip_line_end(text.substr(0, size));
  // Concatenated files have a byte order mark each.
  if (line_number_ == 1 || options_.format != Format::lines) line = strip_bom(line);
  const std::string_view trimmed = trim_whitespace(line);
  if (const std::string& marker = options_.comment;
      !marker.empty() && (line.starts_with(marker) || trimmed.starts_with(marker))) {
    if (table_) table_->read_comment(line.substr(line.find(marker) + marker.size()));
    return SkipReason::comment;
  }
  if (table_) return trimmed.empty() ? SkipReason::blank : read_table_row(text, size, items);
  validate_text(options_.trim == true ? trimmed : line, false);
  if (shape_.format == Format::lines) return read_line(line, items);
  if (trimmed.empty()) return SkipReason::blank;
  if (rules_) return read_rule(line, items);
  if (shape_.format == Format::list) {
    const std::string_view item = strip_comment(trimmed);
    if (checks_patterns_) reject_literal_pattern(item);
    append_item(item, items);
    return SkipReason::comment;
  }
  if (trimmed.starts_with('#')) return SkipReason::comment;
  read_json_value(line, items);
  return SkipReason::no_item;
}

SkipReason RowReader::read_table_row(std::string_view text, std::size_t& size, ItemList& items) {
  const std::string_view body = strip_bom(text);
  const std::string_view first_line = text.substr(0, size);
  TableRowReader::Row row;
  const auto update_size = [&] {
    if (row.size != 0) size = text.size() - body.size() + row.size;
  };
  try {
    call_with_line_context([&] { table_->read(body, row, items); });
  } catch (const Error&) {
    update_size();
    validate_text(trim_whitespace(first_line), false);
    throw;
  }
  size = 0;
  update_size();
  if (size != 0 && (!is_valid_utf8_ || has_cr_))
    validate_text(trim_whitespace(text.substr(0, size)), row.has_quotes);
  append_cell(row.item, items);
  return row.is_header ? SkipReason::header : SkipReason::no_item;
}

SkipReason RowReader::read_line(std::string_view line, ItemList& items) {
  if (shape_.is_implicit && trim_whitespace(line).empty()) return SkipReason::blank;
  if (shape_.is_name_list && strip_comment(line).size() != trim_whitespace(line).size()) {
    throw_line_error(line_number_,
                     std::format("has a comment; drop comments with {}, or keep them with {}",
                                 options_.format_option("format", "list"),
                                 options_.format_option("format", "lines")));
  }
  if (shape_.is_implicit && trim_whitespace(line).size() != line.size()) {
    // Unlike trim, the format list keeps the checks for comments and ranges.
    throw_line_error(line_number_,
                     std::format("has white space around it; drop that with {}, or keep it with {}",
                                 shape_.is_name_list ? options_.format_option("format", "list")
                                                     : options_.format_option("trim", "true"),
                                 options_.format_option("format", "lines")));
  }
  if (checks_patterns_) reject_literal_pattern(line);
  const std::size_t previous_count = items.get_all().size();
  append_item(line, items);
  if (options_.accepts_any_line && items.get_all().size() == previous_count &&
      accepts_free_text(options_.item_type))
    items.get_all().emplace_back("");
  return SkipReason::blank;
}

SkipReason RowReader::read_rule(std::string_view line, ItemList& items) {
  const SkipReason reason = call_with_line_context([&] { return rules_->read(line, items); });
  for (const std::string_view name : rules_->get_names()) append_item(name, items);
  return reason;
}

void RowReader::read_array_element(std::string_view element, ItemList& items) {
  is_valid_utf8_ = options_.is_raw();
  validate_text(element, true);
  read_json_value(element, items);
}

void RowReader::read_json_value(std::string_view value, ItemList& items) {
  append_cell(items.store_copy(call_with_line_context([&] { return json_->read(value); })), items);
}

void RowReader::validate_text(std::string_view row, bool may_have_cr) const {
  if (!is_valid_utf8_ && !is_utf8_text(row)) {
    throw_line_error<RowError>(
        line_number_,
        std::format(
            "{}; name the file's charset, as in {}, or take its bytes as they are with {}",
            describe_text_error(row),
            options_.format_option("charset", row.contains('\0') ? "UTF-16LE" : "WINDOWS-1252"),
            options_.format_option("charset", "raw")));
  }
  if (has_cr_ && !may_have_cr && (!options_.accepts_any_line || shape_.format != Format::lines) &&
      row.contains('\r')) {
    // With old Mac line ends, the first line is the entire file.
    if (line_number_ == 1) throw_line_error(line_number_, lone_cr_message);
    throw_line_error<RowError>(line_number_, lone_cr_message);
  }
}

void RowReader::reject_literal_pattern(std::string_view item) const {
  const ItemType type = options_.item_type;
  const bool is_range = type != ItemType::ip && is_cidr_range(item);
  // For the other types, a pattern is an invalid item, which `skip_invalid` can skip.
  if (!accepts_free_text(type) && (!is_range || options_.skip_invalid)) return;
  if (!is_range && !is_wildcard_name(item)) return;
  std::string message =
      std::format("has the {} {}, which a filter of the item type {} does not expand; use {}",
                  is_range ? "CIDR range" : "wildcard", format_quoted(item, 60), name_of(type),
                  options_.format_type_option(is_range ? ItemType::ip : ItemType::hostname));
  if (accepts_free_text(type)) {
    message += ". To store it as text, use " + (options_.column.empty()
                                                    ? options_.format_option("format", "lines")
                                                    : options_.format_type_option(ItemType::text));
  }
  throw_line_error(line_number_, message);
}

void RowReader::append_cell(std::string_view text, ItemList& items) {
  constexpr std::size_t max_sampled_cell_count = 30;
  if (checks_patterns_ && !text.empty()) {
    if (sampled_cell_count_ < max_sampled_cell_count) {
      ++sampled_cell_count_;
      identifier_cell_count_ += is_network_identifier(text) ? 1 : 0;
    }
    if (2 * identifier_cell_count_ >= sampled_cell_count_ && is_cidr_range(text))
      reject_literal_pattern(text);
  }
  append_item(text, items);
}

void RowReader::append_item(std::string_view text, ItemList& items) const {
  if (options_.trim == true) text = trim_whitespace(text);
  if (text.empty() || encoding_.try_append_item(text, items)) return;
  if (text.size() <= encoding_.get_max_text_size() && !encoding_.is_plain() && text.contains(':'))
    throw_line_error<UndecodableItem>(line_number_, options_.format_colon_advice());
  encoding_.throw_item_error(std::format("Line {}", line_number_), text);
}

void RowReader::finish(std::uint64_t item_count) const {
  if (table_) table_->finish();
  if (json_) json_->finish();
  if (!rules_ || options_.accepts_any_line) return;
  rules_->finish();
  if (item_count == 0 && rules_->has_seen_rule())
    throw Error("The file has rules, but none of them blocks a complete, valid name");
}

}  // namespace bloomsrv::items
