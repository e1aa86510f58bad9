#include "items/rule_reader.hpp"

#include <algorithm>
#include <boost/beast/core/string.hpp>
#include <cctype>
#include <format>
#include <ranges>

#include "items/list_syntax.hpp"
#include "items/text.hpp"

namespace bloomsrv::items {
namespace {

bool is_any_of(std::string_view word, std::initializer_list<std::string_view> keywords) {
  return std::ranges::any_of(
      keywords, [&](std::string_view keyword) { return boost::beast::iequals(word, keyword); });
}

/// Any byte of a non-ASCII character counts as a letter.
bool is_letter_or_digit(unsigned char byte) { return byte >= 0x80 || std::isalnum(byte) != 0; }

bool is_keyword(std::string_view word) {
  return !word.empty() && std::ranges::all_of(word, [](unsigned char byte) {
    return std::isalnum(byte) != 0 || byte == '-';
  });
}

/// Returns whether an Adblock pattern is a literal name. With a dot at either end, it is only a
/// part of one.
bool is_literal_name(std::string_view pattern) {
  return !pattern.empty() && !pattern.starts_with('.') && !pattern.ends_with('.') &&
         std::ranges::all_of(pattern, [](unsigned char byte) {
           return is_letter_or_digit(byte) || byte == '.' || byte == '-' || byte == '_';
         });
}

/// Finds ##, its variants such as #@# and #$?#, and the HTML filters' $$.
bool has_cosmetic_separator(std::string_view rule) {
  if (rule.contains("$$") || rule.contains("$@$")) return true;
  const std::size_t start = rule.find('#');
  if (start == std::string_view::npos) return false;
  const std::size_t end = rule.find_first_not_of("@?$%", start + 1);
  return end != std::string_view::npos && rule[end] == '#';
}

std::string_view strip_quotes(std::string_view word) {
  const bool is_quoted = word.size() >= 2 && word.front() == word.back() &&
                         (word.front() == '"' || word.front() == '\'');
  return is_quoted ? word.substr(1, word.size() - 2) : word;
}

/// Returns a zone file's `line` without its comment, and updates `is_in_parentheses`.
std::string_view scan_zone_line(std::string_view line, bool& is_in_parentheses) {
  bool is_quoted = false;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '\\') {
      ++i;
    } else if (line[i] == '"') {
      is_quoted = !is_quoted;
    } else if (!is_quoted && line[i] == ';') {
      return line.substr(0, i);
    } else if (!is_quoted && (line[i] == '(' || line[i] == ')')) {
      is_in_parentheses = line[i] == '(';
    }
  }
  return line;
}

}  // namespace

SkipReason RuleReader::read(std::string_view line, ItemList& items) {
  names_.clear();
  const SkipReason reason = format_ == Format::hosts     ? read_hosts_line(line)
                            : format_ == Format::adblock ? read_adblock_line(trim_whitespace(line))
                            : format_ == Format::dnsmasq ? read_dnsmasq_line(line)
                            : format_ == Format::unbound ? read_unbound_line(line)
                                                         : read_rpz_line(line, items);
  has_seen_rule_ |= !names_.empty() || reason > SkipReason::directive;
  return reason;
}

void RuleReader::finish() const {
  if (is_in_parentheses_) throw Error("The zone has a parenthesis that is never closed");
}

SkipReason RuleReader::append_name(std::string_view name) {
  names_.push_back(name);
  return SkipReason::no_item;
}

SkipReason RuleReader::read_hosts_line(std::string_view line) {
  std::string_view rest = trim_whitespace(line.substr(0, line.find('#')));
  if (rest.empty()) return SkipReason::comment;
  // Many such lists also have names with no address.
  if (const std::string_view first = take_word(rest); !is_ip_address(first)) {
    if (rest.empty()) return append_name(first);
    throw RowError(std::format("starts with {}, which is not an address", format_quoted(first)));
  }
  has_seen_rule_ = true;
  while (!rest.empty()) append_name(take_word(rest));
  return SkipReason::no_item;
}

