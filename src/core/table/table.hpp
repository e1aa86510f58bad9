#pragma once

#include <algorithm>
#include <array>
#include <cassert>
#include <format>
#include <utility>
#include <vector>

#include "core/filter_impl.hpp"
#include "core/table/slots.hpp"

namespace bloomsrv::table {

/// An item's two bucket indexes and its fingerprint in one table. Items with the same left bucket
/// and fingerprint share one slot, in either bucket.
struct Location {
  std::uint64_t left;
  std::uint64_t right;
  std::uint64_t fingerprint;
};

/// A set of stamps, in which bit i stands for stamp i.
using StampSet = std::uint32_t;

inline constexpr std::uint64_t no_slot = UINT64_MAX;

/// The result of reading an item's two buckets. In each slot mask, bits 0 to 3 are the slots of the
/// left bucket, and bits 4 to 7 those of the right.
struct Probe {
  [[nodiscard]] bool is_match() const { return matches != 0; }
  /// Returns the table-wide index of the first slot in the mask `set`. REQUIRES: `set` is not 0.
  [[nodiscard]] std::uint64_t get_first_slot(unsigned set) const {
    assert(set != 0);
    const unsigned index = std::countr_zero(set);
    const std::uint64_t is_right = index / slots_per_bucket;
    return (location.left + is_right * (location.right - location.left)) * slots_per_bucket +
           index % slots_per_bucket;
  }

  Location location;
  /// The mask of live slots that hold `location.fingerprint`.
  unsigned matches;
  /// The mask of slots that are empty or expired.
  unsigned free_slots;
};

/// The maximum number of buckets that an insert searches for a free slot.
inline constexpr std::size_t max_search_nodes = 1 << 14;

/// A cuckoo hash table of fingerprints (Fan et al., "Cuckoo filter: practically better than Bloom",
/// 2014). A slot whose stamp is not live counts as free. The result of an insert depends only on
/// the live slots, so replays and replicas agree.
template <unsigned stamp_bits>
class Table {
 public:
  static constexpr unsigned stamp_count = 1 << stamp_bits;
  /// The stored size of the geometry and the sweep position.
  static constexpr std::size_t descriptor_size = 28;

  explicit Table(const Geometry& geometry) : geometry_(geometry), slots_(geometry) {}

  /// Returns the buckets and the fingerprint of `hash`. A fingerprint is never 0, the empty slot
  /// value.
  [[nodiscard]] Location locate(const Hash& hash) const {
    return locate(scale_to_bucket(hash.low),
                  std::max<std::uint64_t>(1, hash.high >> (64 - geometry_.fingerprint_bits)));
  }
  [[nodiscard]] Location locate(std::uint64_t left, std::uint64_t fingerprint) const {
    const std::uint64_t sum = left + get_bucket_offset(fingerprint);
    return {left, sum + geometry_.bucket_count * std::uint64_t{sum < geometry_.bucket_count},
            fingerprint};
  }

  void prefetch(const Location& location) const {
    slots_.prefetch_bucket(location.left);
    slots_.prefetch_bucket(location.right);
  }

  /// Returns whether the load factor is above 70%, where inserts often evict, and the table is not
  /// full.
  [[nodiscard]] bool is_highly_loaded() const {
    return has_capacity() && fingerprint_count_ > geometry_.get_slot_count() / 10 * 7;
  }
  /// If an insert at `location` would evict, prefetches the alternate buckets of its eight slots.
  void prefetch_evictions(const Location& location) const {
    if (const Probe probe_result = probe_buckets(location);
        (probe_result.free_slots | probe_result.matches) != 0)
      return;
    for (const std::uint64_t bucket : {location.left, location.right}) {
      for (unsigned i = 0; i < slots_per_bucket; ++i)
        slots_.prefetch_bucket(get_alternate_bucket(bucket * slots_per_bucket + i));
    }
  }

  /// Reads both buckets of `location`. The result is valid until the table changes.
  [[nodiscard]] [[gnu::always_inline]] Probe probe_buckets(const Location& location) const {
    return probe_buckets(location, live_);
  }
  [[nodiscard]] [[gnu::always_inline]] Probe probe_buckets(const Location& location,
                                                           StampSet live) const {
    const unsigned slot_masks =
        slots_.is_narrow() ? match_lanes(location, live) : match_slots(location, live);
    return {location, slot_masks & 0xff, slot_masks >> 8};
  }

