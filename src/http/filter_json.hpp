#pragma once

#include <string_view>

#include "http/json.hpp"
#include "items/skip_reason.hpp"
#include "operations/mutation.hpp"
#include "operations/operation_result.hpp"

// Converts a filter's settings and stats to and from JSON. The read_* functions throw an Error that
// names the invalid field.
namespace bloomsrv::http {

/// The fields that determine a filter's size.
inline constexpr std::array<std::string_view, 8> plan_fields{
    "item_count",     "false_positive_rate",
    "hash_count",     "expansion",
    "window_seconds", "kind",
    "counting",       "item_type"};

/// Reads and validates all settings in `fields`. Ignores the name, the TTL and unknown fields.
Settings read_settings(const Json& fields, std::uint64_t default_seed);
/// Like read_settings(), but rejects the kinds that can only be imported: frozen and redisbloom.
Settings read_settings_to_create(const Json& fields, std::uint64_t default_seed);

/// Reads the fields of a create request other than the name, and rejects unknown ones. The id is
/// not set. With `has_name`, the field "name" is allowed.
engine::FilterSpec read_filter_spec(const Json& fields, std::uint64_t default_seed,
                                    bool has_name = false);

/// Reads the required field "ttl_seconds".
std::chrono::seconds read_ttl(const Json& fields);

/// Reads the required field `name` as an integer in [min, max]. Accepts 1000, 1e3 and 1000.0.
std::uint64_t read_integer(const Json& fields, const char* name, std::uint64_t min,
                           std::uint64_t max);

bool read_boolean(const Json& fields, const char* name, bool default_value);

/// Converts the `text` of a query parameter or flag to a JSON boolean or number if it parses as
/// one, and otherwise to a JSON string.
Json parse_field_value(std::string_view text);

/// Reads the required string `fields[field]`, which must be a valid filter name.
std::string read_name(const Json& fields, const char* field);

/// Formats the response body of a request that created or imported a filter.
std::string format_creation_reply(const FilterId& id, std::string_view name,
                                  std::string_view message);
/// Returns the filter's settings and stats, as GET /filters/{name} reports them.
Json describe_filter(std::string_view name, const engine::FilterInfo& filter);
/// Returns the summary of loading or removing a file's items. `changed_count` is stored under
/// `count_field`, which is "added" or "removed".
Json describe_transfer(std::uint64_t item_count, const char* count_field,
                       std::uint64_t changed_count, const items::SkipCounts& skip_counts,
                       std::string_view first_item);
/// Returns the size and hash count of a filter with `settings`, as GET /plan reports them.
Json describe_plan(const Settings& settings);

}  // namespace bloomsrv::http
