#pragma once

#include <cstdint>
#include <memory>

#include "storage/file_system.hpp"

namespace bloomsrv::storage {

/// A file that only occupies disk space. On a full disk the store shrinks it, so that a delete can
/// still be journaled and a snapshot can then reclaim space. Not thread-safe.
class DiskReserve {
 public:
  /// Enough space to journal several thousand deletes.
  static constexpr std::uint64_t min_bytes = 1 << 20;

  explicit DiskReserve(FileSystem& files) : files_(files) {}

  /// Resizes the file to `bytes`. A file that is already larger keeps up to `max_bytes`. Returns
  /// false, leaving the size unchanged, if the disk lacks the space. Without preallocation, one
  /// call grows the file by at most 4 MiB.
  bool resize(std::uint64_t bytes, std::uint64_t max_bytes = 0);

  /// Shrinks the file by 64 KiB, but not below `min_size`. Returns false if nothing was freed.
  bool release_chunk(std::uint64_t min_size);

  [[nodiscard]] std::uint64_t size() const { return size_; }

 private:
  void open_file();
  void grow_file(std::uint64_t target_size);

  FileSystem& files_;
  std::unique_ptr<File> file_;
  std::uint64_t size_ = 0;
  bool has_checked_allocation_ = false;
};

}  // namespace bloomsrv::storage