  /// Stores the fingerprint of `probe_result` with `stamp`, evicting if both buckets are full.
  /// Returns false, with the table unchanged, if no slot can be freed or the table is at capacity.
  /// REQUIRES: `stamp` is live.
  [[gnu::always_inline]] bool insert(const Probe& probe_result, unsigned stamp = 0) {
    assert(stamp < stamp_count && is_live(stamp, live_));
    if (!has_capacity()) return false;
    if (!is_prefaulted_) [[unlikely]] {
      is_prefaulted_ = true;
      slots_.get_array()->prefault_in_background();
    }
    // Use the bucket with more free slots. The constant's nth hex digit is the popcount of n.
    const auto count_bits = [](unsigned set) { return 0x4332'3221'3221'2110 >> 4 * set & 0xf; };
    const unsigned is_right =
        count_bits(probe_result.free_slots >> 4) > count_bits(probe_result.free_slots & 0xf) ? 1
                                                                                             : 0;
    const std::uint64_t slot =
        probe_result.free_slots != 0
            ? probe_result.get_first_slot(probe_result.free_slots & 0xfU << 4 * is_right)
            : evict_for(probe_result.location);
    if (slot == no_slot) return false;
    write_slot(slot, probe_result.location.fingerprint << stamp_bits | stamp);
    ++fingerprint_count_;
    return true;
  }

  /// Empties the first matching slot. REQUIRES: `probe_result.is_match()`.
  void erase(const Probe& probe_result) {
    write_slot(probe_result.get_first_slot(probe_result.matches), 0);
    --fingerprint_count_;
  }
  /// Sets the stamp of the first matching slot, and returns whether the stamp changed. REQUIRES:
  /// `probe_result.is_match()`.
  bool update_stamp(const Probe& probe_result, unsigned stamp) {
    return write_slot(probe_result.get_first_slot(probe_result.matches),
                      probe_result.location.fingerprint << stamp_bits | stamp) %
               stamp_count !=
           stamp;
  }

  /// Sets which stamps are live, and recomputes the count of live fingerprints.
  void set_live_stamps(StampSet live) {
    live_ = live;
    fingerprint_count_ = 0;
    for (unsigned stamp = 0; stamp < stamp_count; ++stamp)
      fingerprint_count_ += (live >> stamp & 1) * slot_counts_[stamp];
  }

  /// Empties the expired slots among the next `count`. The sweep position wraps at the table's end.
  void sweep(std::uint64_t count) {
    for (count = std::min(count, geometry_.get_slot_count()); count != 0; --count) {
      if (const std::uint64_t value = slots_.get(sweep_position_);
          value != 0 && !is_live(value, live_))
        write_slot(sweep_position_, 0);
      if (++sweep_position_ == geometry_.get_slot_count()) sweep_position_ = 0;
    }
  }

  [[nodiscard]] const Geometry& get_geometry() const { return geometry_; }
  /// Counts only the fingerprints with a live stamp.
  [[nodiscard]] std::uint64_t get_fingerprint_count() const { return fingerprint_count_; }
  [[nodiscard]] bool has_capacity() const { return fingerprint_count_ < geometry_.capacity; }
  /// Counts the nonempty slots with `stamp`, whether or not `stamp` is live.
  [[nodiscard]] std::uint64_t count_slots_with_stamp(unsigned stamp) const {
    return slot_counts_[stamp];
  }

  /// Returns the table as a part of a filter file. The part always has an undo log, since an
  /// eviction could move a fingerprint into a block that is already written.
  [[nodiscard]] std::unique_ptr<Part> make_part(std::atomic<std::size_t>& undo_record_count) const {
    std::string fields;
    ByteWriter{fields}(geometry_.bucket_count, geometry_.capacity, geometry_.fingerprint_bits,
                       sweep_position_);
    return std::make_unique<ArrayPart>(std::move(fields), slots_.get_array(), &undo_record_count);
  }

  // The next four functions implement a Loader, and throw FormatError. They count the fingerprints,
  // since a stored count could not be trusted.

  static Geometry read_geometry(ByteReader& fields) {
    Geometry geometry{.stamp_bits = stamp_bits};
    fields(geometry.bucket_count, geometry.capacity, geometry.fingerprint_bits);
    if (!geometry.is_valid()) {
      throw FormatError(
          std::format("invalid table geometry: {} buckets, capacity {}, {} fingerprint bits",
                      geometry.bucket_count, geometry.capacity, geometry.fingerprint_bits));
    }
    return geometry;
  }
  std::span<char> begin_loading(ByteReader& fields) {
    sweep_position_ = fields.read_value<std::uint64_t>() % geometry_.get_slot_count();
    return slots_.get_array()->get_bytes();
  }
  void load_chunk(std::span<const char> chunk) {
    if (!std::exchange(is_prefaulted_, true)) slots_.get_array()->prefault_for_loading();
    // A slot may begin in one chunk and end in the zeros that were omitted after that chunk.
    if (const std::uint64_t first = slots_.get_slot_index(chunk.data()); counted_slots_ < first) {
      count_loaded_slots(counted_slots_ + 1);
      counted_slots_ = first;
    }
    count_loaded_slots(slots_.get_slot_index(chunk.data() + chunk.size()));
  }
  void end_loading(StampSet live) {
    count_loaded_slots(counted_slots_ + 1);
    set_live_stamps(live);
    if (fingerprint_count_ > geometry_.capacity)
      throw FormatError(std::format("table holds {} fingerprints, more than its capacity {}",
                                    fingerprint_count_, geometry_.capacity));
  }

 private:
  /// A node of the breadth-first search for a free slot. The fingerprint in `from_slot`, a slot of
  /// node `parent`, can move to `bucket`. In the two root nodes, `from_slot` is `no_slot`.
  struct SearchNode {
    std::uint64_t bucket;
    std::uint64_t from_slot;
    std::size_t parent;
    /// The node's index in the hash set of `mark_visited`, once the node is a member.
    std::uint64_t set_index = no_slot;
  };

  /// Adds the bucket of `nodes[current]` to the set of visited buckets. Returns false if an earlier
  /// node has that bucket. A set element counts only if its node refers back to it, so the set
  /// needs no clearing between searches.
  static bool mark_visited(std::span<SearchNode> nodes, std::size_t current) {
    // Each visit appends four nodes, so the load factor is at most 0.5.
    constexpr std::size_t set_size = max_search_nodes / 2;
    thread_local std::array<std::uint16_t, set_size> visited;
    const std::uint64_t bucket = nodes[current].bucket;
    for (std::uint64_t index = multiply_high(mix_bits(bucket), set_size);;
         index = (index + 1) % set_size) {
      const std::size_t member = visited[index];
      if (member >= current || nodes[member].set_index != index) {
        visited[index] = static_cast<std::uint16_t>(current);
        nodes[current].set_index = index;
        return true;
      }
      if (nodes[member].bucket == bucket) return false;
    }
  }

  /// Maps `bits` uniformly to [0, `bucket_count`).
  [[nodiscard]] std::uint64_t scale_to_bucket(std::uint64_t bits) const {
    return multiply_high(bits, geometry_.bucket_count);
  }

  /// Hashes `bits`. The constant is 2^64 divided by the golden ratio. A single multiplication would
  /// space the offsets evenly, and evictions would then cycle among a few buckets.
  static std::uint64_t mix_bits(std::uint64_t bits) {
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    const std::uint64_t mixed = bits * golden_ratio;
    return (mixed ^ mixed >> 32) * golden_ratio;
  }

  /// Returns the distance from the left to the right bucket, modulo `bucket_count`.
  [[nodiscard]] std::uint64_t get_bucket_offset(std::uint64_t fingerprint) const {
    return scale_to_bucket(mix_bits(fingerprint));
  }

  /// Returns the other bucket in which the fingerprint in `slot` may be stored.
  [[nodiscard]] std::uint64_t get_alternate_bucket(std::uint64_t slot) const {
    const std::uint64_t bucket = slot / slots_per_bucket;
    const std::uint64_t offset = get_bucket_offset(slots_.get(slot) >> stamp_bits);
    const std::uint64_t half_size = geometry_.bucket_count;
    if (bucket < half_size)
      return bucket + offset + half_size * std::uint64_t{bucket + offset < half_size};
    return bucket - offset - half_size * std::uint64_t{bucket - offset >= half_size};
  }

  static bool is_live(std::uint64_t value, StampSet live) {
    return stamp_bits == 0 || (live >> value % stamp_count & 1) != 0;
  }

  // `match_slots` (scalar) and `match_lanes` (vector, for narrow slots) return `Probe::matches` in
  // bits 0 to 7, and `Probe::free_slots` in bits 8 to 15.

  [[nodiscard]] unsigned match_slots(const Location& location, StampSet live) const {
    unsigned slot_masks = 0;
    for (unsigned i = 0; i < 2 * slots_per_bucket; ++i) {
      const std::uint64_t bucket = i < slots_per_bucket ? location.left : location.right;
      const std::uint64_t value = slots_.get(bucket * slots_per_bucket + i % slots_per_bucket);
      const unsigned is_occupied = unsigned{value != 0} & unsigned{is_live(value, live)};
      slot_masks |= ((is_occupied & unsigned{value >> stamp_bits == location.fingerprint}) |
                     (is_occupied ^ 1) << 8)
                    << i;
    }
    return slot_masks;
  }

  [[nodiscard]] [[gnu::always_inline]] unsigned match_lanes(const Location& location,
                                                            StampSet live) const {
    using Mask = std::int32_t __attribute__((vector_size(16)));
    using Floats = float __attribute__((vector_size(16)));
    const auto match_bucket = [&](Lanes values) {
      Mask is_free = values == 0;
      if constexpr (stamp_bits != 0) {
        // SSE2 has no per-lane shift, so compute 1 << stamp from a float with that exponent.
        const Mask stamps = __builtin_convertvector(
            std::bit_cast<Floats>((values % stamp_count + 127) << 23), Mask);
        is_free |= (stamps & static_cast<std::int32_t>(live)) == 0;
      }
      const Mask is_match =
          (values >> stamp_bits == static_cast<std::uint32_t>(location.fingerprint)) & ~is_free;
      constexpr Mask bits{1, 2, 4, 8};
      return (is_match & bits) | (is_free & bits << 8);
    };
    Mask slot_masks = match_bucket(slots_.load_bucket(location.left)) |
                      match_bucket(slots_.load_bucket(location.right)) << 4;
    slot_masks |= __builtin_shufflevector(slot_masks, slot_masks, 2, 3, 0, 1);
    slot_masks |= __builtin_shufflevector(slot_masks, slot_masks, 1, 0, 3, 2);
    return slot_masks[0];
  }

  /// Finds and performs the shortest chain of moves that frees a slot in a bucket of `location`.
  /// Returns that slot, or `no_slot` with nothing moved. Each iteration prefetches the alternates
  /// of two full buckets, so that their cache misses overlap. No bucket is expanded twice, so the
  /// search ends early if the fingerprints form a short cycle.
  [[gnu::noinline]] std::uint64_t evict_for(const Location& location) {
    thread_local std::vector<SearchNode> storage;
    std::vector<SearchNode>& nodes = storage;
    nodes.assign({{location.left, no_slot, 0}, {location.right, no_slot, 0}});
    for (std::size_t next = 0; next < nodes.size() && nodes.size() < max_search_nodes;) {
      const std::size_t first_new = nodes.size();
      for (const std::size_t end = first_new + 2 * slots_per_bucket;
           next < first_new && nodes.size() < end; ++next) {
        if (!mark_visited(nodes, next)) continue;
        const std::uint64_t bucket = nodes[next].bucket;
        for (std::uint64_t slot = bucket * slots_per_bucket; slot < (bucket + 1) * slots_per_bucket;
             ++slot) {
          const std::uint64_t other = get_alternate_bucket(slot);
          slots_.prefetch_bucket(other);
          nodes.push_back({other, slot, next});
        }
      }
      for (std::size_t pair = first_new; pair < nodes.size(); pair += 2) {
        const Probe probe_result = probe_buckets({nodes[pair].bucket, nodes[pair + 1].bucket, 0});
        if (probe_result.free_slots == 0) continue;
        std::uint64_t free_slot = probe_result.get_first_slot(probe_result.free_slots);
        std::size_t node = pair + std::countr_zero(probe_result.free_slots) / slots_per_bucket;
        for (; nodes[node].from_slot != no_slot; node = nodes[node].parent) {
          write_slot(free_slot, slots_.get(nodes[node].from_slot));
          free_slot = nodes[node].from_slot;
        }
        return free_slot;
      }
    }
    return no_slot;
  }

  /// Stores `value` in `slot`, updates `slot_counts_`, and returns the previous value.
  [[gnu::always_inline]] std::uint64_t write_slot(std::uint64_t slot, std::uint64_t value) {
    const std::uint64_t old = slots_.exchange(slot, value);
    slot_counts_[old % stamp_count] -= old != 0 ? 1 : 0;
    slot_counts_[value % stamp_count] += value != 0 ? 1 : 0;
    return old;
  }

  /// Adds the slots in [`counted_slots_`, `end`) to `slot_counts_`.
  void count_loaded_slots(std::uint64_t end) {
    for (end = std::min(end, geometry_.get_slot_count()); counted_slots_ < end; ++counted_slots_) {
      const std::uint64_t value = slots_.get(counted_slots_);
      slot_counts_[value % stamp_count] += value != 0 ? 1 : 0;
    }
  }

  Geometry geometry_;
  Slots slots_;
  StampSet live_ = 1;
  bool is_prefaulted_ = false;
  std::uint64_t fingerprint_count_ = 0;
  std::uint64_t sweep_position_ = 0;
  // While loading, the index of the first slot that is not counted yet.
  std::uint64_t counted_slots_ = 0;
  std::array<std::uint64_t, stamp_count> slot_counts_{};
};

}  // namespace bloomsrv::table
