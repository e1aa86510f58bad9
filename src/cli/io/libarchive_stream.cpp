#include "cli/io/libarchive_stream.hpp"

#include <archive.h>

#include <utility>

namespace bloomsrv::cli {

LibarchiveStream::LibarchiveStream(ByteSource source, void (*configure)(archive*))
    : source_(std::move(source)),
      buffer_(source_buffer_size, '\0'),
      handle_(archive_read_new(), archive_read_free) {
  if (!handle_) throw std::bad_alloc();
  configure(handle_.get());
  const auto read_source = [](archive*, void* self, const void** bytes) -> la_ssize_t {
    LibarchiveStream& stream = *static_cast<LibarchiveStream*>(self);
    try {
      *bytes = stream.buffer_.data();
      return static_cast<la_ssize_t>(stream.source_(stream.buffer_));
    } catch (...) {
      stream.source_error_ = std::current_exception();
      return -1;
    }
  };
  throw_if_failed(archive_read_open(handle_.get(), this, nullptr, read_source, nullptr) !=
                  ARCHIVE_OK);
}

void LibarchiveStream::throw_if_failed(bool has_failed) const {
  if (source_error_) std::rethrow_exception(source_error_);
  if (!has_failed) return;
  const char* const cause = archive_error_string(handle_.get());
  throw DamagedArchive(cause != nullptr ? cause : "unexpected end of input");
}

archive_entry* LibarchiveStream::read_header() {
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(handle_.get(), &entry);
  // ARCHIVE_RETRY means a damaged header, and retrying would skip that entry. ARCHIVE_WARN is for
  // metadata, such as a name that the locale cannot represent.
  throw_if_failed(status != ARCHIVE_OK && status != ARCHIVE_WARN && status != ARCHIVE_EOF);
  return status == ARCHIVE_EOF ? nullptr : entry;
}

std::size_t LibarchiveStream::read_data(std::span<char> buffer) {
  const la_ssize_t size = archive_read_data(handle_.get(), buffer.data(), buffer.size());
  throw_if_failed(size < 0);
  return size;
}

void LibarchiveStream::drain_source() {
  while (source_(buffer_) != 0) {
  }
}

}  // namespace bloomsrv::cli
