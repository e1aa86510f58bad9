#pragma once

#include <string_view>

#include "cli/io/byte_source.hpp"

namespace bloomsrv::cli {

/// Decompresses `source`, whose `format` is "zstd", "xz" or "bzip2". The result returns 0 only
/// after every checksum has matched, and only zero padding may follow the last compressed stream.
/// Otherwise it throws DamagedArchive.
ByteSource make_decompressor(std::string_view format, ByteSource source);

}  // namespace bloomsrv::cli
