#include "http/filter_json.hpp"

#include <array>
#include <cmath>
#include <format>

#include "http/error.hpp"
#include "operations/identity.hpp"
#include "operations/names.hpp"
#include "util/text.hpp"

namespace bloomsrv::http {
namespace {

std::uint64_t read_seed(const Json& field) {
  const std::string text = field.is_string() ? field.get<std::string>() : "";
  const std::optional seed = try_parse_number<std::uint64_t>(text, 16);
  if (text.size() != 16 || !seed)
    throw make_bad_request_error("seed must be a string of 16 hex digits");
  return *seed;
}

Kind read_kind(const Json& field) {
  const std::optional kind =
      field.is_string() ? kind_named(field.get<std::string>()) : std::nullopt;
  if (!kind)
    throw make_bad_request_error(
        "kind must be bloom, window or cuckoo, or in a plan frozen or redisbloom");
  return *kind;
}

ItemType read_item_type(const Json& field) {
  const std::optional type =
      field.is_string() ? find_item_type(field.get<std::string>()) : std::nullopt;
  if (!type)
    throw make_bad_request_error("item_type must be bytes, text, hex, hostname, domain or ip");
  return *type;
}

/// Formats the `config` field of a filter's description.
std::string format_config(const Settings& settings) {
  if (settings.hash_count != 0) return std::format("Hash count: {}", settings.hash_count);
  std::array<char, 40> digits{};
  std::to_chars(digits.begin(), digits.end() - 1, settings.false_positive_rate,
                std::chars_format::fixed);
  return std::format("False positive rate: {}", digits.data());
}

}  // namespace

std::uint64_t read_integer(const Json& fields, const char* name, std::uint64_t min,
                           std::uint64_t max) {
  if (!fields.contains(name)) throw make_bad_request_error(std::format("{} is missing", name));
  const double value = fields[name].is_number() ? fields[name].get<double>() : -1;
  if (value < static_cast<double>(min) || value > static_cast<double>(max) ||
      value != std::floor(value)) {
    throw make_bad_request_error(
        std::format("{} must be a whole number from {} to {}", name, min, max));
  }
  return static_cast<std::uint64_t>(value);
}

bool read_boolean(const Json& fields, const char* name, bool default_value) {
  const Json field = fields.value(name, Json(default_value));
  if (!field.is_boolean())
    throw make_bad_request_error(std::format("{} must be true or false", name));
  return field.get<bool>();
}

Settings read_settings(const Json& fields, std::uint64_t default_seed) {
  Settings settings;
  settings.item_count = read_integer(fields, "item_count", 1, max_item_count);
  if (fields.contains("kind")) settings.kind = read_kind(fields["kind"]);
  if (fields.contains("item_type")) settings.item_type = read_item_type(fields["item_type"]);
  settings.counting = read_boolean(fields, "counting", false);
  settings.renew = read_boolean(fields, "renew", true);
  if (fields.contains("hash_count")) {
    settings.hash_count = read_integer(fields, "hash_count", 1, max_hash_count);
  }
  if (const auto rate = fields.find("false_positive_rate"); rate != fields.end()) {
    if (!rate->is_number()) throw make_bad_request_error("false_positive_rate must be a number");
    // The library reads a cuckoo filter's rate of 0 as the default. The API rejects 0, so map it to
    // an invalid rate.
    settings.false_positive_rate = rate->get<double>() != 0 ? rate->get<double>() : -1;
    settings.hash_count = 0;
  } else if (settings.hash_count == 0 && settings.kind != Kind::cuckoo) {
    throw make_bad_request_error("Must provide either false_positive_rate or hash_count");
  }
  if (fields.contains("expansion")) {
    settings.expansion = read_integer(fields, "expansion", 0, max_expansion);
  }
  if (fields.contains("window_seconds")) {
    settings.window_seconds = read_integer(fields, "window_seconds", 1, max_seconds);
  }
  settings.seed = fields.contains("seed") ? read_seed(fields["seed"]) : default_seed;
  if (settings.kind == Kind::redisbloom) settings = settings.in_redisbloom_layout();
  try {
    settings.validate();
  } catch (const std::invalid_argument& error) {
    throw make_bad_request_error(error.what());
  }
  return settings.resolved();
}

Settings read_settings_to_create(const Json& fields, std::uint64_t default_seed) {
  const Json kind = fields.value("kind", Json());
  if (kind == name_of(Kind::redisbloom))
    throw make_bad_request_error(
        "kind redisbloom is made only by loading a dump; see bloomsrv copy");
  if (kind == name_of(Kind::frozen))
    throw make_bad_request_error("kind frozen is made from its whole list; see bloomsrv freeze");
  return read_settings(fields, default_seed);
}

std::chrono::seconds read_ttl(const Json& fields) {
  return std::chrono::seconds(read_integer(fields, "ttl_seconds", 1, max_seconds));
}

engine::FilterSpec read_filter_spec(const Json& fields, std::uint64_t default_seed, bool has_name) {
  std::vector<std::string> known_fields{"name",           "item_count",  "false_positive_rate",
                                        "hash_count",     "expansion",   "seed",
                                        "window_seconds", "ttl_seconds", "kind",
                                        "counting",       "renew",       "item_type"};
  if (!has_name) std::erase(known_fields, "name");
  require_known_fields(fields, known_fields);
  engine::FilterSpec spec{.settings = read_settings_to_create(fields, default_seed)};
  if (fields.contains("ttl_seconds")) spec.ttl = read_ttl(fields);
  return spec;
}

std::string format_creation_reply(const FilterId& id, std::string_view name,
                                  std::string_view message) {
  return format_json({{"id", engine::format_id(id)}, {"name", name}, {"message", message}});
}

Json parse_field_value(std::string_view text) {
  if (text == "true" || text == "false") return text == "true";
  const std::optional number = try_parse_number<double>(text);
  return number ? Json(*number) : Json(text);
}

std::string read_name(const Json& fields, const char* field) {
  if (!fields.contains(field)) throw make_bad_request_error(std::format("{} is missing", field));
  if (!fields[field].is_string())
    throw make_bad_request_error(std::format("{} must be a string", field));
  std::string name = fields[field].get<std::string>();
  if (!engine::is_valid_name(name))
    throw make_bad_request_error(std::format("{} {}", field, engine::name_rule));
  return name;
}

Json describe_filter(std::string_view name, const engine::FilterInfo& filter) {
  const Settings& settings = filter.settings;
  const FilterStats& stats = filter.stats;
  Json info = Json::object();
  info.get_ref<Json::object_t&>().reserve(19);
  info["id"] = engine::format_id(filter.id);
  info["name"] = name;
  info["item_count"] = settings.item_count;
  info["config"] = format_config(settings);
  info["inserted"] = stats.inserted;
  info["capacity"] = stats.capacity;
  info["layers"] = stats.layers;
  info["size_bytes"] = stats.size_bytes;
  info["false_positive_rate"] = settings.target_rate();
  info["current_false_positive_rate"] = stats.current_false_positive_rate;
  info["expansion"] = settings.expansion;
  info["seed"] = std::format("{:016x}", settings.seed);
  info["window_seconds"] = settings.window_seconds != 0 ? Json(settings.window_seconds) : Json();
  const std::optional ttl = filter.ttl_ms;
  info["ttl_seconds"] = ttl ? Json((*ttl + 999) / 1000) : Json();
  info["kind"] = name_of(settings.kind);
  info["item_type"] = name_of(settings.item_type);
  if (settings.expansion == 0 && stats.is_full) info["full"] = true;
  if (settings.kind == Kind::window) info["renew"] = settings.renew;
  if (settings.kind == Kind::cuckoo) {
    info["counting"] = settings.counting;
    info["removed"] = stats.removed;
  }
  return info;
}

Json describe_transfer(std::uint64_t item_count, const char* count_field,
                       std::uint64_t changed_count, const items::SkipCounts& skip_counts,
                       std::string_view first_item) {
  Json by_reason = Json::object();
  for (std::size_t i = 0; i < skip_counts.by_reason.size(); ++i) {
    if (skip_counts.by_reason[i] != 0)
      by_reason[items::skip_reason_names[i]] = skip_counts.by_reason[i];
  }
  return {{"items", item_count},
          {count_field, changed_count},
          {"skipped", skip_counts.get_total()},
          {"first", item_count != 0 ? Json(first_item) : Json()},
          {"skipped_by_reason", by_reason}};
}

Json describe_plan(const Settings& settings) {
  const Shape shape = plan(settings);
  return {{"size_bytes", shape.size_bytes()},
          {"bits_per_item",
           8 * static_cast<double>(shape.size_bytes()) / static_cast<double>(settings.item_count)},
          {"hash_count", shape.hash_count}};
}

}  // namespace bloomsrv::http