SkipReason RuleReader::read_adblock_line(std::string_view line) {
  if (line.starts_with('!')) return SkipReason::comment;
  if (line.starts_with('[') && line.ends_with(']') && !line.contains('#'))
    return SkipReason::header;
  const std::string_view rule = strip_comment(line, "#");
  std::string_view rest = rule;
  if (const std::string_view first = take_word(rest); !rest.empty() && is_ip_address(first))
    return read_hosts_line(line);
  if (has_cosmetic_separator(rule.empty() ? line : rule)) return SkipReason::cosmetic;
  if (rule.empty()) return SkipReason::comment;
  return rule.starts_with("@@") ? SkipReason::exception : read_adblock_pattern(rule);
}

SkipReason RuleReader::read_adblock_pattern(std::string_view rule) {
  if (rule.size() > 1 && rule.starts_with('/') && (rule.ends_with('/') || rule.contains("/$")))
    return SkipReason::regular_expression;
  std::string_view pattern = rule.substr(0, rule.find('$'));
  if (pattern.contains('/')) return SkipReason::path;
  const std::string_view modifiers = rule.substr(std::min(rule.size(), pattern.size() + 1));
  if (pattern.starts_with("||")) {
    if (pattern.ends_with("^|")) pattern.remove_suffix(1);
    if (!pattern.ends_with('^')) return SkipReason::pattern;
    pattern = pattern.substr(2, pattern.size() - 3);
    if (!is_literal_name(pattern.substr(pattern.starts_with("*.") ? 2 : 0)))
      return SkipReason::pattern;
  } else if (!is_literal_name(pattern) || !pattern.contains('.') || pattern.contains("..") ||
             !is_letter_or_digit(pattern.front()) || !is_letter_or_digit(pattern.back())) {
    return SkipReason::pattern;
  }
  for (const auto modifier : std::views::split(modifiers, ',')) {
    if (!is_any_of(std::string_view(modifier), {"important", "all"})) return SkipReason::modifier;
  }
  return append_name(pattern);
}

SkipReason RuleReader::read_dnsmasq_line(std::string_view line) {
  line = strip_comment(line, "#");
  if (line.empty()) return SkipReason::comment;
  const std::size_t key_size = std::min(line.size(), line.find('='));
  const std::string_view key = trim_whitespace(line.substr(0, key_size));
  if (!is_keyword(key)) throw RowError("is not a dnsmasq option, such as local=/NAME/");
  const std::string_view value =
      strip_quotes(trim_whitespace(line.substr(std::min(line.size(), key_size + 1))));
  if (!is_any_of(key, {"local", "address", "server"}) || !value.starts_with('/'))
    return SkipReason::directive;
  const std::size_t last_slash = value.rfind('/');
  if (last_slash == 0) throw RowError("lacks the slash after its name");
  if (key != "address" && !is_any_of(value.substr(last_slash + 1), {"", "0.0.0.0", "::"}))
    return SkipReason::pass_through;
  for (const auto part : std::views::split(value.substr(1, last_slash - 1), '/')) {
    std::string_view name(part);
    name.remove_prefix(name.starts_with('.') ? 1 : 0);
    // "#" matches every name, "" those with no dot, and "*NAME" any that ends with NAME.
    if (!name.empty() && name != "#" && (!name.starts_with('*') || name.starts_with("*.")))
      append_name(name);
  }
  return SkipReason::pattern;
}

SkipReason RuleReader::read_unbound_line(std::string_view line) {
  line = strip_comment(line, "#");
  if (line.empty()) return SkipReason::comment;
  if (line.starts_with("server:")) line = trim_whitespace(line.substr(line.find(':') + 1));
  if (line.empty()) return SkipReason::directive;
  const std::string_view key = line.substr(0, line.find(':'));
  if (key == line || !is_keyword(key))
    throw RowError("is not an unbound option, such as local-zone: \"NAME\" TYPE");
  // A record covers no name below its own.
  if (key == "local-data") has_seen_rule_ = true;
  if (key != "local-zone") return SkipReason::directive;
  std::string_view rest = trim_whitespace(line.substr(key.size() + 1));
  const std::string_view name = strip_quotes(take_word(rest));
  const std::string_view type = strip_quotes(rest);
  if (is_any_of(type, {"transparent", "typetransparent", "inform", "always_transparent", "noview",
                       "nodefault", "block_a", "ipset"}))
    return SkipReason::pass_through;
  if (!is_any_of(type, {"always_nxdomain", "always_null", "static", "refuse", "deny", "redirect",
                        "always_refuse", "always_nodata", "always_deny", "inform_deny",
                        "inform_redirect"}))
    throw RowError(std::format("has the unknown zone type {}", format_quoted(type)));
  return name.empty() || name == "." ? SkipReason::pattern : append_name(name);
}

