#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "bloomsrv/hash.hpp"
#include "bloomsrv/sizing.hpp"
#include "core/filter_impl.hpp"

namespace bloomsrv::bloom {

/// 64 bytes of a layer. Bit b is bit b % 64 of word b / 64. A Line is aligned to a cache line,
/// except in a SmallFilter.
struct Line {
  /// Returns whether every bit that is set in `other` is set in this line.
  [[nodiscard]] bool covers(const Line& other) const {
    std::uint64_t missing = 0;
    for (std::size_t i = 0; i < words.size(); ++i) missing |= other.words[i] & ~words[i];
    return missing == 0;
  }

  std::array<std::uint64_t, line_bytes / 8> words;
};

inline constexpr std::uint32_t position_bits = 9;
inline constexpr std::uint32_t max_bits_per_line = 6;

/// An item's line in one bank, and its bit positions in that line, which are the 9-bit fields of
/// `positions`.
struct Probe {
  Line* line;
  std::uint64_t positions;

  [[nodiscard]] std::uint32_t get_position(std::uint32_t index) const {
    return (positions >> (index * position_bits)) % line_bits;
  }
  /// Returns the line's bit (0 or 1) at the item's position number `index`.
  [[nodiscard]] std::uint64_t get_bit(std::uint32_t index) const {
    return line->words[get_position(index) / 64] >> (get_position(index) % 64) & 1;
  }
};

inline constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;

/// One bank of a layer: the range of lines, in each page, from which an item selects one. The
/// public API calls a bank a `Slice`. docs/filter-file.md specifies how a hash selects the line.
struct Bank {
  /// The bank's first line in page 0.
  Line* first_line;
  std::uint64_t page_count;
  std::uint64_t lines_per_page;
  std::uint64_t line_count;
  std::uint64_t salt;
  /// The number of bit positions that an item uses in this bank.
  std::uint32_t bits_per_item;
};

/// Derives 64 independent bits from `hash` for the bank with `salt`. A linear mix would correlate
/// the banks, and small filters would exceed their false-positive rate.
inline std::uint64_t remix_hash(const Hash& hash, std::uint64_t salt) {
  const __uint128_t product = __uint128_t{hash.low ^ salt} * (hash.high + salt);
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

inline std::uint64_t get_bank_salt(std::uint32_t index) { return (index + 1) * golden_ratio; }

/// Returns the line and the bit positions of `hash` in `bank`.
inline Probe locate_probe(const Bank& bank, const Hash& hash) {
  const std::uint64_t positions = remix_hash(hash, bank.salt);
  return {bank.first_line + multiply_high(hash.low, bank.page_count) * bank.lines_per_page +
              multiply_high(positions * golden_ratio, bank.line_count),
          positions};
}

/// Prefetches `line` into L2, which allows more outstanding misses than L1.
inline void prefetch_line(const Line* line) { __builtin_prefetch(line, 0, 2); }

/// The first bank of a single-page layer, for `Kernel::screen_layers`. `passed` is the output
/// pointer for the items that match the bank.
struct Screen {
  const Line* first_line;
  std::uint32_t line_count;
  std::uint32_t bits_per_item;
  std::uint16_t* passed;
};

/// The loops that read and write a layer's bits, for one instruction set. In each function, `items`
/// holds ascending indexes into `hashes`.
struct Kernel {
  std::string_view name;
  bool (*is_supported)();

  /// Copies to `kept` each item whose bits are all set in `bank`, and returns their count. `kept`
  /// may alias `items`.
  std::size_t (*filter_items)(const Bank& bank, const Hash* hashes,
                              std::span<const std::uint16_t> items, std::uint16_t* kept);

  /// Like `filter_items`, for the first banks of several layers, ordered smallest first. Advances
  /// each screen's `passed` to the end of its output. An item has the same bit positions in every
  /// layer, so they are computed once.
  void (*screen_layers)(std::span<Screen> screens, const Hash* hashes,
                        std::span<const std::uint16_t> items);

  /// Sets the bits of each item, in order, in one or two `banks` of a layer. Sets `changed[i]` to 1
  /// if a bit of `items[i]` was 0. Returns the number of bits that changed.
  std::uint64_t (*set_item_bits)(std::span<const Bank> banks, const Hash* hashes,
                                 std::span<const std::uint16_t> items, std::uint8_t* changed);

  std::uint64_t (*count_set_bits)(std::span<const Line> lines);
};

extern const Kernel portable_kernel;
#ifdef __x86_64__
extern const Kernel avx2_kernel;
extern const Kernel avx512_kernel;
#endif

/// Returns the kernel that `use_instruction_set` selected, or by default the fastest supported one.
const Kernel& get_active_kernel();

}  // namespace bloomsrv::bloom
