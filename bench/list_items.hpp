#pragma once

#include <cstdint>
#include <string>

// Synthetic list entries. Each function returns the same item for the same `number`, and different
// numbers rarely give the same item.
namespace bloomsrv::bench {

/// Returns a DNS name of 2 to 5 labels, such as "cdn.eu.kolemira.com".
std::string make_host_name(std::uint64_t number);
/// Returns an ASCII email address with some upper-case letters.
std::string make_email_address(std::uint64_t number);
/// Returns 64 hex digits, as of a SHA-256 digest.
std::string make_hex_digest(std::uint64_t number);
std::string make_ipv4_address(std::uint64_t number);
/// Returns an IPv4 CIDR range. As in aggregated threat lists, most are /32 or /24, and each length
/// from 12 up occurs.
std::string make_ipv4_range(std::uint64_t number);

}  // namespace bloomsrv::bench
