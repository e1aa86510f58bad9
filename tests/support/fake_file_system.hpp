#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <random>

#include "storage/file_system.hpp"

namespace bloomsrv::testing {

/// Maps file names to their bytes.
using FileContents = std::map<std::string, std::string>;

/// An in-memory disk that tracks which data has been synced. It must outlive the file systems that
/// `mount` returns.
class FakeDisk {
 public:
  explicit FakeDisk(const FileContents& contents = {});

  std::unique_ptr<storage::FileSystem> mount();

  /// Called under the disk's lock before each "create", "write", "sync", "truncate", "rename",
  /// "remove", "allocate" and "sync directory". Returns 0, or the errno that the operation fails
  /// with. A failed write stores half of its bytes.
  using Hook = std::function<int(std::string_view operation, const std::string& name)>;
  void set_hook(Hook hook);

  /// Makes later operations fail with ENOSPC if the used bytes would exceed `bytes`.
  void set_capacity(std::uint64_t bytes);
  std::uint64_t get_used_bytes();

  /// Returns the files as a process kill leaves them: all written data, synced or not.
  FileContents get_contents_after_kill();
  /// Returns the files as a worst-case power loss leaves them: only synced data.
  FileContents get_contents_after_power_loss();
  /// Returns the synced data, plus a random subset of the unsynced sectors and directory changes.
  FileContents get_contents_after_power_loss(std::mt19937& random);

  std::uint64_t get_bytes_written();

 private:
  class MountedFileSystem;
  class OpenFile;

  struct Inode {
    std::string bytes;
    std::string synced;
    /// The size of a preallocated file. It counts against the capacity, but is omitted from the
    /// contents after a crash.
    std::uint64_t allocated_bytes = 0;
    /// The lengths of the unsynced writes, by offset. As on Linux, bytes whose sync failed stay
    /// readable, and no later sync writes them.
    std::map<std::uint64_t, std::uint64_t> unsynced{};
  };
  using InodeMap = std::map<std::string, std::shared_ptr<Inode>>;

  /// Throws if the hook returns an errno. REQUIRES: `mutex_` is held.
  void run_hook(std::string_view operation, const std::string& name);

  /// Throws ENOSPC unless `bytes` more bytes fit. REQUIRES: `mutex_` is held.
  void require_capacity(std::uint64_t bytes, const std::string& name);

  std::recursive_mutex mutex_;
  std::uint64_t capacity_ = UINT64_MAX;
  InodeMap names_;
  InodeMap synced_names_;
  Hook hook_;
  std::uint64_t bytes_written_ = 0;
};

}  // namespace bloomsrv::testing
