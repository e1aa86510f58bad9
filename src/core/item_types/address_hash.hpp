#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/item_types/levels.hpp"

// The hashes of ranges. The size of the input is constant, so XXH3 is inlined without a branch.
namespace bloomsrv::item_types {

template <typename Value>
inline Hash hash_value(const Value& value, Level level, std::uint64_t seed) {
  const XXH128_hash_t bits = XXH3_128bits_withSeed(&value, sizeof value, seed);
  Hash hash{bits.low64, bits.high64};
  set_hash_level(hash, level);
  return hash;
}

/// REQUIRES: `range` is inside ::ffff:0:0/96.
inline Hash hash_ipv4_range(const AddressKey& range, std::uint64_t seed) {
  // These are bytes 12 to 19 of the key. XXH3 takes half the time for eight bytes.
  const std::uint64_t address_and_length = range.words[1] >> 32 | range.prefix_length << 32;
  return hash_value(address_and_length, first_ipv4_level + range.prefix_length, seed);
}

[[gnu::flatten]] inline Hash hash_range(const AddressKey& range, std::uint64_t seed) {
  const Level level = get_address_level(range);
  return level >= first_ipv4_level + ipv4_prefix_bits ? hash_ipv4_range(range, seed)
                                                      : hash_value(range, level, seed);
}

}  // namespace bloomsrv::item_types
