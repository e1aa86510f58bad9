#pragma once

#include <array>
#include <cassert>
#include <string>
#include <string_view>

// Text utilities that the item readers share.
namespace bloomsrv::items {

/// Returns whether `bytes` is valid UTF-8 without NUL.
bool is_utf8_text(std::string_view bytes);

// These complete a sentence such as "Line 3 …".

/// REQUIRES: `is_utf8_text(bytes)` is false.
std::string_view describe_text_error(std::string_view bytes);
inline constexpr std::string_view lone_cr_message =
    "holds a carriage return without a line feed: it likely has old Mac line ends, so convert them "
    "with tr '\\r' '\\n'";

/// Throws an Error that names `subject`, unless `is_utf8_text(bytes)`.
void require_utf8_text(std::string_view bytes, std::string_view subject = "The body");

/// A fast, conservative test: true if `trim_whitespace` would change `text`, or if `text` starts
/// with a byte order mark. REQUIRES: `text` is not empty.
inline bool may_need_trim(std::string_view text) {
  assert(!text.empty());
  const auto first = static_cast<unsigned char>(text.front());
  const auto last = static_cast<unsigned char>(text.back());
  // After subtracting 33, only the printable ASCII characters are below 95.
  return static_cast<unsigned char>(first - 33) >= 95 ? true
                                                      : static_cast<unsigned char>(last - 33) >= 95;
}

std::string_view trim_whitespace_slow(std::string_view text);

/// Removes surrounding white space, including the no-break and zero-width spaces of pasted text.
inline std::string_view trim_whitespace(std::string_view text) {
  return text.empty() || !may_need_trim(text) ? text : trim_whitespace_slow(text);
}

inline std::string_view strip_line_end(std::string_view line) {
  for (const char end : {'\n', '\r'}) line.remove_suffix(line.ends_with(end) ? 1 : 0);
  return line;
}

/// Several times as fast as std::count, which sums in 64 bits.
std::size_t count_byte(char byte, std::string_view text);

/// Converts text in any script, for comparisons. Bytes that are not UTF-8 are dropped.
std::string to_lower_case(std::string_view text);

/// Quotes `text` for an error message, truncated to `max_bytes`.
std::string format_quoted(std::string_view text, std::size_t max_bytes = 40);

inline bool is_json_space(char byte) {
  return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

/// Checks only the syntax, so that an integer of any size is accepted.
bool is_json_integer(std::string_view token);

}  // namespace bloomsrv::items
