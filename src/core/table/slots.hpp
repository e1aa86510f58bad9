#pragma once

#include <bit>
#include <cassert>
#include <cstring>
#include <memory>

#include "core/format/part.hpp"
#include "core/table/geometry.hpp"

namespace bloomsrv::table {

/// The slots of one bucket, which the compiler keeps in one vector register.
using Lanes = std::uint32_t __attribute__((vector_size(16)));

/// A bit-packed array of unsigned integers of one width, least significant bit first, initially 0.
class Slots {
 public:
  explicit Slots(const Geometry& geometry)
      : array_(std::make_shared<BitArray>(geometry.get_size_bytes())),
        bytes_(array_->get_bytes().data()),
        width_(geometry.get_slot_bits()),
        mask_(UINT64_MAX >> (64 - width_)),
        last_byte_offset_(((is_narrow() ? 2 : 3) * width_ + width_ % 2 * 4) / 8 + 7) {}

  [[nodiscard]] std::uint64_t get(std::uint64_t slot) const {
    const std::uint64_t bit = slot * width_;
    return load_word(bit) >> bit % 8 & mask_;
  }

  /// Stores `value` in `slot`, and returns the previous value.
  std::uint64_t exchange(std::uint64_t slot, std::uint64_t value) {
    assert(value <= mask_);
    const std::uint64_t bit = slot * width_;
    std::uint64_t word = load_word(bit);
    const std::uint64_t old = word >> bit % 8 & mask_;
    if (array_->has_undo_logs()) record_old_bits(bit, old, value);
    word ^= (old ^ value) << bit % 8;
    std::memcpy(bytes_ + bit / 8, &word, sizeof word);
    return old;
  }

  /// Returns whether one 64-bit load always covers two adjacent slots.
  [[nodiscard]] bool is_narrow() const { return width_ <= 30 || width_ == 32; }

  /// Returns the four slot values of bucket `index`. REQUIRES: `is_narrow()`.
  [[nodiscard]] Lanes load_bucket(std::uint64_t index) const {
    assert(is_narrow());
    if (width_ == 32) {
      Lanes lanes;
      std::memcpy(&lanes, bytes_ + index * sizeof lanes, sizeof lanes);
      return lanes;
    }
    using Pairs = std::uint64_t __attribute__((vector_size(16)));
    const std::uint64_t first = index * slots_per_bucket * width_;
    const std::uint64_t third = first + 2 * width_;
    const Pairs pairs{load_word(first) >> first % 8, load_word(third) >> third % 8};
    return std::bit_cast<Lanes>((pairs & mask_) | (pairs >> width_ & mask_) << 32);
  }

  /// Prefetches the one or two cache lines that a read of bucket `index` touches.
  void prefetch_bucket(std::uint64_t index) const {
    const char* const start = bytes_ + index * slots_per_bucket * width_ / 8;
    __builtin_prefetch(start, 0, 2);
    if (width_ != 32) __builtin_prefetch(start + last_byte_offset_, 0, 2);
    // Without this, GCC treats the function as free of side effects, and removes the calls to it.
    asm volatile("");
  }

  /// Returns the index of the slot that contains the first bit of `byte`.
  [[nodiscard]] std::uint64_t get_slot_index(const char* byte) const {
    return 8 * static_cast<std::uint64_t>(byte - bytes_) / width_;
  }

  [[nodiscard]] const std::shared_ptr<BitArray>& get_array() const { return array_; }

 private:
  /// Writes an undo record for each bit in which `old` and `value` differ. The slot starts at
  /// `bit`.
  [[gnu::cold]] void record_old_bits(std::uint64_t bit, std::uint64_t old, std::uint64_t value) {
    for (std::uint64_t changed = old ^ value; changed != 0; changed &= changed - 1) {
      const int bit_index = std::countr_zero(changed);
      array_->record_undo(bit + bit_index, (old >> bit_index & 1) != 0);
    }
  }

  /// Loads eight bytes, starting with the byte that contains `bit`.
  [[nodiscard]] std::uint64_t load_word(std::uint64_t bit) const {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes_ + bit / 8, sizeof word);
    return word;
  }

  std::shared_ptr<BitArray> array_;
  char* bytes_;
  std::uint64_t width_;
  std::uint64_t mask_;
  // The offset from a bucket's first byte to the last byte that a read of the bucket may touch.
  std::uint64_t last_byte_offset_;
};

}  // namespace bloomsrv::table
