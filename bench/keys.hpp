#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace bloomsrv::bench {

inline constexpr std::size_t key_digit_count = 16;

/// Returns a key of `size` bytes whose last `key_digit_count` bytes are for `write_key_digits`. The
/// key resembles a user name, or a URL if `size` exceeds 40.
inline std::string make_key_template(std::size_t size) {
  std::string key = size > 40 ? "https://example.com/catalogue/" : "user:";
  key.resize(size, 'a');
  return key;
}

/// Writes `number` to `digits` as 16 letters. Branch-free, so that the load generator is faster
/// than the server.
inline void write_key_digits(char* digits, std::uint64_t number) {
  constexpr std::uint64_t nibbles = 0x0f0f0f0f0f0f0f0f;
  constexpr std::uint64_t letter_a = 0x6161616161616161;
  const std::uint64_t low = (number & nibbles) + letter_a;
  const std::uint64_t high = (number >> 4 & nibbles) + letter_a;
  std::memcpy(digits, &low, sizeof low);
  std::memcpy(digits + sizeof low, &high, sizeof high);
}

}  // namespace bloomsrv::bench
