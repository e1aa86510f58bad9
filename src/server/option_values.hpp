#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Strict parsers for option values. CLI11's own parse 010 as 8 and -1 as 2^64-1. Each throws
// std::invalid_argument that describes the expected value.
namespace bloomsrv::cli {

std::uint64_t parse_number(std::string_view text, std::uint64_t min, std::uint64_t max);

/// Parses a byte count with an optional unit: kB to TB are powers of 1000, and KiB to TiB powers of
/// 1024.
std::uint64_t parse_size(std::string_view text);

bool parse_switch(std::string_view text);
/// Returns `text`, which must not be empty.
std::string parse_text(std::string_view text);
std::string parse_choice(std::string_view text, std::initializer_list<std::string_view> choices);

/// Splits `text` at commas, and trims each value. No value may be empty.
std::vector<std::string> parse_list(std::string_view text);

/// Host names with no scheme or port, separated by commas.
std::vector<std::string> parse_host_names(std::string_view text);

/// Web origins, separated by commas.
std::vector<std::string> parse_origins(std::string_view text);

}  // namespace bloomsrv::cli
