#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The data directory as an interface, so that tests can inject errors, a full disk or power loss.
// Calls throw std::system_error with the file's path.
namespace bloomsrv::storage {

class File {
 public:
  static constexpr std::size_t block_size = 4096;

  virtual ~File() = default;

  /// After a failure, any part of `bytes` may have been written.
  virtual void write(std::uint64_t offset, std::string_view bytes) = 0;
  /// As `write`, but may bypass the page cache and pad the file with zeros to a multiple of
  /// `block_size`. For data that will be synced soon. REQUIRES: only zeros follow the written
  /// range.
  virtual void write_through(std::uint64_t offset, std::string_view bytes) { write(offset, bytes); }
  /// Returns the number of bytes read, which is less than `bytes.size()` only at the end of the
  /// file.
  virtual std::size_t read(std::uint64_t offset, std::span<char> bytes) = 0;
  /// May run concurrently with `write`.
  virtual void sync() = 0;
  virtual void truncate(std::uint64_t size) = 0;
  virtual std::uint64_t size() = 0;
  /// Preallocates disk blocks for the first `size` bytes. Returns false if the file system does not
  /// do that, in which case the file may still have grown to `size`.
  virtual bool try_preallocate(std::uint64_t /*size*/) { return false; }
};

/// A flat directory of files. Thread-safe. A create, rename or remove is durable only after `sync`.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  /// Truncates the file if it exists.
  virtual std::unique_ptr<File> create(const std::string& name) = 0;
  virtual std::unique_ptr<File> open(const std::string& name) = 0;
  virtual void rename(const std::string& from, const std::string& to) = 0;
  virtual void remove(const std::string& name) = 0;
  virtual std::vector<std::string> list() = 0;
  virtual void sync() = 0;

  /// Returns the free disk space, or UINT64_MAX if that is unknown.
  virtual std::uint64_t get_available_bytes() { return UINT64_MAX; }

  /// Returns the location of `name`, for use in messages.
  [[nodiscard]] virtual std::string get_path(const std::string& name) const = 0;
};

enum class Access { read, write };

/// Opens `path` and locks it against other processes. Access::write creates a missing directory.
std::unique_ptr<FileSystem> open_directory(const std::filesystem::path& path, Access access);

}  // namespace bloomsrv::storage
