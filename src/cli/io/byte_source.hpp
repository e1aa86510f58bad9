#pragma once

#include <format>
#include <functional>
#include <span>
#include <stdexcept>
#include <string_view>

namespace bloomsrv::cli {

/// Fills the start of `buffer` and returns the byte count, which is 0 at and after the end.
using ByteSource = std::function<std::size_t(std::span<char> buffer)>;

/// The size of the buffers between the stages that unpack a file.
inline constexpr std::size_t source_buffer_size = 128 << 10;

struct DamagedArchive : std::runtime_error {
  explicit DamagedArchive(std::string_view cause)
      : std::runtime_error(std::format("the archive is truncated or damaged: {}", cause)) {}
};

}  // namespace bloomsrv::cli
