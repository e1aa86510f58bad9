#pragma once

#include <filesystem>
#include <string>

namespace bloomsrv::cli {

/// An exclusive lock for commands that write a filter file. It locks PATH.lock, which exists only
/// while the lock is held, because the filter file itself is replaced and may be missing.
class FileLock {
 public:
  /// Throws std::runtime_error if another command holds the lock, or if it cannot be taken.
  explicit FileLock(const std::filesystem::path& guarded_path);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

 private:
  const std::string path_;
  int descriptor_ = -1;
};

}  // namespace bloomsrv::cli
