#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "bloomsrv/settings.hpp"

// Appends the sections of a filter file to `out`. `checksum` starts at 0, and is chained through
// the entire file.
namespace bloomsrv::file_layout {

/// The fields that follow the signature.
std::string encode_header_fields(const Settings& settings, std::size_t part_count);
void write_header(std::string_view fields, std::uint64_t& checksum, std::string& out);
void write_descriptor(std::string_view fields, std::uint64_t& checksum, std::string& out);

/// Returns the block's offset in `out`. Append its bytes next, or none if all are zero.
std::size_t begin_block(std::string& out);
/// Writes the page mask and the checksum of the block at offset `start`. Unless `is_dense`, it
/// removes the block's pages of zeros.
void end_block(std::size_t start, bool is_dense, std::uint64_t& checksum, std::string& out);

}  // namespace bloomsrv::file_layout
