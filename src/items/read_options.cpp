#include "items/read_options.hpp"

#include <algorithm>
#include <format>
#include <utility>

#include "util/text.hpp"

namespace bloomsrv::items {
namespace {

// Indexed by Format.
constexpr auto format_names = std::to_array<std::string_view>(
    {"lines", "csv", "jsonl", "json", "list", "hosts", "adblock", "dnsmasq", "unbound", "rpz"});

Format parse_format(std::string_view value) {
  const auto* const found = std::ranges::find(format_names, value);
  if (found == format_names.end()) {
    throw Error(
        "format must be lines, csv, jsonl, json, list, hosts, adblock, dnsmasq, unbound or rpz");
  }
  return static_cast<Format>(found - format_names.begin());
}

bool parse_boolean_option(std::string_view name, std::string_view value) {
  if (value != "true" && value != "false")
    throw Error(std::format("{} must be true or false", name));
  return value == "true";
}

/// REQUIRES: `has_rules(format)`.
ItemType get_rule_item_type(Format format) {
  return format == Format::hosts || format == Format::rpz ? ItemType::hostname : ItemType::domain;
}

char parse_delimiter(std::string_view value) {
  if (value == "tab") return '\t';
  if (value == "space") return any_space;
  if (value.size() != 1 || value.find_first_of("\"\r\n") == 0 ||
      static_cast<unsigned char>(value[0]) > 127) {
    throw Error("delimiter must be tab, space, or one ASCII character other than a quote");
  }
  return value[0];
}

}  // namespace

std::string_view get_format_name(Format format) { return format_names[std::to_underlying(format)]; }

void ReadOptions::set_option(std::string_view name, std::string_view value) {
  if (value.empty()) throw Error(std::format("{} is empty", name));
  if (name == "format") {
    format = parse_format(value);
  } else if (name == "column") {
    column = value;
    if (get_column_number() == 0U) throw Error("column counts from 1");
  } else if (name == "delimiter") {
    delimiter = parse_delimiter(value);
  } else if (name == "comment") {
    comment = value;
  } else if (name == "skip") {
    const std::optional count = try_parse_number<std::uint64_t>(value);
    if (!count) throw Error("skip must be a whole number of lines");
    skip = *count;
  } else if (name == "trim") {
    trim = parse_boolean_option(name, value);
  } else if (name == "skip_invalid") {
    skip_invalid = parse_boolean_option(name, value);
  } else if (name == "charset") {
    charset = value;
  } else {
    encoding = ItemEncoding(value);
  }
}

std::optional<std::size_t> ReadOptions::get_column_number() const {
  return try_parse_number<std::size_t>(column);
}

ItemType ReadOptions::get_implied_item_type() const {
  if (format && has_rules(*format)) return get_rule_item_type(*format);
  return encoding.is_hex() ? ItemType::hex : ItemType::bytes;
}

bool ReadOptions::has_compatible_item_type() const {
  return accepts_any_line || !format || !has_rules(*format) ||
         item_type == get_rule_item_type(*format) || item_type == ItemType::domain ||
         (format == Format::hosts && accepts_free_text(item_type));
}

void ReadOptions::require_compatible_item_type() const {
  if (has_compatible_item_type()) return;
  throw Error(std::format(
      "A filter of the item type {} would miss names that the format {} covers; use {}",
      name_of(item_type), get_format_name(*format), format_type_option(get_implied_item_type())));
}

std::string ReadOptions::format_type_option(ItemType type) const {
  return std::format("{}{}",
                     is_for_command ? "--item-type " : "a filter with item_type=", name_of(type));
}

std::string ReadOptions::format_colon_advice() const {
  return std::format("has a colon, as in DIGEST:COUNT; take what is before it with {} and {}",
                     format_option("column", "1"), format_option("delimiter", ":"));
}

std::string ReadOptions::format_option(std::string_view name, std::string_view value) const {
  if (!is_for_command) return std::format("{}={}", name, value == "#" ? "%23" : value);
  if (name == "trim") return "--trim";
  if (name == "skip_invalid") return "--skip-invalid";
  return std::format("--{0} {2}{1}{2}", name, value, value.find_first_of("#;|") == 0 ? "'" : "");
}

}  // namespace bloomsrv::items
