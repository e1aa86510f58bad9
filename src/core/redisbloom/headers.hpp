#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bloomsrv/settings.hpp"

// The header of a RedisBloom dump, which is its first chunk. The other chunks are the concatenated
// bytes of its layers. A dump has no checksum, so `parse` validates every field, and throws
// FormatError.
namespace bloomsrv::redisbloom {

/// The first chunk's iterator. That of each other chunk is 1 plus the offset of its end.
inline constexpr std::int64_t header_iterator = 1;
/// The size of each chunk of a layer, except the layer's last.
inline constexpr std::uint64_t chunk_bytes = 16 << 20;

/// The seed of a Bloom filter's first Murmur hash. A cuckoo filter's is 0.
inline constexpr std::uint64_t bloom_seed = 0xc6a4a7935bd1e995;

struct LayerHeader {
  [[nodiscard]] bool has_same_layout(const LayerHeader& other) const {
    return size_bytes == other.size_bytes && hash_count == other.hash_count &&
           log2_bits == other.log2_bits;
  }

  std::uint64_t size_bytes = 0;
  std::uint64_t item_count = 0;
  double rate = 0;
  double bits_per_item = 0;
  std::uint32_t hash_count = 0;
  std::uint64_t capacity = 0;
  /// If not 0, only the first 2^log2_bits bits are used.
  std::uint8_t log2_bits = 0;
};

struct BloomHeader {
  static BloomHeader parse(std::string_view chunk);
  /// Returns the header that BF.RESERVE would create. REQUIRES: `settings` are valid.
  static BloomHeader from_settings(const Settings& settings);
  /// The exact encoding, which filter files store.
  [[nodiscard]] std::string encode() const;
  /// The encoding to send to RedisBloom, with its counts clamped to what the RDB loader accepts.
  /// BF.LOADCHUNK does not check them, so Redis would otherwise fail at its next start.
  [[nodiscard]] std::string encode_for_redisbloom() const;

  [[nodiscard]] bool can_grow() const;
  /// Returns an empty layer of the size that RedisBloom would give it, or std::nullopt if
  /// `capacity` or `rate` is out of range.
  [[nodiscard]] std::optional<LayerHeader> plan_layer(double capacity, double rate) const;
  /// Returns whether adds alone can have turned `earlier` into this header.
  [[nodiscard]] bool is_extension_of(const BloomHeader& earlier) const;
  [[nodiscard]] Settings to_settings() const;

  std::uint32_t options = 0;
  std::uint32_t expansion = 0;
  std::vector<LayerHeader> layers{};
};

/// A layer of one-byte fingerprints.
struct CuckooShape {
  [[nodiscard]] std::uint64_t get_size_bytes() const { return bucket_count * bucket_size; }
  /// Throws FormatError.
  void validate() const;
  bool operator==(const CuckooShape&) const = default;

  std::uint64_t bucket_count = 0;
  std::uint64_t bucket_size = 0;
};

struct CuckooHeader {
  static CuckooHeader parse(std::string_view chunk);
  /// Encodes the header of an empty filter, which RedisBloom does not dump.
  static std::string encode_empty(const CuckooShape& first);

  /// Returns the settings of the native filter, which accepts the new items.
  [[nodiscard]] Settings to_settings() const;

  std::uint64_t removed_count = 0;
  std::uint16_t expansion = 0;
  std::vector<CuckooShape> layers{};
};

/// At this rate, a table for this many items or more has fingerprints of at least 40 bits.
inline constexpr double new_table_rate = 1e-11;
inline constexpr std::uint64_t min_new_table_items = 256;

}  // namespace bloomsrv::redisbloom
