#pragma once

#include <optional>
#include <string_view>

#include "items/read_options.hpp"

// Predicates and tokenizers for the lines of lists of names and addresses.
namespace bloomsrv::items {

/// Removes the first word of `text` and the white space after it, and returns the word. REQUIRES:
/// `text` does not start with white space.
std::string_view take_word(std::string_view& text);

/// Returns `line`, trimmed, without a comment. A comment starts with one of `markers`, at the start
/// of the line or after white space.
std::string_view strip_comment(std::string_view line, std::string_view markers = "#;");

/// Returns whether `word` is an IPv4 or IPv6 address, with an optional zone.
bool is_ip_address(std::string_view word);
bool is_cidr_range(std::string_view word);
bool is_dns_name(std::string_view word);
/// Returns whether `word` is `*.NAME`.
bool is_wildcard_name(std::string_view word);
/// Returns whether `word` has enough hex digits for a digest. Their count may be odd.
bool resembles_digest(std::string_view word);
/// Returns whether `word` is an address, a range, a digest, or a name or email address with a
/// top-level domain. Such items never contain a comment marker.
bool is_network_identifier(std::string_view word);

/// Returns the format among adblock, dnsmasq, unbound and rpz that `line` is distinctive of.
std::optional<Format> detect_rule_format(std::string_view line);

}  // namespace bloomsrv::items
