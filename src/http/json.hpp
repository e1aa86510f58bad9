#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

// JSON for small bodies. Batch bodies use the faster reader in items/.
namespace bloomsrv::http {

using Json = nlohmann::ordered_json;

/// Serializes `value` without whitespace. Bytes that are not UTF-8 become U+FFFD.
std::string format_json(const Json& value);

/// Parses `body` as an object, and drops its null fields unless `keeps_nulls`. Throws an Error that
/// does not quote the body.
Json parse_json_object(std::string_view body, bool keeps_nulls = false);

/// Throws an Error that names the first field not in `known_fields`.
void require_known_fields(const Json& object, const std::vector<std::string>& known_fields);

}  // namespace bloomsrv::http
