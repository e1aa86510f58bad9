#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

#include "storage/file_system.hpp"
#include "util/pages.hpp"

namespace bloomsrv::storage {

/// Writes to a file with O_DIRECT, which with a sync takes half the CPU time of a write through the
/// page cache. A direct write must cover complete blocks, so the writer repeats the existing bytes
/// of the first block and pads the last block with zeros.
class DirectWriter {
 public:
  /// Writes to the same file through the page cache. Throws on failure.
  using CachedWrite = std::function<void(std::uint64_t offset, std::string_view bytes)>;

  /// Some file systems do not support O_DIRECT. After any failed direct write the writer falls back
  /// permanently to `write_cached`, which reports the error if it persists.
  DirectWriter(const std::filesystem::path& path, CachedWrite write_cached);
  ~DirectWriter();
  DirectWriter(const DirectWriter&) = delete;
  DirectWriter& operator=(const DirectWriter&) = delete;

  void write(std::uint64_t offset, std::string_view bytes);

  /// Discards the cached tail block if it overlaps [`begin`, `end`). Call when that range of the
  /// file is modified other than by `write`.
  void invalidate_tail(std::uint64_t begin, std::uint64_t end);

 private:
  /// REQUIRES: `bytes` and the preceding part of its first block fit in `buffer_`.
  void write_chunk(std::uint64_t offset, std::string_view bytes);
  void disable_direct_io();

  const CachedWrite write_cached_;
  Pages buffer_;
  int fd_;
  // The partial block in which the last write ended, and that write's end offset (0 if none).
  std::array<char, File::block_size> tail_{};
  std::uint64_t tail_end_ = 0;
};

}  // namespace bloomsrv::storage
