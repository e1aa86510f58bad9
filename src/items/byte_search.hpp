#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace bloomsrv::items {

/// The index of the first byte that passes `predicate`, or the size if none does. For short texts,
/// where it is several times as fast as a loop. `predicate` gets an unsigned char or a vector of
/// them, so it must join its comparisons with | and &.
template <typename Predicate>
std::size_t find_first_byte(std::string_view text, Predicate predicate) {
  using Bytes [[gnu::vector_size(16)]] = unsigned char;
  using Halves [[gnu::vector_size(16)]] = std::uint64_t;
  if (text.size() < sizeof(Bytes)) {
    std::size_t index = 0;
    while (index < text.size() && predicate(static_cast<unsigned char>(text[index])) == 0) ++index;
    return index;
  }
  // The last step overlaps the one before.
  const std::size_t last_offset = text.size() - sizeof(Bytes);
  for (std::size_t start = 0;; start = std::min(last_offset, start + sizeof(Bytes))) {
    Bytes bytes;
    std::memcpy(&bytes, text.data() + start, sizeof bytes);
    const auto matches = Halves(predicate(bytes));
    if (matches[0] != 0) return start + std::countr_zero(matches[0]) / 8;
    if (matches[1] != 0) return start + 8 + std::countr_zero(matches[1]) / 8;
    if (start == last_offset) return text.size();
  }
}

}  // namespace bloomsrv::items
