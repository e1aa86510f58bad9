#pragma once

#include <cstdint>

#include "bloomsrv/settings.hpp"

namespace bloomsrv {

inline constexpr std::uint32_t line_bytes = 64;
inline constexpr std::uint32_t line_bits = 8 * line_bytes;

/// A bank: the cache lines of a page from which an item selects one, and the number of bits that it
/// sets in that line.
struct Slice {
  std::uint32_t first_line;
  std::uint32_t lines;
  std::uint32_t bits;

  bool operator==(const Slice&) const = default;
};

/// The geometry of one layer. An item selects a page, then one line in each Slice of that page.
struct Shape {
  std::uint64_t pages = 0;
  std::uint32_t lines_per_page = 0;
  std::uint32_t hash_count = 0;
  /// The layer closes at this many items or at `bit_limit` set bits, whichever comes first.
  std::uint64_t capacity = 0;
  std::uint64_t bit_limit = 0;

  /// For a layer that has no pages and lines. Its size is rounded up to whole lines.
  static Shape of_size(std::uint64_t bytes, std::uint32_t hashes, std::uint64_t items) {
    return {(bytes + line_bytes - 1) / line_bytes, 1, hashes, items, 0};
  }

  [[nodiscard]] std::uint64_t lines() const { return pages * lines_per_page; }
  [[nodiscard]] std::uint64_t size_bytes() const { return lines() * line_bytes; }
  [[nodiscard]] std::uint32_t slice_count() const;
  [[nodiscard]] Slice slice(std::uint32_t index) const;

  bool operator==(const Shape&) const = default;
};

/// Returns the first layer of a filter with `settings`. A window or a cuckoo filter has a table
/// instead, whose shape gives only its size and capacity. Throws as `Settings::validate` does.
Shape plan(const Settings& settings);

/// The smallest layer that takes `capacity` items as layer number `index`, counted from 0, and
/// stays within that layer's share of the target rate. The same on every machine.
Shape plan_layer(const Settings& settings, std::uint32_t index, std::uint64_t capacity);

/// Returns whether `shape` is valid, and stays within the rate share of layer number `index`.
bool keeps_rate(const Settings& settings, std::uint32_t index, const Shape& shape);

}  // namespace bloomsrv
