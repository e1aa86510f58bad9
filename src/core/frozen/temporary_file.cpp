#include "core/frozen/temporary_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

namespace bloomsrv::frozen {

TemporaryFile::TemporaryFile(std::filesystem::path directory) : directory_(std::move(directory)) {
  std::string path = directory_ / "bloomsrv-XXXXXX";
  descriptor_ = mkostemp(path.data(), O_CLOEXEC);
  throw_if_failed(descriptor_ >= 0);
  unlink(path.c_str());
}

TemporaryFile::~TemporaryFile() { close(descriptor_); }

void TemporaryFile::throw_if_failed(bool succeeded) const {
  if (succeeded) return;
  const int error = errno;
  throw std::system_error(error, std::generic_category(),
                          "cannot use a temporary file in " + directory_.string());
}

std::uint64_t TemporaryFile::append(std::span<const std::byte> bytes) {
  const std::uint64_t offset = size_.fetch_add(bytes.size());
  for (std::size_t written_bytes = 0; written_bytes < bytes.size();) {
    const ssize_t size = pwrite(descriptor_, &bytes[written_bytes], bytes.size() - written_bytes,
                                static_cast<off_t>(offset + written_bytes));
    throw_if_failed(size > 0);
    written_bytes += size;
  }
  return offset;
}

void TemporaryFile::read(std::uint64_t offset, std::span<std::byte> bytes) const {
  errno = EIO;
  throw_if_failed(pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset)) ==
                  std::ssize(bytes));
}

}  // namespace bloomsrv::frozen
