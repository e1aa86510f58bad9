#pragma once

#include <bit>
#include <span>
#include <vector>

#include "bloomsrv/registry.hpp"

namespace bloomsrv::engine {

inline constexpr std::size_t max_query_filter_count = 1000;
/// The limit on a Query's filters times its items.
inline constexpr std::size_t max_query_pair_count = 10'000'000;

/// The output of a Query: one bit for each pair of an item and a filter.
class QueryMatches {
 public:
  explicit QueryMatches(std::size_t total_item_count) : item_count(total_item_count) {}

  /// Sets `filters`, and allocates their bits.
  void set_filters(std::vector<NamedEntry> selected_filters) {
    filters = std::move(selected_filters);
    words_per_item_ = (filters.size() + 63) / 64;
    words_.assign(item_count * words_per_item_, 0);
  }

  void clear_items(std::size_t first_index, std::size_t count) {
    std::fill_n(words_.data() + first_index * words_per_item_, count * words_per_item_, 0);
  }

  void add_match(std::size_t item_index, std::size_t filter_index) {
    words_[item_index * words_per_item_ + filter_index / 64] |= std::uint64_t{1}
                                                                << filter_index % 64;
  }

  /// Calls `visit` with the index of each filter that holds the item, in ascending order.
  template <typename Visit>
  void for_each_match(std::size_t item_index, Visit visit) const {
    for (std::size_t i = 0; i < words_per_item_; ++i) {
      for (std::uint64_t word = words_[item_index * words_per_item_ + i]; word != 0;
           word &= word - 1) {
        visit(64 * i + std::countr_zero(word));
      }
    }
  }

  const std::size_t item_count;
  /// Sorted by name. The first chunk of items selects them, and later chunks use the same filters
  /// even if those have been renamed or replaced.
  std::vector<NamedEntry> filters;

 private:
  std::size_t words_per_item_ = 0;
  std::vector<std::uint64_t> words_;
};

}  // namespace bloomsrv::engine
