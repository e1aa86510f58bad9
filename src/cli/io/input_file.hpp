#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>

#include "cli/io/archive_reader.hpp"

namespace bloomsrv::cli {

/// The bytes of a file, or of standard input for "-". An archive is unpacked, and has a member for
/// each file in it. Calls throw std::runtime_error, or Interrupted.
class InputFile {
 public:
  explicit InputFile(const std::string& path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  /// Advances to the next member, or to the first. Returns false after the last. REQUIRES: no
  /// earlier call returned false.
  bool open_next_member();

  /// Returns true as soon as `read` would not block, or false after `timeout`.
  [[nodiscard]] bool wait_until_readable(std::chrono::milliseconds timeout) const;
  /// Returns 0 at the member's end.
  std::size_t read(std::span<char> bytes);

  /// Returns the number of bytes read from the file, before decompression.
  [[nodiscard]] std::uint64_t get_position() const { return position_; }

 private:
  std::size_t read_file(std::span<char> bytes);

  int descriptor_;
  std::uint64_t position_ = 0;
  bool is_format_detected_ = false;
  bool is_at_end_ = false;
  // The bytes that were read to detect the format, and that `read_file` has not returned yet.
  std::string magic_bytes_;
  std::optional<ArchiveReader> archive_;
};

}  // namespace bloomsrv::cli
