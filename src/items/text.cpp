#include "items/text.hpp"

#include <simdjson.h>

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <format>
#include <locale>
#include <utility>

#include "items/error.hpp"

namespace bloomsrv::items {

bool is_utf8_text(std::string_view bytes) {
  return !bytes.contains('\0') && simdjson::validate_utf8(bytes);
}

std::string_view describe_text_error(std::string_view bytes) {
  return bytes.contains('\0') ? "holds a NUL byte" : "is not UTF-8";
}

void require_utf8_text(std::string_view bytes, std::string_view subject) {
  if (is_utf8_text(bytes)) return;
  throw Error(
      std::format("{} {}; send binary items with encoding=hex or base64, or use load, which takes "
                  "a charset and unpacks gzip",
                  subject, describe_text_error(bytes)));
}

std::string_view trim_whitespace_slow(std::string_view text) {
  const auto is_space = [](char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); };
  for (std::size_t size = SIZE_MAX; std::exchange(size, text.size()) != text.size();) {
    while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
    while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
    if (text.empty() || !may_need_trim(text)) break;
    for (const std::string_view space : {"\u00a0", "\u200b", "\u3000"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::size_t count_byte(char byte, std::string_view text) {
  constexpr std::size_t block_size = 128;
  std::size_t count = 0;
  for (; text.size() >= block_size; text.remove_prefix(block_size)) {
    std::uint8_t block_match_count = 0;
    for (std::size_t i = 0; i < block_size; ++i) block_match_count += text[i] == byte ? 1 : 0;
    count += block_match_count;
  }
  return count + std::ranges::count(text, byte);
}

std::string to_lower_case(std::string_view text) {
  using boost::locale::conv::utf_to_utf;
  static const std::locale unicode("C.UTF-8");
  std::wstring wide = utf_to_utf<wchar_t>(text.data(), text.data() + text.size());
  std::use_facet<std::ctype<wchar_t>>(unicode).tolower(wide.data(), wide.data() + wide.size());
  return utf_to_utf<char>(wide);
}

std::string format_quoted(std::string_view text, std::size_t max_bytes) {
  std::string excerpt = boost::locale::conv::utf_to_utf<char>(
      text.data(), text.data() + std::min(max_bytes, text.size()));
  std::ranges::replace_if(excerpt, [](unsigned char byte) { return byte < ' '; }, ' ');
  return std::format("'{}{}'", excerpt, text.size() > max_bytes ? "…" : "");
}

bool is_json_integer(std::string_view token) {
  if (token.starts_with('-')) token.remove_prefix(1);
  return !token.empty() && token.find_first_not_of("0123456789") == std::string_view::npos &&
         (token.size() == 1 || token.front() != '0');
}

}  // namespace bloomsrv::items
