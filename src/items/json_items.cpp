#include "items/json_items.hpp"

#include <simdjson.h>

#include <format>

#include "items/json_boundary.hpp"
#include "items/json_values.hpp"
#include "items/text.hpp"
#include "util/text.hpp"

namespace bloomsrv::items {
namespace {

namespace json = simdjson::ondemand;

static_assert(padding_bytes >= simdjson::SIMDJSON_PADDING);

constexpr const char* wrong_shape_message = R"(The body must be {"items":[...]} or an array)";

/// Returns the text of a scalar `value`, or the first character of another.
std::string_view get_token(json::value& value) {
  std::string_view token = value.raw_json_token();
  while (is_json_space(token.back())) token.remove_suffix(1);
  return token;
}

/// Appends the items of one JSON document to `items`, and counts them in `item_count`.
struct DocumentReader {
  static void read_document(json::document& document, JsonValueReader& reader) {
    const json::json_type type = document.type();
    if (type == json::json_type::array) return reader.read_items(document.get_array());
    if (type != json::json_type::object) throw Error(wrong_shape_message);
    bool has_items = false;
    for (json::field field : document.get_object()) {
      const std::string_view name = field.unescaped_key();
      if (name != "items") throw Error(std::format("Unknown field '{}'", name));
      if (has_items) throw Error("Field 'items' is given twice");
      if (field.value().type() != json::json_type::array) throw Error("items must be an array");
      reader.read_items(field.value().get_array());
      has_items = true;
    }
    if (!has_items) throw Error(wrong_shape_message);
  }

  void read(std::string_view body) {
    JsonValueReader reader{encoding, items, body.contains('\\'), item_count};
    read_json_body(body, [&](json::document& document) { read_document(document, reader); });
    item_count = reader.item_count;
  }

  /// Reads the document that is the concatenation of `parts`.
  void read_joined(std::initializer_list<std::string_view> parts) {
    std::size_t size = 0;
    for (const std::string_view part : parts) size += part.size();
    // A valid chunk exceeds its requested size by at most one item. An escape takes six bytes for
    // one, and an item in hex two for one.
    if (size > 13 * max_item_bytes)
      throw ItemTooLarge(std::format("Item {} or a later one", item_count + 1));
    char* const start = items.allocate(size + padding_bytes);
    char* end = start;
    for (const std::string_view part : parts) end += part.copy(end, part.size());
    read({start, size});
  }

  ItemEncoding encoding;
  ItemList& items;
  std::size_t& item_count;
};

}  // namespace

void read_json_body(std::string_view body, const std::function<void(json::document&)>& read) try {
  // A parser keeps six times its largest input, so a large body gets one of its own.
  thread_local json::parser reused_parser;
  json::parser temporary_parser;
  const std::string_view text = strip_bom(body);
  json::document document = (text.size() <= 1 << 20 ? reused_parser : temporary_parser)
                                .iterate(text.data(), text.size(), text.size() + padding_bytes);
  read(document);
  if (document.current_location().error() == simdjson::SUCCESS)
    throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
} catch (const simdjson::simdjson_error& error) {
  require_utf8_text(body);
  throw Error(std::format("The body is not valid JSON: {}", error.what()));
} catch (const Error&) {
  require_utf8_text(body);
  throw;
}

std::optional<std::string_view> JsonValueReader::read_string(json::value& value) {
  const std::string_view token = get_token(value);
  if (token.front() != '"') return std::nullopt;
  if (has_escapes && token.contains('\\')) return items.store_copy(value.get_string());
  // Left unread, a string before a colon would be skipped as a key, with all that follows.
  value.get_raw_json_string().value();
  return std::string_view(token.data() + 1, token.size() - 2);
}

void JsonValueReader::read_items(json::array array) {
  for (json::value value : array) {
    if (++item_count > max_item_count)
      throw Error(std::format("The body exceeds the limit of {} items", max_item_count));
    std::optional text = read_string(value);
    if (!text && !is_json_integer(text.emplace(get_token(value))))
      throw Error(std::format("Item {} must be a string or an integer", item_count));
    if (!encoding.try_append_item(*text, items))
      encoding.throw_item_error(std::format("Item {}", item_count), *text);
  }
}

void read_json_items(std::string_view body, ItemEncoding encoding, ItemList& items) {
  std::size_t item_count = 0;
  DocumentReader{encoding, items, item_count}.read(body);
}

JsonItemReader::JsonItemReader(std::string_view body, ItemEncoding encoding)
    : encoding_(encoding),
      opening_(body.substr(0, body.find('[') + 1)),
      remaining_(body.substr(opening_.size())) {}

bool JsonItemReader::read(std::size_t size, ItemList& items) {
  DocumentReader reader{encoding_, items, item_count_};
  const JsonBoundary boundary = find_json_boundary(remaining_, size);
  if (opening_.empty() || boundary.end == std::string_view::npos) {
    require_utf8_text(remaining_);
    throw Error(opening_.empty() ? wrong_shape_message
                                 : "The body is not valid JSON: its array does not end");
  }
  const std::size_t previous_count = item_count_;
  reader.read_joined({"[", remaining_.substr(0, boundary.end), "]"});
  if (item_count_ == previous_count && (previous_count != 0 || !boundary.is_last)) {
    throw Error("The body is not valid JSON: a comma has no item beside it");
  }
  // The text around the items must be a valid body by itself.
  if (boundary.is_last) reader.read_joined({opening_, remaining_.substr(boundary.end)});
  remaining_.remove_prefix(boundary.end + 1);
  return !boundary.is_last;
}

}  // namespace bloomsrv::items
