#include "items/list_syntax.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cctype>

#include "items/text.hpp"

namespace bloomsrv::items {

std::string_view take_word(std::string_view& text) {
  const std::string_view word(text.begin(), std::ranges::find_if(text, is_json_space));
  text = trim_whitespace(text.substr(word.size()));
  return word;
}

std::string_view strip_comment(std::string_view line, std::string_view markers) {
  line = trim_whitespace(line);
  for (const char marker : markers) {
    std::size_t offset = line.find(marker);
    while (offset != std::string_view::npos && offset != 0 && !is_json_space(line[offset - 1]))
      offset = line.find(marker, offset + 1);
    line = line.substr(0, offset);
  }
  return trim_whitespace(line);
}

bool is_ip_address(std::string_view word) {
  const std::string address(
      word.substr(0, std::min<std::size_t>(word.find('%'), INET6_ADDRSTRLEN)));
  in6_addr parsed{};
  return inet_pton(address.contains(':') ? AF_INET6 : AF_INET, address.c_str(), &parsed) == 1;
}

bool is_cidr_range(std::string_view word) {
  // The prefix length has at most three digits.
  const std::string_view suffix = word.substr(word.size() - std::min<std::size_t>(word.size(), 4));
  return std::ranges::count(suffix, '/') == 1 && is_ip_address(word.substr(0, word.rfind('/'))) &&
         !describe_item_error(ItemType::ip, word);
}

bool is_dns_name(std::string_view word) { return !describe_item_error(ItemType::hostname, word); }

bool is_wildcard_name(std::string_view word) { return word.starts_with("*.") && is_dns_name(word); }

bool resembles_digest(std::string_view word) {
  // An MD5 or NTLM digest without the five digits that name its range file.
  constexpr std::size_t min_digit_count = 27;
  return word.size() >= min_digit_count &&
         word.find_first_not_of("0123456789abcdefABCDEF") == std::string_view::npos;
}

bool is_network_identifier(std::string_view word) {
  if (is_ip_address(word) || is_cidr_range(word) || resembles_digest(word)) return true;
  if (word.contains(' ')) return false;
  std::string_view name = word.substr(word.find('@') + 1);
  name.remove_suffix(name.ends_with('.') ? 1 : 0);
  const std::string_view last_label = name.substr(name.rfind('.') + 1);
  return name.contains('.') && !last_label.empty() && is_dns_name(name) &&
         std::isdigit(static_cast<unsigned char>(last_label.front())) == 0;
}

std::optional<Format> detect_rule_format(std::string_view line) {
  if (line.starts_with("[Adblock") || line.starts_with("! Title:") || line.starts_with("@@||") ||
      (line.starts_with("||") && line.contains('^') &&
       is_network_identifier(line.substr(2, line.find('^') - 2))))
    return Format::adblock;
  if (line.starts_with("local=/") || line.starts_with("address=/") || line.starts_with("server=/"))
    return Format::dnsmasq;
  std::string_view rest = strip_comment(line);
  const std::string_view first = take_word(rest);
  if (first.starts_with("local-zone:") || (first == "local-data:" && rest.starts_with('"')))
    return Format::unbound;
  if (((first == "$TTL" || first == "$ORIGIN") && !rest.empty()) ||
      (first == "@" && rest.contains("SOA")) ||
      (rest.ends_with('.') && trim_whitespace(rest.substr(0, rest.size() - 1)).ends_with("CNAME")))
    return Format::rpz;
  return std::nullopt;
}

}  // namespace bloomsrv::items
