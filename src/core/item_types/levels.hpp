#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <numeric>

#include "bloomsrv/hash.hpp"
#include "core/item_types/key_batch.hpp"

// A lookup in a hostname, domain or ip filter probes every entry that could cover the item. The
// entries are classified into levels, of which a lookup probes at most one entry each, and a filter
// records its levels so that lookups can skip the others. Levels are part of the stored format:
//
//   type              entry                          level
//   hostname          NAME                           0
//   domain            NAME                           the label count
//   hostname, domain  *.NAME                         129 + the label count of NAME
//   ip                a range with no IPv4 address   the prefix length
//   ip                any other range                129 + the IPv6 prefix length
namespace bloomsrv::item_types {

using Level = std::uint16_t;
inline constexpr Level first_wildcard_level = address_bits + 1;
inline constexpr Level first_ipv4_level = address_bits + 1;

/// Returns the maximum number of entries that one lookup probes.
constexpr std::size_t get_max_probe_count(ItemType type) {
  if (type == ItemType::hostname) return max_label_count;
  if (type == ItemType::domain) return 2 * max_label_count;
  return type == ItemType::ip ? address_bits + 1 : 1;
}

constexpr bool has_levels(ItemType type) { return get_max_probe_count(type) > 1; }

/// `label_count` does not count a wildcard.
inline Level get_name_level(ItemType type, std::size_t label_count, bool is_wildcard) {
  if (is_wildcard) return first_wildcard_level + label_count;
  return type == ItemType::hostname ? 0 : label_count;
}

inline bool has_ipv4_addresses(const AddressKey& range) {
  constexpr AddressKey ipv4_space = AddressKey::from_ipv4(0, 0);
  const std::size_t length = std::min(range.prefix_length, ipv4_space.prefix_length);
  return range.truncate(length).words == ipv4_space.truncate(length).words;
}

inline Level get_address_level(const AddressKey& range) {
  return (has_ipv4_addresses(range) ? first_ipv4_level : 0) + range.prefix_length;
}

inline Level get_name_level(ItemType type, std::string_view key) {
  const bool is_wildcard = key.starts_with('.');
  if (type == ItemType::hostname && !is_wildcard) return 0;
  return get_name_level(type, std::ranges::count(key, '.') + (is_wildcard ? 0 : 1), is_wildcard);
}

// An entry's hash carries its level in the lowest nine bits of `high`, so that the journal needs
// nothing else. They are masked with a function of `low`, and so remain uniformly distributed.
inline constexpr std::uint64_t level_bit_mask = 511;

inline Level get_hash_level(const Hash& hash) {
  return (hash.high ^ (hash.low * 0x9e3779b97f4a7c15 >> 55)) & level_bit_mask;
}

inline void set_hash_level(Hash& hash, Level level) { hash.high ^= get_hash_level(hash) ^ level; }

/// A set of numbers below 512, in its stored form.
struct BitSet512 {
  [[nodiscard]] bool contains(std::uint16_t bit) const {
    return (words[bit / 64] >> bit % 64 & 1) != 0;
  }
  /// Returns whether the set has an element that is at least `bit`.
  [[nodiscard]] bool contains_any_from(std::uint16_t bit) const {
    return std::reduce(words.begin() + bit / 64 + 1, words.end(), words[bit / 64] >> bit % 64,
                       std::bit_or()) != 0;
  }
  void insert(std::uint16_t bit) { words[bit / 64] |= std::uint64_t{1} << bit % 64; }
  void merge(const BitSet512& other) {
    std::ranges::transform(words, other.words, words.begin(), std::bit_or());
  }
  [[nodiscard]] std::size_t size() const {
    return std::transform_reduce(words.begin(), words.end(), std::size_t{0}, std::plus(),
                                 std::popcount<std::uint64_t>);
  }
  /// Calls `visit` with each element, in ascending order.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (std::size_t index = 0; index < words.size(); ++index) {
      for (std::uint64_t word = words[index]; word != 0; word &= word - 1)
        visit(static_cast<std::uint16_t>(64 * index + std::countr_zero(word)));
    }
  }

  std::array<std::uint64_t, 512 / 64> words{};
};

/// Returns whether one entry of `level` covers a large fraction of typical lookups: a top-level
/// domain, an IPv4 range of up to 12 bits, or an IPv6 range of up to 16.
inline bool is_short_level(ItemType type, Level level) {
  if (type != ItemType::ip) return level % first_wildcard_level == 1;
  return level < first_ipv4_level ? level <= 16 : level <= first_ipv4_level + ipv4_prefix_bits + 12;
}

/// What a filter records about its entries besides their hashes, in its stored form. A false
/// positive at a short level would alone exceed the target rate, so those entries, which are few,
/// must also pass a Bloom filter of 512 bits.
struct EntrySummary {
  /// Returns false only if `hash` was never inserted.
  [[nodiscard]] bool may_contain(ItemType type, const Hash& hash) const {
    const Level level = get_hash_level(hash);
    return levels.contains(level) &&
           (!is_short_level(type, level) || may_contain_short_entry(hash));
  }
  [[nodiscard]] bool may_contain_short_entry(const Hash& hash) const {
    const auto [first, second] = get_short_entry_bits(hash);
    return short_entry_bits.contains(first) && short_entry_bits.contains(second);
  }
  void insert(ItemType type, const Hash& hash) {
    const Level level = get_hash_level(hash);
    levels.insert(level);
    if (!is_short_level(type, level)) return;
    for (const std::uint16_t bit : get_short_entry_bits(hash)) short_entry_bits.insert(bit);
  }
  void merge(const EntrySummary& other) {
    levels.merge(other.levels);
    short_entry_bits.merge(other.short_entry_bits);
  }

  static std::array<std::uint16_t, 2> get_short_entry_bits(const Hash& hash) {
    return {static_cast<std::uint16_t>(hash.low % 512),
            static_cast<std::uint16_t>(hash.low / 512 % 512)};
  }

  BitSet512 levels;
  BitSet512 short_entry_bits;
};

}  // namespace bloomsrv::item_types
