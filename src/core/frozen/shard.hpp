#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include "core/filter_impl.hpp"

// A binary fuse filter with four slots for each item, after Graf and Lemire, "Binary fuse filters:
// fast and smaller than xor filters", 2022. The slots lie in four segments that follow each other,
// and their XOR is the item's fingerprint.
namespace bloomsrv::frozen {

inline constexpr std::uint32_t arity = 4;
inline constexpr std::uint32_t max_segment_bits = 13;
/// The limit on `Shard::start_count`, such that a PackedSlots fits in 64 bits.
inline constexpr std::uint64_t max_start_count = std::uint64_t{1} << (64 - 3 * max_segment_bits);
/// A slot is read with one 8-byte load, so this many bytes follow the last shard.
inline constexpr std::uint64_t padding_bytes = 8;

/// An item's four slots: the first slot's index in the high bits, then three 13-bit offsets from
/// which the others are derived.
using PackedSlots = std::uint64_t;

/// The parameters, in their stored layout, of the filter for all items with one hash prefix.
struct Shard {
  [[nodiscard]] std::uint64_t get_slot_count() const {
    return start_count + ((arity - 1) << segment_bits);
  }
  [[nodiscard]] std::uint64_t get_size_bytes(std::uint32_t slot_bits) const {
    return (get_slot_count() * slot_bits + 7) / 8;
  }

  /// Returns the slots of `hash`. `position_hash` is `hash.low` without the bits that selected the
  /// shard. The first slot is monotonic in `position_hash`, so a build in that order has good cache
  /// locality.
  [[nodiscard]] PackedSlots pack_slots(const Hash& hash, std::uint64_t position_hash) const {
    const auto product = __uint128_t{hash.low ^ seed} * (hash.high ^ 0x9e3779b97f4a7c15);
    const auto offsets = static_cast<std::uint64_t>(product ^ product >> 64);
    return multiply_high(position_hash, start_count) << 3 * max_segment_bits |
           offsets >> (64 - 3 * max_segment_bits);
  }

  /// Returns the four slot indexes, which are in consecutive segments.
  [[nodiscard]] std::array<std::uint32_t, arity> unpack_slots(PackedSlots packed_slots) const {
    const auto first = static_cast<std::uint32_t>(packed_slots >> 3 * max_segment_bits);
    const std::uint32_t segment_length = 1U << segment_bits;
    const auto get_slot = [&](std::uint32_t step) {
      const auto offset = static_cast<std::uint32_t>(packed_slots >> (step - 1) * max_segment_bits);
      return (first + step * segment_length) ^ (offset & (segment_length - 1));
    };
    return {first, get_slot(1), get_slot(2), get_slot(3)};
  }

  bool operator==(const Shard&) const = default;

  /// The number of slots that can be an item's first: all except the last three segments.
  std::uint32_t start_count = 0;
  std::uint32_t segment_bits = 0;
  std::uint64_t seed = 0;
};

inline std::uint64_t get_fingerprint(const Hash& hash, std::uint32_t slot_bits) {
  return hash.high >> (64 - slot_bits);
}

/// Returns at least 57 bits of `bytes`, starting at offset `bit`. The caller masks off the excess.
inline std::uint64_t load_bits(const char* bytes, std::uint64_t bit) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes + bit / 8, sizeof word);
  return word >> bit % 8;
}

/// Returns the top `shard_bits` bits of `hash.low`. `shard_bits` may be 0.
inline std::uint64_t get_shard_index(const Hash& hash, std::uint32_t shard_bits) {
  return hash.low >> 1 >> (63 - shard_bits);
}

/// Returns the minimum slot width for the false-positive `rate`.
std::uint32_t compute_slot_bits(double rate);
/// Returns the shard parameters for the solver's first attempt.
Shard plan_shard(std::uint64_t item_count);

}  // namespace bloomsrv::frozen
