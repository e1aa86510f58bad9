#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <span>

#include "core/bit_array.hpp"
#include "core/redisbloom/headers.hpp"

namespace bloomsrv::redisbloom {

/// One layer of a RedisBloom cuckoo filter: buckets of one-byte fingerprints, where 0 is a free
/// slot. A copy shares the slots.
struct ByteTable {
  /// An item's fingerprint and primary bucket. `index` is taken modulo the bucket count.
  struct Key {
    static Key from_hash(const Hash& hash) {
      return {hash.low, static_cast<unsigned char>(hash.low % 255 + 1)};
    }
    std::uint64_t index;
    unsigned char fingerprint;
  };

  explicit ByteTable(const CuckooShape& table_shape)
      : shape(table_shape), array(std::make_shared<BitArray>(table_shape.get_size_bytes())) {}

  [[nodiscard]] std::span<unsigned char> get_slots() const {
    return {reinterpret_cast<unsigned char*>(array->get_bytes().data()), shape.get_size_bytes()};
  }

  /// Returns the two candidate buckets of `key`, which may be the same.
  [[nodiscard]] std::array<std::span<unsigned char>, 2> get_buckets(const Key& key) const {
    const auto get_bucket = [&](std::uint64_t index) {
      return get_slots().subspan((index & (shape.bucket_count - 1)) * shape.bucket_size,
                                 shape.bucket_size);
    };
    return {get_bucket(key.index),
            get_bucket(key.index ^ key.fingerprint * std::uint64_t{0x5bd1e995})};
  }

  [[nodiscard]] std::uint64_t count_matches(const Key& key) const {
    std::uint64_t match_count = 0;
    for (const std::span bucket : get_buckets(key)) {
      for (const unsigned char slot : bucket) match_count += std::uint64_t{slot == key.fingerprint};
    }
    return match_count;
  }

  /// `erase` returns false if `key` is absent, and `insert` if both of its buckets are full.
  bool erase(const Key& key) { return replace_slot(key, key.fingerprint, 0); }
  bool insert(const Key& key) { return replace_slot(key, 0, key.fingerprint); }

  CuckooShape shape;
  std::shared_ptr<BitArray> array;
  std::uint64_t fingerprint_count = 0;

 private:
  bool replace_slot(const Key& key, unsigned char old_value, unsigned char new_value) {
    for (const std::span bucket : get_buckets(key)) {
      const auto slot = std::ranges::find(bucket, old_value);
      if (slot == bucket.end()) continue;
      for (unsigned bit = 0; bit < 8 && array->has_undo_logs(); ++bit) {
        if (((old_value ^ new_value) >> bit & 1) != 0)
          array->record_undo(8 * (&*slot - get_slots().data()) + bit, old_value != 0);
      }
      *slot = new_value;
      new_value != 0 ? ++fingerprint_count : --fingerprint_count;
      return true;
    }
    return false;
  }
};

}  // namespace bloomsrv::redisbloom
