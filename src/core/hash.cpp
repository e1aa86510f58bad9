#include "bloomsrv/hash.hpp"

#include <cstring>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/item_types/address_hash.hpp"

namespace bloomsrv {

namespace {

/// Austin Appleby's MurmurHash64A.
[[gnu::always_inline]] inline std::uint64_t hash_murmur64a(std::string_view item,
                                                           std::uint64_t seed) {
  constexpr std::uint64_t multiplier = 0xc6a4a7935bd1e995;
  const auto shift_mix = [](std::uint64_t value) { return value ^ value >> 47; };
  const auto load_word = [&](std::size_t offset) {
    std::uint64_t word = 0;
    std::memcpy(&word, item.data() + offset, sizeof word);
    return word;
  };
  const std::size_t size = item.size();
  std::uint64_t hash = seed ^ size * multiplier;
  for (std::size_t offset = 0; offset + 8 <= size; offset += 8)
    hash = (hash ^ shift_mix(load_word(offset) * multiplier) * multiplier) * multiplier;
  if (const std::size_t tail_size = size % 8; tail_size != 0) {
    std::uint64_t tail = size > 8 ? load_word(size - 8) >> (64 - 8 * tail_size) : 0;
    for (std::size_t i = 0; size < 8 && i < size; ++i)
      tail |= std::uint64_t{static_cast<unsigned char>(item[i])} << 8 * i;
    hash = (hash ^ tail) * multiplier;
  }
  return shift_mix(shift_mix(hash) * multiplier);
}

[[gnu::flatten]] void hash_items_xxh3(std::span<const std::string_view> items, std::uint64_t seed,
                                      std::span<Hash> hashes) {
  for (std::size_t i = 0; i < items.size(); ++i) {
    // With only the short cases inlined, their seeded constants stay in registers.
    if (const std::string_view item = items[i]; item.size() <= 32) [[likely]] {
      const XXH128_hash_t hash = XXH3_128bits_withSeed(item.data(), item.size(), seed);
      hashes[i] = {hash.low64, hash.high64};
    } else {
      hashes[i] = hash_item(item, seed);
    }
  }
}

#ifdef __x86_64__
/// BMI2's multiplication can use any registers, which saves a sixth of the time.
[[gnu::target("bmi2"), gnu::flatten]] void hash_items_xxh3_bmi2(
    std::span<const std::string_view> items, std::uint64_t seed, std::span<Hash> hashes) {
  hash_items_xxh3(items, seed, hashes);
}
#endif

void hash_typed_items(std::span<const std::string_view> items, const KeyScheme& scheme,
                      std::span<Hash> hashes) {
  using namespace item_types;
  const ItemType type = scheme.item_type;
  for_each_key_batch(type, items, [&](const KeyBatch& batch, std::size_t first_index) {
    const std::span keys = batch.get_keys();
    const std::span batch_hashes = hashes.subspan(first_index);
    if (type != ItemType::ip) hash_items(keys, scheme.seed, batch_hashes);
    if (!has_levels(type) && batch.get_invalid_count() == 0) return;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (batch.get_error(i) != ItemError::none) {
        batch_hashes[i] = invalid_item_hash;
      } else if (type == ItemType::ip) {
        batch_hashes[i] = hash_range(AddressKey::from_bytes(keys[i]), scheme.seed);
      } else if (has_levels(type)) {
        set_hash_level(batch_hashes[i], get_name_level(type, keys[i]));
      }
    }
  });
}

}  // namespace

[[gnu::noinline, gnu::flatten]] Hash hash_item(std::string_view item, std::uint64_t seed) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(item.data(), item.size(), seed);
  return {hash.low64, hash.high64};
}

void hash_items(std::span<const std::string_view> items, std::uint64_t seed,
                std::span<Hash> hashes) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("bmi2")) return hash_items_xxh3_bmi2(items, seed, hashes);
#endif
  hash_items_xxh3(items, seed, hashes);
}

void hash_items(std::span<const std::string_view> items, const KeyScheme& scheme,
                std::span<Hash> hashes) {
  if (scheme.item_type != ItemType::bytes) return hash_typed_items(items, scheme, hashes);
  if (scheme.function == HashFunction::xxh3) return hash_items(items, scheme.seed, hashes);
  for (std::size_t i = 0; i < items.size(); ++i) {
    const std::uint64_t first = hash_murmur64a(items[i], scheme.seed);
    hashes[i] = {first, hash_murmur64a(items[i], first)};
  }
}

}  // namespace bloomsrv
