#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/frozen/shard.hpp"

namespace bloomsrv::frozen {

/// Computes the slot values of one shard at a time, and reuses its buffers between shards. The
/// result does not depend on the order of the hashes.
class Solver {
 public:
  Solver(std::uint32_t shard_bits, std::uint32_t slot_bits)
      : shard_bits_(shard_bits), slot_bits_(slot_bits) {}

  /// Starts a shard with about `expected_count` distinct hashes.
  void begin_shard(std::uint64_t expected_count);
  /// Adds `hashes` to the shard, ignoring duplicates.
  void add(std::span<const Hash> hashes);
  [[nodiscard]] std::uint64_t get_distinct_count() const { return distinct_count_; }

  /// Stores the bit-packed slot values in `bytes`, and returns the shard's parameters. Throws
  /// std::runtime_error if every attempt fails. Call `begin_shard` before the next `add`.
  Shard solve(std::string& bytes);

 private:
  /// The XOR over all items that map to one slot. With one item left, the fields are that item's.
  struct SlotState {
    PackedSlots packed_slots;
    /// The item count in the high bits, and the XOR of the fingerprints in the low bits.
    std::uint64_t count_and_fingerprints;
  };

  [[nodiscard]] std::size_t get_bucket_index(const Hash& hash) const {
    return multiply_high(hash.low << shard_bits_, bucket_count_);
  }
  /// Rehashes `table_` into `bucket_count` buckets.
  void resize(std::size_t bucket_count);
  void insert(const Hash& hash);
  /// Computes `slot_states_` from `table_`. Returns false if a slot's item count overflowed.
  /// REQUIRES: `table_` is compacted, with no empty elements.
  bool accumulate_slots(const Shard& shard);
  /// Repeatedly removes an item that is the only one in a slot, and appends that slot to `peeled_`.
  /// Returns false if items remain.
  bool peel_items(const Shard& shard);

  const std::uint32_t shard_bits_;
  const std::uint32_t slot_bits_;

  // A hash set with linear probing, and so nearly sorted. An element of all zeros is empty, and
  // `has_zero_` records whether that hash is a member.
  std::vector<Hash> table_;
  std::size_t bucket_count_ = 0;
  bool has_zero_ = false;
  std::uint64_t distinct_count_ = 0;

  std::vector<SlotState> slot_states_;
  // For each peeled item, the slot in which it was the only item, in peeling order.
  std::vector<std::uint32_t> peeled_;
};

}  // namespace bloomsrv::frozen
