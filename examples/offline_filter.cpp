// Builds and queries the files that the server imports and exports, with no server.
//
//   offline_filter build FILE COUNT < items    a filter for COUNT items at a rate of 0.001
//   offline_filter query FILE < items          prints the items that the filter may hold

#include <bloomsrv/filter_file.hpp>
#include <charconv>
#include <cstdint>
#include <iostream>
#include <stdexcept>
#include <string>

namespace {

/// Reads the next non-empty line into `item`, without its LF or CRLF. Returns false at the end.
bool read_item(std::string& item) {
  while (std::getline(std::cin, item)) {
    if (item.ends_with('\r')) item.pop_back();
    if (!item.empty()) return true;
  }
  return false;
}

std::uint64_t parse_count(const std::string& text) {
  std::uint64_t count = 0;
  const char* const end = text.data() + text.size();
  const auto [parsed_end, error] = std::from_chars(text.data(), end, count);
  if (error != std::errc() || parsed_end != end)
    throw std::invalid_argument("COUNT must be a whole number in digits, and not '" + text + "'");
  return count;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "build" && argc == 4) {
    bloomsrv::Filter filter({.item_count = parse_count(argv[3]), .false_positive_rate = 0.001});
    for (std::string item; read_item(item);) filter.add(item);
    bloomsrv::save_filter(filter, argv[2]);
  } else if (mode == "query" && argc == 3) {
    const auto filter = bloomsrv::load_filter(argv[2]);
    for (std::string item; read_item(item);) {
      if (filter->contains(item)) std::cout << item << '\n';
    }
  } else {
    throw std::invalid_argument("usage: offline_filter build FILE COUNT | query FILE");
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
