#include "cli/io/input_file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "cli/io/decompressor.hpp"
#include "cli/io/interruption.hpp"
#include "items/decoder.hpp"

namespace bloomsrv::cli {

InputFile::InputFile(const std::string& path)
    : descriptor_(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category());
  // A larger pipe buffer needs fewer context switches. The call has no effect on other file types.
  fcntl(descriptor_, F_SETPIPE_SZ, 1 << 20);
}

InputFile::~InputFile() { close(descriptor_); }

bool InputFile::wait_until_readable(std::chrono::milliseconds timeout) const {
  pollfd readable{descriptor_, POLLIN, 0};
  return archive_ || is_at_end_ || !magic_bytes_.empty() ||
         poll(&readable, 1, static_cast<int>(timeout.count())) > 0;
}

std::size_t InputFile::read_file(std::span<char> bytes) {
  if (const std::size_t size = magic_bytes_.copy(bytes.data(), bytes.size()); size != 0) {
    magic_bytes_.erase(0, size);
    return size;
  }
  // A terminal reports the end of its input only once.
  if (is_at_end_) return 0;
  // A signal that arrives just before poll() does not interrupt it, so the timeout is short.
  for (pollfd readable{descriptor_, POLLIN, 0};
       throw_if_interrupted(), poll(&readable, 1, 200) <= 0;) {
  }
  const ssize_t size = ::read(descriptor_, bytes.data(), bytes.size());
  if (size < 0) throw std::system_error(errno, std::generic_category());
  // Ctrl-C also terminates the pipe's writer, and the resulting EOF is not the end of the input.
  throw_if_interrupted();
  position_ += size;
  is_at_end_ = size == 0;
  return size;
}

bool InputFile::open_next_member() {
  if (!std::exchange(is_format_detected_, true)) {
    // Stop at a newline: no archive signature contains one, and a followed log may block after a
    // short line.
    std::string magic_bytes;
    for (char byte = 0; magic_bytes.size() < items::magic_size && !magic_bytes.ends_with('\n') &&
                        read_file({&byte, 1}) != 0;)
      magic_bytes += byte;
    magic_bytes_ = magic_bytes;
    const std::string_view format = items::detect_archive_format(magic_bytes_);
    if (format.empty()) return true;
    const ByteSource file = [this](std::span<char> buffer) { return read_file(buffer); };
    archive_.emplace(format == "zip" ? file : make_decompressor(format, file));
  }
  return archive_ && archive_->open_next_member();
}

std::size_t InputFile::read(std::span<char> bytes) {
  return archive_ ? archive_->read(bytes) : read_file(bytes);
}

}  // namespace bloomsrv::cli
