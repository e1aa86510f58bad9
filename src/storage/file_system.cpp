#include "storage/file_system.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <format>
#include <optional>
#include <system_error>
#include <utility>

#include "storage/direct_writer.hpp"

namespace bloomsrv::storage {
namespace {

namespace fs = std::filesystem;

/// Returns `result`, or throws std::system_error with errno if `result` is negative.
template <typename Result>
Result check_system_call(Result result, const char* action, const fs::path& path) {
  if (result >= 0) return result;
  const int error = errno;
  throw std::system_error(error, std::generic_category(),
                          std::format("cannot {} {}", action, path.string()));
}

class PosixFile final : public File {
 public:
  PosixFile(fs::path path, int flags)
      : path_(std::move(path)),
        fd_(check_system_call(::open(path_.c_str(), flags | O_CLOEXEC, 0600), "open", path_)) {}
  ~PosixFile() override { close(fd_); }
  PosixFile(const PosixFile&) = delete;
  PosixFile& operator=(const PosixFile&) = delete;

  void write(std::uint64_t offset, std::string_view bytes) override {
    if (direct_writer_) direct_writer_->invalidate_tail(offset, offset + bytes.size());
    for (std::size_t byte_count = 0; byte_count < bytes.size();) {
      byte_count += check_system_call(
          pwrite(fd_, &bytes[byte_count], bytes.size() - byte_count, offset + byte_count), "write",
          path_);
    }
  }

  void write_through(std::uint64_t offset, std::string_view bytes) override {
    // The first block has a header that cached writes modify. Cached and direct writes to one block
    // should not be mixed.
    if (offset < block_size) return write(offset, bytes);
    if (!direct_writer_) direct_writer_.emplace(path_, std::bind_front(&PosixFile::write, this));
    direct_writer_->write(offset, bytes);
  }

  std::size_t read(std::uint64_t offset, std::span<char> bytes) override {
    std::size_t byte_count = 0;
    for (ssize_t size = 1; size != 0 && byte_count < bytes.size(); byte_count += size) {
      size = check_system_call(
          pread(fd_, &bytes[byte_count], bytes.size() - byte_count, offset + byte_count), "read",
          path_);
    }
    return byte_count;
  }

  void sync() override { check_system_call(fdatasync(fd_), "sync", path_); }
  void sync_as_directory() { check_system_call(fsync(fd_), "sync", path_); }
  void truncate(std::uint64_t size) override {
    if (direct_writer_) direct_writer_->invalidate_tail(size, UINT64_MAX);
    check_system_call(ftruncate(fd_, size), "truncate", path_);
  }
  std::uint64_t size() override {
    return check_system_call(lseek(fd_, 0, SEEK_END), "measure", path_);
  }

  /// posix_fallocate would fall back on writing zeros, which a compressing file system discards.
  bool try_preallocate(std::uint64_t size) override {
    const int result = fallocate(fd_, 0, 0, size);
    if (result != 0 && (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
      check_system_call(result, "preallocate", path_);
    // The allocated block count is checked, because ZFS reports success without allocating.
    struct stat status{};
    check_system_call(fstat(fd_, &status), "stat", path_);
    return std::cmp_greater_equal(std::min(status.st_size, status.st_blocks * S_BLKSIZE), size);
  }

  bool try_lock(int lock_type) {
    const int result = flock(fd_, lock_type | LOCK_NB);
    return (result == 0 || errno != EWOULDBLOCK) && check_system_call(result, "lock", path_) == 0;
  }

 private:
  const fs::path path_;
  const int fd_;
  std::optional<DirectWriter> direct_writer_;
};

/// Creates `directory` and its missing ancestors, and syncs the parent of each.
void create_directory_durably(const fs::path& directory) {
  if (fs::exists(directory)) return;
  create_directory_durably(directory.parent_path());
  if (mkdir(directory.c_str(), 0700) != 0 && errno != EEXIST)
    check_system_call(-1, "create", directory);
  PosixFile(directory.parent_path(), O_RDONLY).sync_as_directory();
}

class PosixDirectory final : public FileSystem {
 public:
  PosixDirectory(fs::path path, Access access)
      : path_(std::move(path)),
        mode_(access == Access::write ? O_RDWR : O_RDONLY),
        directory_file_(path_, O_DIRECTORY) {
    // A copy that lacks the lock file can still be read.
    if (access == Access::read && !fs::exists(path_ / "lock")) return;
    // NFS requires write access for LOCK_EX and read access for LOCK_SH.
    lock_file_.emplace(path_ / "lock", access == Access::write ? O_RDWR | O_CREAT : O_RDONLY);
    if (!lock_file_->try_lock(access == Access::write ? LOCK_EX : LOCK_SH)) {
      throw std::runtime_error(
          std::format("{} is in use by another bloomsrv; stop it, choose another --data-dir, or "
                      "use --in-memory",
                      path_.string()));
    }
  }

  std::unique_ptr<File> create(const std::string& name) override {
    return std::make_unique<PosixFile>(path_ / name, mode_ | O_CREAT | O_TRUNC);
  }
  std::unique_ptr<File> open(const std::string& name) override {
    return std::make_unique<PosixFile>(path_ / name, mode_);
  }
  void rename(const std::string& from, const std::string& to) override {
    fs::rename(path_ / from, path_ / to);
  }
  void remove(const std::string& name) override { fs::remove(path_ / name); }

  std::vector<std::string> list() override {
    std::vector<std::string> names;
    for (const auto& entry : fs::directory_iterator(path_))
      names.push_back(entry.path().filename());
    return names;
  }

  std::uint64_t get_available_bytes() override {
    std::error_code ignored_error;
    return fs::space(path_, ignored_error).available;
  }

  void sync() override { directory_file_.sync_as_directory(); }
  [[nodiscard]] std::string get_path(const std::string& name) const override {
    return path_ / name;
  }

 private:
  const fs::path path_;
  const int mode_;
  PosixFile directory_file_;
  std::optional<PosixFile> lock_file_;
};

}  // namespace

std::unique_ptr<FileSystem> open_directory(const fs::path& path, Access access) {
  const fs::path absolute_path = fs::weakly_canonical(fs::absolute(path));
  if (access == Access::write) create_directory_durably(absolute_path);
  return std::make_unique<PosixDirectory>(absolute_path, access);
}

}  // namespace bloomsrv::storage
