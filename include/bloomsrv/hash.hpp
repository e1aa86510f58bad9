#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "bloomsrv/item_type.hpp"

namespace bloomsrv {

/// All that a filter needs to know about an item: 128 bits, which its KeyScheme gives.
struct Hash {
  std::uint64_t low;
  std::uint64_t high;

  bool operator==(const Hash&) const = default;
};

/// The hash of an item that is invalid for its KeyScheme's `item_type`.
inline constexpr Hash invalid_item_hash{0, 0};

/// The numeric values are stored in files, and must not change.
enum class HashFunction : std::uint8_t {
  /// XXH3-128.
  xxh3 = 1,
  /// RedisBloom's pair: MurmurHash64A under the seed, and again under that first hash.
  murmur = 2,
};

/// How a filter turns an item into a Hash.
struct KeyScheme {
  HashFunction function = HashFunction::xxh3;
  std::uint64_t seed = 0;
  ItemType item_type = ItemType::bytes;

  bool operator==(const KeyScheme&) const = default;
};

Hash hash_item(std::string_view item, std::uint64_t seed);

/// `hashes` must be at least as long as `items`.
void hash_items(std::span<const std::string_view> items, std::uint64_t seed,
                std::span<Hash> hashes);
void hash_items(std::span<const std::string_view> items, const KeyScheme& scheme,
                std::span<Hash> hashes);

}  // namespace bloomsrv
