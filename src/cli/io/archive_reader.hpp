#pragma once

#include <cstdint>
#include <string>

#include "cli/io/libarchive_stream.hpp"

namespace bloomsrv::cli {

/// The regular files in a zip or tar stream. Any other stream is one member. Calls throw
/// std::runtime_error, or what the source throws.
class ArchiveReader {
 public:
  explicit ArchiveReader(ByteSource source);

  /// Returns false after the last member, once the whole source has been read and no member is
  /// missing. Do not call it again then.
  bool open_next_member();
  /// Returns 0 at the end of the current member.
  std::size_t read(std::span<char> buffer) { return stream_.read_data(buffer); }

 private:
  /// Reads from `source_`, and updates `source_size_` and `tail_`.
  std::size_t read_source(std::span<char> buffer);
  void verify_end();
  void verify_zip_directory() const;

  const ByteSource source_;
  std::uint64_t source_size_ = 0;
  // The last bytes of the source, which hold a zip's end records.
  std::string tail_;
  // Includes the entries that are skipped.
  std::uint64_t entry_count_ = 0;
  LibarchiveStream stream_;
};

}  // namespace bloomsrv::cli
