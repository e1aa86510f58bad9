#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

// Validation and conversion of ASCII items, sixteen bytes at a time. Items of a typical length take
// no branch that depends on that length.
namespace bloomsrv::item_types {

using ByteVector [[gnu::vector_size(16)]] = unsigned char;
using WordVector [[gnu::vector_size(16)]] = std::uint64_t;

inline bool is_zero(ByteVector bytes) { return (WordVector(bytes)[0] | WordVector(bytes)[1]) == 0; }

/// Returns a mask of the `bytes` in [first, last].
inline ByteVector match_range(ByteVector bytes, unsigned char first, unsigned char last) {
  // SSE2 compares only signed bytes, so the range is moved to start at -128.
  using SignedVector [[gnu::vector_size(16)]] = signed char;
  return ByteVector(SignedVector(bytes + static_cast<unsigned char>(128 - first)) <
                    static_cast<signed char>(last - first - 127));
}

/// Returns one bit for each of the 16 bytes at `text`, which is set if that byte equals `value`.
inline std::uint64_t match_byte(const char* text, unsigned char value) {
  ByteVector bytes;
  std::memcpy(&bytes, text, sizeof bytes);
  const auto matches = WordVector(bytes == value) & 0x0101010101010101;
  // The multiplication moves the lowest bit of each byte into the highest byte.
  constexpr std::uint64_t gather = 0x0102040810204080;
  return matches[0] * gather >> 56 | matches[1] * gather >> 56 << 8;
}

/// Copies `text` to `out` in lower case. `find_invalid` maps lower-case bytes to a mask, and the
/// result is whether all masks were zero. Any two adjacent bytes of `text` share one 64-bit lane at
/// least once. REQUIRES: `out` has at least 8 bytes.
template <typename FindInvalid>
[[gnu::always_inline]] inline bool copy_lower_case(std::string_view text, char* out,
                                                   FindInvalid find_invalid) {
  constexpr std::size_t word_bytes = 8;
  constexpr std::size_t stride = word_bytes - 1;
  std::array<char, word_bytes> padded;
  if (text.size() < word_bytes) [[unlikely]] {
    padded.fill('a');
    text.copy(padded.data(), text.size());
    text = {padded.data(), padded.size()};
  }
  const std::size_t last_offset = text.size() - word_bytes;
  ByteVector invalid{};
  const auto copy_two_words = [&](std::size_t offset) {
    const std::size_t first = std::min(offset, last_offset);
    const std::size_t second = std::min(offset + stride, last_offset);
    std::uint64_t low = 0;
    std::uint64_t high = 0;
    std::memcpy(&low, text.data() + first, word_bytes);
    std::memcpy(&high, text.data() + second, word_bytes);
    auto bytes = ByteVector(WordVector{low, high});
    bytes |= match_range(bytes, 'A', 'Z') & 0x20;
    invalid |= find_invalid(bytes);
    low = WordVector(bytes)[0];
    high = WordVector(bytes)[1];
    std::memcpy(out + first, &low, word_bytes);
    std::memcpy(out + second, &high, word_bytes);
  };
  for (std::size_t offset = 0; offset + 1 < text.size(); offset += 4 * stride) {
    copy_two_words(offset);
    copy_two_words(offset + 2 * stride);
  }
  return is_zero(invalid);
}

/// Writes the bytes of `digits` to `out`, and returns whether all are hex digits. REQUIRES: the
/// size of `digits` is even, and `out` has at least 8 bytes.
[[gnu::always_inline]] inline bool decode_hex_digits(std::string_view digits, char* out) {
  using PairVector [[gnu::vector_size(16)]] = std::uint16_t;
  using HalfVector [[gnu::vector_size(8)]] = unsigned char;
  std::array<char, sizeof(ByteVector)> padded;
  if (digits.size() < padded.size()) [[unlikely]] {
    padded.fill('0');
    digits.copy(padded.data(), digits.size());
    digits = {padded.data(), padded.size()};
  }
  ByteVector invalid{};
  for (std::size_t start = 0; start < digits.size(); start += sizeof(ByteVector)) {
    const std::size_t offset = std::min(start, digits.size() - sizeof(ByteVector));
    ByteVector bytes;
    std::memcpy(&bytes, digits.data() + offset, sizeof bytes);
    const ByteVector letters = match_range(bytes | 0x20, 'a', 'f');
    invalid |= ~(letters | match_range(bytes, '0', '9'));
    const auto nibbles = PairVector((bytes & 15) + (letters & 9));
    const auto decoded = __builtin_convertvector(nibbles << 4 | nibbles >> 8, HalfVector);
    std::memcpy(out + offset / 2, &decoded, sizeof decoded);
  }
  return is_zero(invalid);
}

/// The fast path of `inet_pton(AF_INET)`, for 8 to 15 bytes. Returns the address in network byte
/// order, or std::nullopt for any other `text`.
[[gnu::always_inline]] inline std::optional<std::uint32_t> parse_ipv4_address(
    std::string_view text) {
  if (text.size() < 8 || text.size() > 15) return std::nullopt;
  std::uint64_t head = 0;
  std::uint64_t tail = 0;
  std::memcpy(&head, text.data(), sizeof head);
  std::memcpy(&tail, text.data() + text.size() - sizeof tail, sizeof tail);
  // With a dot appended, every octet ends alike.
  __uint128_t bytes = head | (__uint128_t{'.'} << 64 | tail) << 8 * (text.size() - sizeof tail);
  std::uint32_t address = 0;
  std::uint32_t invalid_bits = 0;
  for (int octet = 0; octet < 4; ++octet) {
    const std::uint32_t word = static_cast<std::uint32_t>(bytes) ^ 0x30303030;
    const int digit_bits = std::countr_zero((word & 0xf0f0f0f0) | 1U << 31) & ~7;
    // The hundreds, tens and ones are in bytes 1, 2 and 3.
    const auto digits = static_cast<std::uint32_t>(std::uint64_t{word} << (32 - digit_bits));
    const std::uint32_t value =
        100 * (digits >> 8 & 15) + 10 * (digits >> 16 & 15) + (digits >> 24);
    // Indexed by the digit count. A smaller value has no digit, or a leading zero.
    static constexpr std::uint32_t min_values[] = {1, 0, 10, 100};
    invalid_bits |= ((word >> digit_bits & 0xff) ^ '.' ^ 0x30) |
                    ((digits + 0x06060606) & 0xf0f0f0f0) |
                    (value | (value - min_values[digit_bits / 8])) >> 8;
    address |= value << 8 * octet;
    bytes >>= digit_bits + 8;
  }
  return invalid_bits == 0 && bytes == 0 ? std::optional(address) : std::nullopt;
}

}  // namespace bloomsrv::item_types
