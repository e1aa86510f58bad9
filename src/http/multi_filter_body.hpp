#pragma once

#include <algorithm>
#include <format>

#include "http/batch_item_source.hpp"
#include "items/error.hpp"
#include "items/json_values.hpp"

// What the bodies of /query and /batch have in common.
namespace bloomsrv::http {

namespace ondemand = simdjson::ondemand;

inline constexpr std::size_t max_multi_filter_item_count = 100'000;

inline items::JsonValueReader make_value_reader(const RequestContext& context,
                                                const ItemParameters& parameters) {
  return {.encoding = parameters.get_parser_encoding(),
          .items = context.pipeline.get_items(),
          .has_escapes = context.body.contains('\\'),
          .max_item_count = max_multi_filter_item_count};
}

/// Calls `read_field(index, value)` for each field of the object `value` that is not null, where
/// `index` is that of its name in `names`. Returns a mask of those indexes. Throws items::Error for
/// an unknown or repeated field.
template <std::size_t count, typename ReadField>
unsigned read_fields(auto& value, const std::string_view (&names)[count], ReadField read_field) {
  ondemand::object object;
  if (const auto error = value.get_object().get(object)) {
    if (error != simdjson::INCORRECT_TYPE) throw simdjson::simdjson_error(error);
    throw items::Error("Expected a JSON object");
  }
  unsigned mask = 0;
  for (ondemand::field field : object) {
    // Comparing the raw key is much faster, and only a key with escapes needs more.
    auto name = std::ranges::find_if(
        names, [key = field.key()](std::string_view known) { return key.unsafe_is_equal(known); });
    if (name == std::end(names)) {
      const std::string_view key = field.unescaped_key();
      name = std::ranges::find(names, key);
      if (name == std::end(names))
        throw items::Error(std::format("Unknown field '{}'; the fields are {:n:s}", key, names));
    }
    const std::size_t index = name - names;
    if ((mask >> index & 1) != 0)
      throw items::Error(std::format("Field '{}' is given twice", *name));
    if (field.value().is_null()) continue;
    mask |= 1U << index;
    read_field(index, field.value());
  }
  return mask;
}

inline ondemand::array require_array(ondemand::value& value, std::string_view field_name) {
  if (value.type() != ondemand::json_type::array)
    throw items::Error(std::format("{} must be an array", field_name));
  return value.get_array();
}

inline std::string_view require_string(items::JsonValueReader& reader, ondemand::value& value,
                                       std::string_view subject) {
  const std::optional text = reader.read_string(value);
  if (!text) throw items::Error(std::format("{} must be a string", subject));
  return *text;
}

}  // namespace bloomsrv::http
