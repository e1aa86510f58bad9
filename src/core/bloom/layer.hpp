#pragma once

#include <cassert>
#include <cstdint>
#include <memory>
#include <span>

#include "core/bloom/kernel.hpp"
#include "core/bloom/selection.hpp"
#include "core/filter_impl.hpp"

namespace bloomsrv::bloom {

/// The counters that determine when a layer is full.
struct Occupancy {
  std::uint64_t item_count = 0;
  std::uint64_t set_bit_count = 0;
};

/// The operations of one fixed-size blocked Bloom filter, on memory that another object owns.
struct LayerView {
  /// Returns the subsequence of `items` whose bits are all set in the banks from `first_bank` on.
  /// The result points into `storage`, or into `items` if no bank was tested.
  std::span<const std::uint16_t> find_matches(
      const Hash* hashes, std::span<const std::uint16_t> items,
      std::array<std::uint16_t, max_items_per_lock>& storage, std::uint32_t first_bank = 0) const;
  /// Removes from `selection` the items that the layer contains.
  void remove_matches(const Hash* hashes, Selection& selection) const;

  /// Returns the number of further items that are guaranteed to fit. 0 means that the layer is
  /// full.
  [[nodiscard]] std::uint64_t get_remaining_capacity() const;

  /// Inserts `items`, sets `added[item]` to whether each was new, and returns the new occupancy. If
  /// `watched_array` is not null, it gets an undo record for each changed bit. To keep the
  /// false-positive rate, pass at most `get_remaining_capacity()` items. REQUIRES: `items` is not
  /// empty.
  Occupancy insert(const Hash* hashes, std::span<const std::uint16_t> items, Answer* added,
                   BitArray* watched_array = nullptr) const;

  /// Estimates the current false-positive rate from the number of set bits.
  [[nodiscard]] double estimate_rate() const;

  const Shape& shape;
  Line* lines;
  Occupancy occupancy;
};

/// A layer that owns its memory. A copy shares that memory.
class Layer {
 public:
  /// The size of a descriptor: the shape, a generation and the count of items.
  static constexpr std::size_t descriptor_size = 48;

  explicit Layer(const Shape& shape)
      : shape_(shape),
        first_bank_(shape.slice(0)),
        array_(std::make_shared<BitArray>(shape.size_bytes())) {}
  /// Copies the bits of `view`.
  explicit Layer(const LayerView& view);

  /// Returns a new layer with the bitwise OR of `a` and `b`. `b` may be null. Each layer's bits are
  /// read under its filter's mutex. The caller must check the result against `bit_limit`. REQUIRES:
  /// `a` and `b` have the same shape.
  static Layer make_union(const Layer& a, CompactSharedMutex& a_mutex, const Layer* b,
                          CompactSharedMutex& b_mutex);

  /// Returns whether `other` has the same shape, and all its set bits are set in this layer.
  [[nodiscard]] bool covers(const Layer& other) const;

  [[nodiscard]] LayerView get_view() const { return {shape_, get_lines().data(), occupancy_}; }
  void insert(const Hash* hashes, std::span<const std::uint16_t> items, Answer* added);

  /// Returns the layer's input for `Kernel::screen_layers`. REQUIRES: the layer has one page.
  [[nodiscard]] Screen make_screen(std::uint16_t* passed) const {
    assert(shape_.pages == 1);
    return {get_lines().data(), first_bank_.lines, first_bank_.bits, passed};
  }

  /// Caches the result of `get_rate`. REQUIRES: no insert follows.
  void seal() { final_rate_ = get_rate(); }

  [[nodiscard]] double get_rate() const {
    return final_rate_ != 0 ? final_rate_ : get_view().estimate_rate();
  }
  [[nodiscard]] const Shape& get_shape() const { return shape_; }
  [[nodiscard]] const Occupancy& get_occupancy() const { return occupancy_; }
  [[nodiscard]] std::span<Line> get_lines() const {
    return {reinterpret_cast<Line*>(array_->get_bytes().data()), shape_.lines()};
  }

  /// Returns the layer as a part of a filter file. `undo_record_count` is passed to ArrayPart, and
  /// may be null.
  [[nodiscard]] std::unique_ptr<Part> make_part(std::int64_t generation,
                                                std::atomic<std::size_t>* undo_record_count) const;

  /// These implement Loader's `begin_part`, `inspect_payload` and `end_part`. `end_loading` throws
  /// FormatError if the set bits are inconsistent with `item_count`.
  std::span<char> begin_loading(std::uint64_t item_count);
  void load_chunk(std::span<const char> chunk);
  void end_loading() const;

 private:
  Shape shape_;
  Slice first_bank_;
  std::shared_ptr<BitArray> array_;
  Occupancy occupancy_;
  double final_rate_ = 0;
};

/// The stored fields that precede a layer's bits. The constructor does not validate them.
struct LayerDescriptor {
  explicit LayerDescriptor(ByteReader reader);

  Shape shape;
  /// 0 unless the layer is part of a window.
  std::int64_t generation = 0;
  std::uint64_t item_count = 0;
};

}  // namespace bloomsrv::bloom
