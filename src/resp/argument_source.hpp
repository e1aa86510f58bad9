#pragma once

#include <span>

#include "operations/batch.hpp"
#include "resp/parser.hpp"

namespace bloomsrv::resp {

/// Supplies the items of a long command to the store, one chunk at a time.
class ArgumentSource final : public engine::ItemSource {
 public:
  /// The items are `first_items`, and then the words of `tail`.
  ArgumentSource(std::span<const std::string_view> first_items, const ArgumentTail& tail)
      : item_count(first_items.size() + tail.argument_count),
        first_items_(first_items.begin(), first_items.end()),
        tail_(tail) {}

  Progress read_items(items::ItemList& items) override {
    items.get_all().insert(items.get_all().end(), first_items_.begin(), first_items_.end());
    first_items_.clear();
    tail_.take_arguments(typical_item_count, items);
    return tail_.argument_count != 0 ? Progress::more : Progress::last;
  }

  const std::size_t item_count;

 private:
  std::vector<std::string_view> first_items_;
  ArgumentTail tail_;
};

}  // namespace bloomsrv::resp
