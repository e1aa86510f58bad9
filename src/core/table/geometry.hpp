#pragma once

#include <cstdint>
#include <optional>

#include "bloomsrv/sizing.hpp"

namespace bloomsrv::table {

inline constexpr unsigned slots_per_bucket = 4;

/// The dimensions of a fingerprint table. The table has a left and a right half of `bucket_count`
/// buckets each. A slot holds a fingerprint and, in a window, a stamp.
struct Geometry {
  std::uint64_t bucket_count = 0;
  /// The maximum number of live fingerprints.
  std::uint64_t capacity = 0;
  std::uint32_t fingerprint_bits = 0;
  std::uint32_t stamp_bits = 0;

  [[nodiscard]] std::uint32_t get_slot_bits() const { return fingerprint_bits + stamp_bits; }
  [[nodiscard]] std::uint64_t get_slot_count() const { return 2 * bucket_count * slots_per_bucket; }
  /// Includes padding for an 8-byte load at the last slot, and is rounded up to a multiple of
  /// `line_bytes`.
  [[nodiscard]] std::uint64_t get_size_bytes() const {
    return (get_slot_count() * get_slot_bits() / 8 + 8 + line_bytes - 1) / line_bytes * line_bytes;
  }
  [[nodiscard]] Shape to_shape() const { return Shape::of_size(get_size_bytes(), 2, capacity); }

  /// Returns the false-positive rate when the table holds `fingerprint_count` fingerprints.
  [[nodiscard]] double estimate_rate(std::uint64_t fingerprint_count) const;
  [[nodiscard]] double get_max_rate() const { return estimate_rate(capacity); }

  /// Returns whether the fields, as read from a file, are within their limits.
  [[nodiscard]] bool is_valid() const;
  /// Returns whether any two items that collide in this table also collide in `coarser`.
  [[nodiscard]] bool refines(const Geometry& coarser) const {
    return bucket_count % coarser.bucket_count == 0 && fingerprint_bits >= coarser.fingerprint_bits;
  }
};

// Both planning functions are deterministic across machines, and return std::nullopt if no
// fingerprint is long enough for `rate`.

/// Returns the smallest table for `capacity` fingerprints.
std::optional<Geometry> plan_table(std::uint64_t capacity, double rate, std::uint32_t stamp_bits);
/// Returns a table that refines `previous`, with `factor` times its buckets, up to
/// `max_bucket_count`.
std::optional<Geometry> plan_larger_table(const Geometry& previous, std::uint64_t factor,
                                          double rate);

/// The maximum number of buckets per half. Such a table holds several times `max_item_count`.
inline constexpr std::uint64_t max_bucket_count = max_item_count;

}  // namespace bloomsrv::table
