#pragma once

#include <algorithm>
#include <bit>
#include <cassert>
#include <span>
#include <string_view>

#include "core/format/bytes.hpp"
#include "core/format/undo_log.hpp"

// The layout constants that FilterWriter and FilterReader share.
namespace bloomsrv::file_layout {

/// Version 1 names no kind, and has only Bloom filters and windows.
inline constexpr Format format{"BLOOMFLT", 2};

inline constexpr std::size_t checksum_size = sizeof(std::uint64_t);
inline constexpr std::size_t mask_size = sizeof(std::uint64_t);
inline constexpr std::size_t page_bytes = 4096;
static_assert(block_bytes == 8 * mask_size * page_bytes, "a mask has a bit for each page");

/// Clears the lowest run of set bits in `mask`, and returns the corresponding pages of `block`.
inline std::span<char> pop_page_run(std::uint64_t& mask, std::span<char> block) {
  assert(mask != 0);
  const int first_page = std::countr_zero(mask);
  const std::size_t size = std::countr_one(mask >> first_page) * page_bytes;
  mask &= mask + (std::uint64_t{1} << first_page);
  const std::span remaining = block.subspan(first_page * page_bytes);
  return remaining.first(std::min(size, remaining.size()));
}

}  // namespace bloomsrv::file_layout
