#pragma once

#include <algorithm>
#include <array>
#include <cassert>
#include <cstdint>
#include <numeric>
#include <span>

#include "core/filter_impl.hpp"

namespace bloomsrv::bloom {

/// The items of one call that remain to be processed, as ascending indexes into its hashes.
class Selection {
 public:
  /// Selects the indexes 0 to `size` - 1.
  explicit Selection(std::size_t size) : end_(size) {
    assert(size <= max_items_per_lock);
    std::iota(items_.begin(), items_.begin() + size, std::uint16_t{0});
  }

  [[nodiscard]] std::span<const std::uint16_t> get_items() const {
    return {items_.data() + begin_, end_ - begin_};
  }
  [[nodiscard]] bool empty() const { return begin_ == end_; }

  void remove_first(std::size_t count) {
    assert(count <= end_ - begin_);
    begin_ += count;
  }

  /// REQUIRES: `removed` is a subsequence of `get_items()`.
  void remove(std::span<const std::uint16_t> removed) {
    if (removed.empty()) return;
    if (removed.size() == end_ - begin_) {
      end_ = begin_;
      return;
    }
    std::array<std::uint8_t, max_items_per_lock> is_removed;
    std::fill_n(is_removed.begin(), get_items().back() + 1, 0);
    for (const std::uint16_t item : removed) is_removed[item] = 1;
    remove_marked(is_removed.data());
  }

  /// Removes each item for which `is_removed[item]` is 1. REQUIRES: those values are 0 or 1.
  void remove_marked(const std::uint8_t* is_removed) {
    std::size_t kept = begin_;
    for (const std::uint16_t item : get_items()) {
      items_[kept] = item;
      kept += 1 - is_removed[item];
    }
    end_ = kept;
  }

 private:
  std::array<std::uint16_t, max_items_per_lock> items_;
  std::size_t begin_ = 0;
  std::size_t end_;
};

}  // namespace bloomsrv::bloom
