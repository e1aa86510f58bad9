#include "http/json.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <format>
#include <set>

#include "http/error.hpp"
#include "items/text.hpp"

namespace bloomsrv::http {

std::string format_json(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json parse_json_object(std::string_view body, bool keeps_nulls) {
  // Also rejects NUL, which the parser would treat as the end of the input.
  if (!items::is_utf8_text(body))
    throw make_bad_request_error("The body " + std::string(items::describe_text_error(body)));
  std::set<std::string> seen_fields;
  std::string field;
  const auto validate_event = [&](int depth, Json::parse_event_t event, Json& token) {
    using Event = Json::parse_event_t;
    if (depth >= 16 && (event == Event::object_start || event == Event::array_start)) {
      throw make_bad_request_error("The body is nested deeper than the limit of 16 levels");
    }
    if (depth == 1 && event == Event::key) {
      field = token.get<std::string>();
      if (!seen_fields.insert(field).second)
        throw make_bad_request_error("Field '" + field + "' is given twice");
    }
    return true;
  };
  Json parsed;
  try {
    parsed = Json::parse(body, validate_event);
  } catch (const Json::parse_error& error) {
    throw make_bad_request_error(
        std::format("The body is not valid JSON (at byte {})", error.byte));
  } catch (const Json::out_of_range&) {
    throw make_bad_request_error("The number in field '" + field + "' is out of range");
  }
  if (!parsed.is_object()) throw make_bad_request_error("The body must be a JSON object");
  for (auto it = parsed.begin(); !keeps_nulls && it != parsed.end();) {
    it = it->is_null() ? parsed.erase(it) : std::next(it);
  }
  return parsed;
}

void require_known_fields(const Json& object, const std::vector<std::string>& known_fields) {
  for (const auto& field : object.items()) {
    if (std::find(known_fields.begin(), known_fields.end(), field.key()) == known_fields.end()) {
      throw make_bad_request_error(fmt::format("Unknown field '{}'; the fields are {}", field.key(),
                                               fmt::join(known_fields, ", ")));
    }
  }
}

}  // namespace bloomsrv::http
