#include "core/frozen/solver.hpp"

#include <algorithm>
#include <format>
#include <stdexcept>
#include <utility>

namespace bloomsrv::frozen {
namespace {

// The position of the count in `SlotState::count_and_fingerprints`. No fingerprint has more bits.
constexpr std::uint32_t count_shift = 50;
constexpr std::uint64_t one_item = std::uint64_t{1} << count_shift;
// Extra elements after the last bucket of `table_`, so that linear probing never wraps.
constexpr std::size_t overflow_slot_count = 256;
constexpr std::uint64_t max_attempts = 200;

}  // namespace

void Solver::begin_shard(std::uint64_t expected_count) {
  table_.clear();
  has_zero_ = false;
  resize(expected_count + expected_count * 3 / 4 + 16);
}

void Solver::resize(std::size_t bucket_count) {
  const std::vector<Hash> old = table_;
  bucket_count_ = bucket_count;
  table_.assign(bucket_count + overflow_slot_count, {});
  distinct_count_ = has_zero_ ? 1 : 0;
  for (const Hash& hash : old) {
    if (hash != Hash{}) insert(hash);
  }
}

void Solver::insert(const Hash& hash) {
  if (hash == Hash{}) {
    distinct_count_ += std::exchange(has_zero_, true) ? 0 : 1;
    return;
  }
  std::size_t index = get_bucket_index(hash);
  for (; table_[index] != Hash{}; ++index) {
    if (table_[index] == hash) return;
  }
  table_[index] = hash;
  // The last element stays empty, and so terminates every probe sequence.
  if (index + 1 == table_.size()) table_.resize(table_.size() + overflow_slot_count);
  if (++distinct_count_ > bucket_count_ - bucket_count_ / 8) resize(2 * bucket_count_);
}

void Solver::add(std::span<const Hash> hashes) {
  constexpr std::size_t prefetch_distance = 24;
  for (std::size_t i = 0; i < hashes.size(); ++i) {
    if (i + prefetch_distance < hashes.size())
      __builtin_prefetch(&table_[get_bucket_index(hashes[i + prefetch_distance])], 1);
    insert(hashes[i]);
  }
}

bool Solver::accumulate_slots(const Shard& shard) {
  slot_states_.assign(shard.get_slot_count(), {});
  std::uint64_t all_counts = 0;
  for (const Hash& hash : table_) {
    const PackedSlots packed_slots = shard.pack_slots(hash, hash.low << shard_bits_);
    const std::uint64_t fingerprint = get_fingerprint(hash, slot_bits_);
    for (const std::uint32_t slot : shard.unpack_slots(packed_slots)) {
      SlotState& state = slot_states_[slot];
      state.packed_slots ^= packed_slots;
      all_counts |= state.count_and_fingerprints =
          (state.count_and_fingerprints ^ fingerprint) + one_item;
    }
  }
  return all_counts >> 63 == 0;
}

bool Solver::peel_items(const Shard& shard) {
  // The extra element allows an unconditional write past the tail, which saves the loops a branch.
  std::vector<std::uint32_t>& queue = peeled_;
  queue.resize(slot_states_.size() + 1);
  std::size_t head = 0;
  std::size_t tail = 0;
  std::size_t peeled_count = 0;
  const auto has_one_item = [](const SlotState& state) {
    return state.count_and_fingerprints >> count_shift == 1;
  };
  // Scan a few segments at a time. A slot beyond `scanned` is enqueued when the scan reaches it.
  const std::size_t step = std::size_t{arity} << shard.segment_bits;
  for (std::size_t scanned = 0; scanned < slot_states_.size();) {
    for (const std::size_t last = std::min(slot_states_.size(), scanned + step); scanned < last;
         ++scanned) {
      queue[tail] = static_cast<std::uint32_t>(scanned);
      tail += std::size_t{has_one_item(slot_states_[scanned])};
    }
    for (; head < tail; ++head) {
      const std::uint32_t own_slot = queue[head];
      const SlotState item = slot_states_[own_slot];
      if (!has_one_item(item)) continue;
      for (const std::uint32_t slot : shard.unpack_slots(item.packed_slots)) {
        SlotState& state = slot_states_[slot];
        state.packed_slots ^= item.packed_slots;
        state.count_and_fingerprints =
            (state.count_and_fingerprints ^ item.count_and_fingerprints % one_item) - one_item;
        queue[tail] = slot;
        tail += std::size_t{has_one_item(state)} & std::size_t{slot < scanned};
      }
      // No other item uses this slot, so its state can keep the item's slots and fingerprint for
      // `solve`.
      slot_states_[own_slot] = {item.packed_slots, item.count_and_fingerprints % one_item};
      queue[peeled_count++] = own_slot;
    }
  }
  queue.resize(peeled_count);
  return peeled_count == distinct_count_;
}

Shard Solver::solve(std::string& bytes) {
  std::size_t size = 0;
  for (const Hash& hash : table_) {
    const bool is_used = (hash.low | hash.high) != 0;
    table_[size] = hash;
    size += std::size_t{is_used};
  }
  table_.resize(size);
  if (has_zero_) table_.emplace_back();

  Shard shard = plan_shard(distinct_count_);
  for (std::uint64_t attempt = 1;
       shard.start_count > max_start_count || !accumulate_slots(shard) || !peel_items(shard);
       ++attempt) {
    if (attempt == max_attempts)
      throw std::runtime_error(
          std::format("cannot solve a shard in {} attempts: the items' hashes are not uniformly "
                      "distributed; use another seed",
                      max_attempts));
    // A new seed keeps each item in its segments, so only a new size fixes an overloaded segment.
    shard.seed = attempt * 0xd1b54a32d192ed03;
    shard.start_count += 1U << shard.segment_bits;
  }

  // In reverse peeling order, each item's own slot is still 0 and its other three slots are final.
  bytes.assign(shard.get_size_bytes(slot_bits_) + padding_bytes, '\0');
  const std::uint64_t mask = (std::uint64_t{1} << slot_bits_) - 1;
  std::for_each(peeled_.rbegin(), peeled_.rend(), [&](std::uint64_t own_slot) {
    std::uint64_t value = slot_states_[own_slot].count_and_fingerprints;
    for (const std::uint64_t slot : shard.unpack_slots(slot_states_[own_slot].packed_slots))
      value ^= load_bits(bytes.data(), slot * slot_bits_);
    const std::uint64_t bit = own_slot * slot_bits_;
    const std::uint64_t word = load_bits(bytes.data(), bit / 8 * 8) | (value & mask) << bit % 8;
    std::memcpy(&bytes[bit / 8], &word, sizeof word);
  });
  bytes.resize(bytes.size() - padding_bytes);
  return shard;
}

}  // namespace bloomsrv::frozen
