#include "cli/io/file_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

namespace bloomsrv::cli {
namespace {

/// NFS grants an exclusive lock only on a descriptor that is open for writing. A local file system
/// also accepts a read-only one, which is all that another user's lock file may permit.
int open_lock_file(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor >= 0 || errno != EACCES) return descriptor;
  return open(path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0666);
}

/// Compares inodes, because on NFS an open file keeps its link count after it is unlinked.
bool is_linked_at(int descriptor, const std::string& path) {
  struct stat opened{};
  struct stat linked{};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &linked) == 0 &&
         opened.st_dev == linked.st_dev && opened.st_ino == linked.st_ino;
}

}  // namespace

FileLock::FileLock(const std::filesystem::path& guarded_path)
    : path_(guarded_path.string() + ".lock") {
  for (;;) {
    descriptor_ = open_lock_file(path_);
    if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), path_);
    const int error = flock(descriptor_, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
    // The previous holder may have unlinked the file after it was opened here.
    if (error == 0 && is_linked_at(descriptor_, path_)) return;
    close(descriptor_);
    if (error == EWOULDBLOCK)
      throw std::runtime_error(guarded_path.string() + " is being changed by another command");
    if (error != 0 && error != ESTALE)
      throw std::system_error(error, std::generic_category(), "cannot lock " + path_);
  }
}

FileLock::~FileLock() {
  unlink(path_.c_str());
  close(descriptor_);
}

}  // namespace bloomsrv::cli
