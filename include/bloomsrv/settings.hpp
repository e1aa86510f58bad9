#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "bloomsrv/hash.hpp"

namespace bloomsrv {

inline constexpr std::uint64_t max_item_count = std::uint64_t{1} << 40;
inline constexpr double min_false_positive_rate = 1e-15;
/// Returns the minimum rate for `type`, which is higher if a lookup can probe several entries.
double get_min_false_positive_rate(ItemType type);
inline constexpr std::uint32_t max_hash_count = 50;
inline constexpr std::uint32_t max_expansion = 32768;
inline constexpr std::uint32_t max_layers = 4096;
/// The maximum rate of a cuckoo set, and the default rate of a counting filter.
inline constexpr double set_false_positive_rate = 1e-8;
/// Ten years.
inline constexpr std::uint32_t max_seconds = 315'360'000;

/// The numeric values are stored in files, and must not change.
enum class Kind : std::uint8_t {
  /// In settings only: a window if they have `window_seconds`, and otherwise a Bloom filter.
  automatic,
  bloom,
  window,
  /// Can remove items.
  cuckoo,
  /// A Bloom filter in RedisBloom's layout. It can exceed its rate, as RedisBloom's can.
  redisbloom,
  /// Immutable, and smaller. Only a FrozenBuilder makes one.
  frozen,
};

/// Returns the kind's name in the API. `kind` must not be `automatic`.
std::string_view name_of(Kind kind);
std::optional<Kind> kind_named(std::string_view name);

/// A filter's configuration, which is fixed at its creation.
struct Settings {
  /// Distinct items that fit before the filter grows, or is full.
  std::uint64_t item_count = 0;
  /// The rate never to exceed. Unused when `hash_count` is set. For a cuckoo filter, 0 selects
  /// the item type's minimum, or with `counting`, `set_false_positive_rate`.
  double false_positive_rate = 0;
  /// If not 0: the bits set per item in the first layer, for a rate of 2^-hash_count.
  std::uint32_t hash_count = 0;
  /// Each new layer holds this many times the items of the last. 0 is a fixed size.
  std::uint32_t expansion = 2;
  std::uint64_t seed = 0;
  /// If not 0: an item is retained for at least this long after its last add, and expired by
  /// 1.3 times this. `item_count` is then the distinct items expected in one window.
  std::uint32_t window_seconds = 0;
  Kind kind = Kind::automatic;
  /// For a cuckoo filter: every add stores a copy and every remove deletes one. A remove with no
  /// matching add then deletes another item, with the chance of a false positive. Without this the
  /// filter is a set, and a rate above `set_false_positive_rate` selects the default, 1e-15.
  bool counting = false;
  /// For a window: whether adding an item that is already present restarts that item's lifetime.
  bool renew = true;
  /// `murmur` only for a filter in one of RedisBloom's layouts.
  HashFunction hash_function = HashFunction::xxh3;
  /// Must be `bytes` for a filter in one of RedisBloom's layouts.
  ItemType item_type = ItemType::bytes;

  /// Returns these settings with defaults applied, as a filter that was created from them reports
  /// them.
  [[nodiscard]] Settings resolved() const;

  /// Returns the settings for a filter that can be merged with one that RedisBloom created from the
  /// same parameters. Not for a window.
  [[nodiscard]] Settings in_redisbloom_layout() const;
  /// Never `automatic`. A filter's own settings have this as their `kind`.
  [[nodiscard]] Kind resolved_kind() const {
    if (kind != Kind::automatic) return kind;
    return window_seconds != 0 ? Kind::window : Kind::bloom;
  }
  [[nodiscard]] KeyScheme key_scheme() const { return {hash_function, seed, item_type}; }
  /// Returns 2^-hash_count if `hash_count` is set, and otherwise `false_positive_rate` or its
  /// default.
  [[nodiscard]] double target_rate() const;
  /// Returns the rate for which the filter is sized: `target_rate` divided by the maximum number of
  /// suffixes or prefixes that a lookup probes.
  [[nodiscard]] double probe_rate() const;

  /// Throws std::invalid_argument, naming the field that is out of range.
  void validate() const;

  /// Compares the resolved settings.
  bool operator==(const Settings& other) const;
};

}  // namespace bloomsrv
