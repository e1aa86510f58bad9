#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace bloomsrv {

/// Parses `text`, or returns std::nullopt unless all of it is one Number. `base` is for integers.
template <typename Number>
std::optional<Number> try_parse_number(std::string_view text, auto... base) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

inline std::string_view strip_bom(std::string_view text) {
  constexpr std::string_view bom = "\xef\xbb\xbf";
  return text.substr(text.starts_with(bom) ? bom.size() : 0);
}

}  // namespace bloomsrv
