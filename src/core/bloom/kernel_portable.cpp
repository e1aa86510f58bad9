#include <bit>
#include <cstring>

#include "core/bloom/probes.hpp"

namespace bloomsrv::bloom {
namespace {

/// The Mask of `screen_with_mask`, without vector instructions.
struct Mask {
  void add_bits(const std::uint8_t* bytes) {
    Line other;
    std::memcpy(&other, bytes, sizeof other);
    for (std::size_t i = 0; i < bits.words.size(); ++i) bits.words[i] |= other.words[i];
  }

  [[nodiscard]] bool is_subset_of(const Line& line) const { return line.covers(bits); }

  Line bits;
};

std::size_t filter_items(const Bank& bank, const Hash* hashes, std::span<const std::uint16_t> items,
                         std::uint16_t* kept) {
  const std::uint32_t bits = bank.bits_per_item;
  std::size_t kept_count = 0;
  for_each_probe(bank, hashes, items, [&](std::size_t i, const Probe& probe) {
    std::uint64_t all_set = 1;
    for (std::uint32_t bit = 0; bit < bits; ++bit) all_set &= probe.get_bit(bit);
    kept[kept_count] = items[i];
    kept_count += all_set;
  });
  return kept_count;
}

void screen_layers(std::span<Screen> screens, const Hash* hashes,
                   std::span<const std::uint16_t> items) {
  screen_with_mask<Mask>(screens, hashes, items);
}

std::uint64_t set_item_bits(std::span<const Bank> banks, const Hash* hashes,
                            std::span<const std::uint16_t> items, std::uint8_t* changed) {
  std::uint64_t total = 0;
  for_each_probe(banks, hashes, items, [&](std::size_t i, const Probe& probe, std::uint32_t bits) {
    std::uint64_t new_bits = 0;
    for (std::uint32_t bit = 0; bit < bits; ++bit) {
      new_bits += 1 - probe.get_bit(bit);
      probe.line->words[probe.get_position(bit) / 64] |= std::uint64_t{1}
                                                         << (probe.get_position(bit) % 64);
    }
    changed[i] |= static_cast<std::uint8_t>(new_bits != 0);
    total += new_bits;
  });
  return total;
}

std::uint64_t count_set_bits(std::span<const Line> lines) {
  std::uint64_t total = 0;
  for (const Line& line : lines) {
    for (const std::uint64_t word : line.words) total += std::popcount(word);
  }
  return total;
}

}  // namespace

const Kernel portable_kernel{"portable",    [] { return true; }, filter_items,
                             screen_layers, set_item_bits,       count_set_bits};

}  // namespace bloomsrv::bloom
