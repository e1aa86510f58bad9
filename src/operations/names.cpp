#include "operations/names.hpp"

#include <simdjson.h>

#include <algorithm>
#include <bit>
#include <format>
#include <optional>

#include "operations/key_pattern.hpp"
#include "util/text.hpp"

namespace bloomsrv::engine {
namespace {

constexpr std::string_view escape_prefix = "~x";

bool is_dot_segment(std::string_view name) { return name == "." || name == ".."; }

/// Returns whether `byte` is ~, or is outside printable ASCII.
bool may_need_escape(char byte) { return static_cast<unsigned char>(byte - ' ') >= '~' - ' '; }

bool is_printable_utf8(std::string_view name) {
  unsigned char previous = 0;
  for (const unsigned char byte : name) {
    const bool c1_control = previous == 0xc2 && byte < 0xa0;
    if (byte < 0x20 || byte == 0x7f || c1_control) return false;
    previous = byte;
  }
  return !is_dot_segment(name) && simdjson::validate_utf8(name);
}

/// The size of the character that starts `rest`, or 0 if its first byte must be escaped.
std::size_t get_unescaped_char_size(std::string_view rest) {
  if (!may_need_escape(rest.front())) return 1;
  const int size = std::max(1, std::countl_one(static_cast<unsigned char>(rest.front())));
  return !rest.starts_with(escape_prefix) && is_printable_utf8(rest.substr(0, size)) ? size : 0;
}

std::string escape_key(std::string_view key) {
  std::string name;
  for (std::string_view rest = key; !rest.empty();) {
    const std::size_t size = is_dot_segment(key) ? 0 : get_unescaped_char_size(rest);
    name += size != 0
                ? rest.substr(0, size)
                : std::format("{}{:02x}", escape_prefix, static_cast<unsigned char>(rest.front()));
    rest.remove_prefix(std::max<std::size_t>(1, size));
  }
  return name;
}

/// Returns the key whose escaped name is `name`, or std::nullopt if `name` is not an escaped name.
std::optional<std::string> unescape_name(std::string_view name) {
  if (!name.contains(escape_prefix)) return std::nullopt;
  std::string key;
  for (std::string_view rest = name; !rest.empty();) {
    const bool is_escape = rest.starts_with(escape_prefix) && rest.size() >= 4;
    key += is_escape
               ? static_cast<char>(try_parse_number<unsigned>(rest.substr(2, 2), 16).value_or(0))
               : rest.front();
    rest.remove_prefix(is_escape ? 4 : 1);
  }
  if (escape_key(key) != name || is_verbatim_key(key)) return std::nullopt;
  return key;
}

}  // namespace

bool is_storable_name(std::string_view name) {
  return !name.empty() && name.size() <= 4 * max_key_bytes && is_printable_utf8(name) &&
         (name.size() <= max_key_bytes || name_to_key(name).size() <= max_key_bytes);
}

bool is_valid_name(std::string_view name) {
  return is_storable_name(name) && (name.size() <= 256 || unescape_name(name));
}

bool is_verbatim_key(std::string_view key) {
  unsigned escape_candidates = 0;
  for (const char byte : key) escape_candidates |= unsigned{may_need_escape(byte)};
  return escape_candidates == 0 ? !is_dot_segment(key)
                                : is_printable_utf8(key) && !unescape_name(key);
}

std::string key_to_name(std::string_view key) {
  return is_verbatim_key(key) ? std::string(key) : escape_key(key);
}

std::string name_to_key(std::string_view name) {
  return unescape_name(name).value_or(std::string(name));
}

bool matches_pattern(std::string_view pattern, std::string_view key) {
  return KeyPattern(pattern).matches(key);
}

}  // namespace bloomsrv::engine