std::string RuleReader::resolve_rpz_name(std::string_view name) const {
  if (name == "@") return origin_;
  if (name.ends_with('.')) return std::string(name.substr(0, name.size() - 1));
  return origin_.empty() ? std::string(name) : std::format("{}.{}", name, origin_);
}

SkipReason RuleReader::read_rpz_line(std::string_view line, ItemList& items) {
  if (trim_whitespace(line).starts_with('#')) return SkipReason::comment;
  const bool is_continuation = is_in_parentheses_;
  std::string_view rest = trim_whitespace(scan_zone_line(line, is_in_parentheses_));
  if (rest.empty()) return SkipReason::comment;
  if (is_continuation) return SkipReason::directive;
  if (rest.starts_with('$')) {
    const std::string_view directive = take_word(rest);
    if (is_any_of(directive, {"$ORIGIN"})) {
      origin_ = resolve_rpz_name(rest);
      if (zone_.empty() && rest.ends_with('.')) zone_ = origin_;
    } else if (!is_any_of(directive, {"$TTL"})) {
      throw Error(std::format("has {}, which is not supported; expand it with named-compilezone",
                              format_quoted(directive)));
    }
    return SkipReason::directive;
  }
  // An indented record has the owner of the previous one.
  if (!is_json_space(line.front())) {
    const std::string_view owner = take_word(rest);
    is_owner_absolute_ = owner.ends_with('.');
    owner_ = resolve_rpz_name(owner);
  }
  return read_rpz_record(rest, items);
}

/// `record` is the text after the owner.
SkipReason RuleReader::read_rpz_record(std::string_view record, ItemList& items) {
  std::string_view type = take_word(record);
  // The TTL and the class are optional, in either order.
  while (!type.empty() &&
         (std::isdigit(static_cast<unsigned char>(type.front())) != 0 || is_any_of(type, {"IN"})))
    type = take_word(record);
  if (!is_keyword(type) || record.empty()) {
    // Otherwise a stray parenthesis would hide the following lines.
    is_in_parentheses_ = false;
    throw RowError("is not a zone record, such as NAME CNAME .");
  }
  if (is_any_of(type, {"SOA"})) {
    zone_ = owner_;
    has_unnamed_zone_ = zone_.empty();
  }
  std::string_view name = owner_;
  if (!is_any_of(type, {"CNAME", "A", "AAAA"}) || boost::beast::iequals(name, zone_))
    return SkipReason::directive;
  if (name.size() > zone_.size() && name[name.size() - zone_.size() - 1] == '.' &&
      boost::beast::iequals(name.substr(name.size() - zone_.size()), zone_))
    name.remove_suffix(zone_.size() + 1);
  // Such a name still ends with the zone's name, or lacks the labels of its $ORIGIN.
  if (has_unnamed_zone_ && (zone_.empty() ? is_owner_absolute_ && name.contains(".rpz.")
                                          : name.size() == owner_.size() || !name.contains('.'))) {
    throw Error(
        "has a name that depends on the zone's name, which the SOA record does not give; put "
        "$ORIGIN with that name on the first line");
  }
  // A CNAME to the name itself is the former spelling of rpz-passthru.
  const std::string_view target = record.substr(0, record.size() - (record.ends_with('.') ? 1 : 0));
  if (is_any_of(target, {"rpz-passthru", "rpz-tcp-only", name})) return SkipReason::pass_through;
  if (is_any_of(name.substr(name.rfind('.') + 1),
                {"*", "rpz-ip", "rpz-nsdname", "rpz-nsip", "rpz-client-ip"}))
    return SkipReason::pattern;
  return append_name(items.store_copy(name));
}

}  // namespace bloomsrv::items
