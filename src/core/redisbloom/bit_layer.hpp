#pragma once

#include <array>
#include <memory>
#include <span>

#include "core/filter_impl.hpp"
#include "core/redisbloom/headers.hpp"

namespace bloomsrv::redisbloom {

/// One layer of a RedisBloom Bloom filter: a textbook filter, in which an item's bit number i is
/// (low + i * high) mod 2^64 mod the layer's bits. A copy shares the bits.
class BitLayer {
 public:
  explicit BitLayer(const LayerHeader& layer_header);

  /// Returns the elements of `items`, which are indexes into `hashes`, that the layer contains, in
  /// order. The result points into `storage`.
  std::span<const std::uint16_t> select_members(
      const Hash* hashes, std::span<const std::uint16_t> items,
      std::array<std::uint16_t, max_items_per_lock>& storage) const;
  /// Inserts `items` in order, and sets `added[item]` to whether that item set a new bit.
  void insert(const Hash* hashes, std::span<const std::uint16_t> items, Answer* added);

  [[nodiscard]] std::uint64_t get_free_capacity() const {
    return header.capacity - std::min(header.capacity, header.item_count);
  }
  /// Returns the false-positive rate with `bit_count` set bits, if an item's bit indexes were
  /// independent.
  [[nodiscard]] double get_ideal_rate(std::uint64_t bit_count) const;
  /// Estimates the rate given that an item's bit indexes form an arithmetic progression.
  [[nodiscard]] double estimate_current_rate() const;
  /// Estimates how many items it takes to set `bit_count` bits.
  [[nodiscard]] double estimate_item_count(std::uint64_t bit_count) const;

  LayerHeader header;
  std::uint64_t set_bit_count = 0;
  std::shared_ptr<BitArray> array;

 private:
  [[nodiscard]] std::uint64_t get_bit_index(const Hash& hash, std::uint64_t index) const;

  // The number of addressable bits, and 2^64 - 1 divided by that number.
  std::uint64_t bit_count_;
  std::uint64_t reciprocal_;
};

std::uint64_t count_set_bits(std::span<const char> bytes);

}  // namespace bloomsrv::redisbloom
