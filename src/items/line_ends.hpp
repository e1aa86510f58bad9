#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

#include "items/item_list.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace bloomsrv::items {

/// Calls `visit` with the address of each line feed. Taking 64 bytes at a time is three times as
/// fast as a memchr for each short line.
template <typename Visit>
[[gnu::always_inline]] inline void for_each_line_end(std::string_view text, Visit visit) {
#ifdef __SSE2__
  for (; text.size() >= 64; text.remove_prefix(64)) {
    const auto find_line_ends = [&](int quarter) {
      const __m128i bytes =
          _mm_loadu_si128(reinterpret_cast<const __m128i*>(text.data()) + quarter);
      const std::uint64_t line_end_mask =
          _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('\n')));
      return line_end_mask << 16 * quarter;
    };
    std::uint64_t line_end_mask =
        find_line_ends(0) | find_line_ends(1) | find_line_ends(2) | find_line_ends(3);
    for (; line_end_mask != 0; line_end_mask &= line_end_mask - 1)
      visit(text.data() + std::countr_zero(line_end_mask));
  }
#endif
  for (const char& byte : text) {
    if (byte == '\n') visit(&byte);
  }
}

/// Appends the lines of `text` unchanged to `items`, a block at a time, and stops before a block
/// with an empty or overlong line. Returns the end of the consumed text.
inline const char* append_valid_lines(std::string_view text, std::vector<std::string_view>& items) {
  constexpr std::size_t block_size = 1024;
  std::array<std::string_view, block_size> lines;
  const char* consumed_end = text.data();
  for (std::size_t offset = 0; offset < text.size(); offset += block_size) {
    const char* start = consumed_end;
    std::size_t count = 0;
    std::size_t size_bits = 0;
    for_each_line_end(text.substr(offset, block_size), [&](const char* end) {
      lines[count++] = {start, end};
      size_bits |= end - start - 1;
      start = end + 1;
    });
    if (size_bits >= max_item_bytes) break;
    items.insert(items.end(), lines.begin(), lines.begin() + count);
    consumed_end = start;
  }
  return consumed_end;
}

}  // namespace bloomsrv::items
