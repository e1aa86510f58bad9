#pragma once

#include <string_view>

#include "items/item_encoding.hpp"

// The JSON body of a batch: {"items":[…]} or a bare array. Everything here throws Error.
namespace bloomsrv::items {

/// Appends all items of `body` to `items`. REQUIRES: `padding_bytes` readable bytes follow `body`.
void read_json_items(std::string_view body, ItemEncoding encoding, ItemList& items);

/// Reads such a body in chunks, since a parser takes several times the memory of its input.
class JsonItemReader {
 public:
  JsonItemReader(std::string_view body, ItemEncoding encoding);

  /// Appends the items of about `size` more bytes, and returns false with the last.
  bool read(std::size_t size, ItemList& items);

  [[nodiscard]] std::size_t get_remaining_bytes() const { return remaining_.size(); }

 private:
  ItemEncoding encoding_;
  // The body up to and including the array's opening bracket, and the unread text after it.
  std::string_view opening_;
  std::string_view remaining_;
  std::size_t item_count_ = 0;
};

}  // namespace bloomsrv::items
