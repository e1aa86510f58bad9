// An LD_PRELOAD library that gives one process the behaviour of another system. Each part is
// enabled by an environment variable.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <ctime>
#include <string_view>

namespace {

template <typename Function>
Function* find_original(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

bool is_file_system(std::string_view name) {
  const char* const value = std::getenv("SHIM_FILE_SYSTEM");
  return value != nullptr && name == value;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

/// The wall clock is an hour ahead of the kernel's while the file SHIM_CLOCK_AHEAD_FILE exists. A
/// wall-clock deadline computed then is an hour late, exactly as after a backward step.
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  static auto* const original = find_original<int(clockid_t, timespec*)>("clock_gettime");
  const int result = original(clock, time);
  if (clock != CLOCK_REALTIME) return result;
  const char* const path = std::getenv("SHIM_CLOCK_AHEAD_FILE");
  if (path != nullptr && access(path, F_OK) == 0) time->tv_sec += 3600;
  return result;
}

/// ZFS only extends the file, and NFS before 4.2 has no such call.
extern "C" int fallocate(int descriptor, int mode, off_t offset, off_t length) {
  if (is_file_system("nfs")) {
    errno = EOPNOTSUPP;
    return -1;
  }
  if (!is_file_system("zfs"))
    return find_original<int(int, int, off_t, off_t)>("fallocate")(descriptor, mode, offset,
                                                                   length);
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return -1;
  return status.st_size < offset + length ? ftruncate(descriptor, offset + length) : 0;
}

/// NFS implements flock as a byte-range lock, which needs the matching access mode.
extern "C" int flock(int descriptor, int operation) noexcept {
  const int access_mode = fcntl(descriptor, F_GETFL) & O_ACCMODE;
  if (is_file_system("nfs") && (((operation & LOCK_EX) != 0 && access_mode == O_RDONLY) ||
                                ((operation & LOCK_SH) != 0 && access_mode == O_WRONLY))) {
    errno = EBADF;
    return -1;
  }
  return find_original<int(int, int)>("flock")(descriptor, operation);
}

/// Syncing standard output fails if SHIM_STDOUT_SYNC_FAILS is set.
extern "C" int fdatasync(int descriptor) {
  if (descriptor != STDOUT_FILENO || std::getenv("SHIM_STDOUT_SYNC_FAILS") == nullptr)
    return find_original<int(int)>("fdatasync")(descriptor);
  errno = EIO;
  return -1;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
