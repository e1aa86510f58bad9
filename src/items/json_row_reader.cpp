#include "items/json_row_reader.hpp"

#include <simdjson.h>

#include <format>

#include "items/text.hpp"

namespace bloomsrv::items {

namespace json = simdjson::ondemand;

class JsonRowReader::Parser {
 public:
  explicit Parser(const ReadOptions& options)
      : options_(options), column_number_(options.get_column_number()) {}

  std::string_view read(std::string_view row) try {
    // In an array a bare string reads as any other value does, and the row's end is checked.
    buffer_.assign(1, '[').append(row).append(1, ']').append(padding_bytes, ' ');
    json::document document =
        parser_.iterate(buffer_.data(), buffer_.size() - padding_bytes, buffer_.size());
    std::optional<std::string_view> item;
    std::size_t count = 0;
    for (json::value value : document.get_array()) {
      if (++count == 1)
        item = options_.column.empty() ? get_item_text(value) : find_item(value, options_.column);
    }
    if (count != 1 || document.current_location().error() == simdjson::SUCCESS)
      throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
    has_found_key_ |= item.has_value();
    if (!has_found_key_ && first_row_.empty()) first_row_ = format_quoted(row, 200);
    return item.value_or("");
  } catch (const simdjson::simdjson_error& error) {
    throw RowError(std::format("is not a valid JSON value: {}", error.what()));
  }

  void finish() const {
    if (has_found_key_ || first_row_.empty()) return;
    throw Error(
        std::format("No row has the key {}, which is given as the column. The first row is {}",
                    format_quoted(options_.column), first_row_));
  }

 private:
  /// Returns the item at the dot-separated `path` in `value`. A key may itself contain dots.
  std::optional<std::string_view> find_item(json::value& value, std::string_view path) {
    std::optional<std::string_view> item;
    const json::json_type type = value.type();
    if (type == json::json_type::array && column_number_) {
      std::size_t count = 0;
      for (json::value element : value.get_array()) {
        if (++count == *column_number_) item = get_item_text(element);
      }
    } else if (type == json::json_type::object) {
      for (json::field field : value.get_object()) {
        const std::string_view key = field.unescaped_key();
        if (item || !path.starts_with(key)) continue;
        if (path.size() == key.size()) {
          item = get_item_text(field.value());
        } else if (path[key.size()] == '.') {
          item = find_item(field.value(), path.substr(key.size() + 1));
        }
      }
    }
    return item;
  }

  /// Returns a string's value, an integer's digits, or "" for null. Throws Error for other types.
  std::string_view get_item_text(json::value& value) const {
    const json::json_type type = value.type();
    if (type == json::json_type::string) return value.get_string();
    const std::string_view token = trim_whitespace(value.raw_json_token());
    if (token == "null") return "";
    if (is_json_integer(token)) return token;
    // After a row with an item, an object is one bad row and not a wrong column.
    if (type != json::json_type::object || has_found_key_)
      throw RowError("has a value that is not a string or an integer");
    std::string keys;
    for (json::field field : value.get_object()) {
      if (keys.size() < 400)
        keys += (keys.empty() ? "" : ", ") + format_quoted(field.unescaped_key());
    }
    throw Error(
        std::format("has an object with the keys {}; choose one with {}", keys,
                    options_.format_option(
                        "column", options_.column.empty() ? "KEY" : options_.column + ".KEY")));
  }

  const ReadOptions& options_;
  const std::optional<std::size_t> column_number_;
  json::parser parser_;
  std::string buffer_;
  bool has_found_key_ = false;
  std::string first_row_;
};

JsonRowReader::JsonRowReader(const ReadOptions& options)
    : parser_(std::make_unique<Parser>(options)) {}
JsonRowReader::~JsonRowReader() = default;

std::string_view JsonRowReader::read(std::string_view row) { return parser_->read(row); }
void JsonRowReader::finish() const { parser_->finish(); }

}  // namespace bloomsrv::items
