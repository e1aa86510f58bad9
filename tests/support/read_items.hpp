#pragma once

#include <string>
#include <vector>

#include "items/file_reader.hpp"

namespace bloomsrv::testing {

/// Parses `file` in chunks: first `first_chunk_size` bytes, then `chunk_size` bytes at a time.
/// Returns the items or, on an error, one element: '!' followed by the message.
inline std::vector<std::string> read_items(std::string_view file, const items::ReadOptions& options,
                                           std::size_t first_chunk_size = SIZE_MAX,
                                           std::size_t chunk_size = SIZE_MAX) try {
  items::FileReader reader(options);
  std::vector<std::string> all_items;
  std::size_t consumed_bytes = 0;
  for (std::size_t end = std::min(first_chunk_size, file.size());;
       end += std::min(chunk_size, file.size() - end)) {
    items::ItemList list;
    const std::string chunk(file.substr(consumed_bytes, end - consumed_bytes));
    consumed_bytes += reader.read(
        chunk, end == file.size() ? items::InputState::end : items::InputState::more, {list});
    all_items.insert(all_items.end(), list.get_all().begin(), list.get_all().end());
    if (consumed_bytes == file.size()) return all_items;
  }
} catch (const items::Error& error) {
  return {std::string("!") + error.what()};
}

}  // namespace bloomsrv::testing
