#pragma once

#include <algorithm>

#include "core/bloom/kernel.hpp"

// Loops that the kernels share. Each is inlined into its caller, and so is compiled for the
// caller's instruction set.
namespace bloomsrv::bloom {

/// Calls `visit(i, probe)` for each `items[i]`, with its probe in `bank`. Prefetches one later line
/// for each call, since a CPU drops prefetches that are issued in a burst.
template <typename Visit>
[[gnu::always_inline]] inline void for_each_probe(const Bank bank, const Hash* hashes,
                                                  std::span<const std::uint16_t> items,
                                                  Visit visit) {
  constexpr std::size_t prefetch_distance = 32;
  std::array<Probe, prefetch_distance> pending;
  const std::size_t size = items.size();
  for (std::size_t i = 0; i < std::min(prefetch_distance, size); ++i) {
    pending[i] = locate_probe(bank, hashes[items[i]]);
    prefetch_line(pending[i].line);
  }
  for (std::size_t i = 0; i < size; ++i) {
    const Probe probe = pending[i % prefetch_distance];
    if (i + prefetch_distance < size) [[likely]] {
      const Probe next_probe = locate_probe(bank, hashes[items[i + prefetch_distance]]);
      prefetch_line(next_probe.line);
      pending[i % prefetch_distance] = next_probe;
    }
    visit(i, probe);
  }
}

/// Calls `visit(i, probe, bits_per_item)` for each `items[i]` in each of one or two `banks`. An
/// item's lines are in one page, so prefetching them together needs one TLB lookup. Prefetching for
/// a group of items lets those lookups overlap.
template <typename Visit>
[[gnu::always_inline]] inline void for_each_probe(std::span<const Bank> banks, const Hash* hashes,
                                                  std::span<const std::uint16_t> items,
                                                  Visit visit) {
  const Bank first = banks.front();
  const Bank second = banks.back();
  if (banks.size() == 1) {
    return for_each_probe(first, hashes, items, [&](std::size_t i, const Probe& probe) {
      visit(i, probe, first.bits_per_item);
    });
  }
  constexpr std::size_t group_size = 4;
  constexpr std::size_t prefetch_distance = 16;
  std::array<std::array<Probe, 2>, 2 * prefetch_distance> pending;
  const std::size_t size = items.size();
  std::size_t located_count = 0;
  for (std::size_t i = 0; i < size;) {
    const std::size_t from = located_count;
    for (; located_count < std::min(size, i + prefetch_distance + group_size); ++located_count) {
      const Hash hash = hashes[items[located_count]];
      pending[located_count % pending.size()] = {locate_probe(first, hash),
                                                 locate_probe(second, hash)};
    }
    for (const std::size_t bank_index : {0, 1}) {
      for (std::size_t k = from; k < located_count; ++k)
        prefetch_line(pending[k % pending.size()][bank_index].line);
    }
    for (const std::size_t end = std::min(size, i + group_size); i < end; ++i) {
      visit(i, pending[i % pending.size()][0], first.bits_per_item);
      visit(i, pending[i % pending.size()][1], second.bits_per_item);
    }
  }
}

/// Every 64 consecutive bytes of this table have exactly one bit set, and each bit position of a
/// line has its own start offset.
alignas(line_bytes) inline constexpr auto single_bits = [] {
  std::array<std::uint8_t, line_bits + line_bytes> bytes{};
  for (std::uint32_t bit = 0; bit < 8; ++bit) bytes[bit * line_bytes + line_bytes - 1] = 1U << bit;
  return bytes;
}();

/// Maps each of an item's bit positions to a 64-byte line in which only that bit is set. Loading
/// such a line takes fewer instructions than shifting a bit in every lane.
class SingleBits {
 public:
  /// In each 9-bit field, the low three bits select a row of `single_bits`, and the others an
  /// offset in that row.
  explicit SingleBits(std::uint64_t positions)
      : starts_((positions & 7 * each_field) << 6 | (~positions >> 3 & 63 * each_field)) {}

  const std::uint8_t* operator[](std::uint32_t index) const {
    return &single_bits[(starts_ >> index * position_bits) % line_bits];
  }

 private:
  static constexpr std::uint64_t each_field = 0001'001'001'001'001'001;

  std::uint64_t starts_;
};

/// Implements `Kernel::screen_layers`. A value-initialized Mask is a line of zeros, with the
/// methods `add_bits(bytes)` and `is_subset_of(line)`.
template <typename Mask>
[[gnu::always_inline]] inline void screen_with_mask(std::span<Screen> screens, const Hash* hashes,
                                                    std::span<const std::uint16_t> items) {
  // Smaller banks stay in the CPU's cache.
  constexpr std::uint32_t min_prefetched_lines = 2048;
  constexpr std::size_t prefetch_distance = 6;
  const std::span large_screens(
      std::ranges::find_if(
          screens, [](const Screen& screen) { return screen.line_count >= min_prefetched_lines; }),
      screens.end());
  const std::uint32_t max_bits =
      std::ranges::max(screens, {}, &Screen::bits_per_item).bits_per_item;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i + prefetch_distance < items.size()) {
      const std::uint64_t line_hash =
          remix_hash(hashes[items[i + prefetch_distance]], get_bank_salt(0)) * golden_ratio;
      for (const Screen& screen : large_screens)
        prefetch_line(screen.first_line + multiply_high(line_hash, screen.line_count));
    }
    const std::uint16_t item = items[i];
    const std::uint64_t positions = remix_hash(hashes[item], get_bank_salt(0));
    const SingleBits bits(positions);
    std::array<Mask, max_bits_per_line> masks;
    Mask mask{};
    for (std::uint32_t bit = 0; bit < max_bits; ++bit) {
      mask.add_bits(bits[bit]);
      masks[bit] = mask;
    }
    const std::uint64_t line_hash = positions * golden_ratio;
    for (Screen& screen : screens) {
      *screen.passed = item;
      screen.passed += masks[screen.bits_per_item - 1].is_subset_of(
          screen.first_line[multiply_high(line_hash, screen.line_count)]);
    }
  }
}

}  // namespace bloomsrv::bloom
