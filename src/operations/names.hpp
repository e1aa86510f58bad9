#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// A filter's name is always text, and a Redis key may be any bytes. A key that is not text has an
// escaped name: each byte that is not part of a printable UTF-8 character becomes ~xHH, and so does
// each ~ before an x. A key that equals the escaped name of another is escaped too. Every other key
// is its own name. Text is never changed, so a key that starts with a token's prefix has a name
// that does too.
namespace bloomsrv::engine {

inline constexpr std::size_t max_key_bytes = 1024;

inline constexpr std::string_view name_rule =
    "must be 1 to 256 bytes of UTF-8 with no control characters, and not '.' or '..'";
/// Returns whether a REST call may give a filter `name`.
bool is_valid_name(std::string_view name);
/// Returns whether any filter can have `name`. A Redis key may be longer than a name from REST.
bool is_storable_name(std::string_view name);

/// Returns whether `key` is its own name, and needs no escaping.
bool is_verbatim_key(std::string_view key);
std::string key_to_name(std::string_view key);
std::string name_to_key(std::string_view name);

/// Compiles `pattern` on each call. To match many keys, use a KeyPattern.
bool matches_pattern(std::string_view pattern, std::string_view key);
inline constexpr std::size_t max_pattern_bytes = 1024;

}  // namespace bloomsrv::engine
