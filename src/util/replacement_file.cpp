#include "util/replacement_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <system_error>

namespace bloomsrv {

ReplacementFile::ReplacementFile(std::filesystem::path path)
    : path_(std::move(path)), temporary_path_(path_.string() + ".XXXXXX") {
  const int descriptor = mkostemp(temporary_path_.data(), O_CLOEXEC);
  throw_if_failed(descriptor >= 0);
  file_ = fdopen(descriptor, "wb");
  throw_if_failed(file_ != nullptr);
}

ReplacementFile::~ReplacementFile() {
  std::fclose(file_);
  if (!temporary_path_.empty()) std::remove(temporary_path_.c_str());
}

void ReplacementFile::throw_if_failed(bool succeeded) const {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), path_);
}

void ReplacementFile::write(std::string_view bytes) {
  throw_if_failed(std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size());
  // Starts writeback early, so that the fsync in `commit` has little left to do.
  if ((unflushed_bytes_ += bytes.size()) < 8 << 20) return;
  unflushed_bytes_ = 0;
  sync_file_range(fileno(file_), 0, 0, SYNC_FILE_RANGE_WRITE);
}

void ReplacementFile::set_permissions(std::filesystem::perms permissions) {
  std::filesystem::permissions(temporary_path_, permissions);
}

void ReplacementFile::commit() {
  throw_if_failed(std::fflush(file_) == 0 && fsync(fileno(file_)) == 0);
  std::filesystem::rename(temporary_path_, path_);
  temporary_path_.clear();
  const int directory_descriptor =
      open(std::filesystem::absolute(path_).parent_path().c_str(), O_RDONLY | O_CLOEXEC);
  // A directory without read permission cannot be synced.
  if (directory_descriptor < 0) return;
  const bool is_synced = fsync(directory_descriptor) == 0 || errno == EINVAL;
  close(directory_descriptor);
  throw_if_failed(is_synced);
}

}  // namespace bloomsrv
