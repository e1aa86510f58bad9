#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <string>

#include "cli/io/byte_source.hpp"

struct archive;
struct archive_entry;

namespace bloomsrv::cli {

/// A libarchive reader on a ByteSource. Calls throw DamagedArchive, or what the source throws.
class LibarchiveStream {
 public:
  /// `configure` enables the reader's filters and formats.
  LibarchiveStream(ByteSource source, void (*configure)(archive*));
  LibarchiveStream(const LibarchiveStream&) = delete;
  LibarchiveStream& operator=(const LibarchiveStream&) = delete;
  ~LibarchiveStream() = default;

  /// Null after the last entry. Do not call it again then.
  archive_entry* read_header();
  /// Returns 0 at the end of the current entry.
  std::size_t read_data(std::span<char> buffer);
  /// Reads the source to its end, which libarchive does not.
  void drain_source();

  [[nodiscard]] archive* get_handle() const { return handle_.get(); }

 private:
  void throw_if_failed(bool has_failed) const;

  const ByteSource source_;
  std::string buffer_;
  // An exception must not unwind through libarchive.
  std::exception_ptr source_error_;
  const std::unique_ptr<archive, int (*)(archive*)> handle_;
};

}  // namespace bloomsrv::cli
