#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "items/read_options.hpp"

namespace bloomsrv::items {

/// The maximum number of leading bytes that are needed to detect a compression format.
inline constexpr std::size_t magic_size = 10;

/// "zstd", "xz", "bzip2" or "zip" for a file that starts as one of those does, and otherwise empty.
std::string_view detect_archive_format(std::string_view prefix);
bool is_gzip(std::string_view prefix);

/// Converts a file's bytes to UTF-8. It decompresses gzip, and converts from the charset that a
/// byte order mark or the options name.
class Decoder {
 public:
  /// Throws Error for an unknown charset. `options` must outlive it.
  explicit Decoder(const ReadOptions& options);
  ~Decoder();
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  /// Call once, with the file's first bytes. Returns false if the file is plain text, and needs no
  /// `decode`. Throws Error for an archive or a filter file.
  bool detect_encoding(std::string_view prefix);

  /// Appends about `size` bytes to `text`, or fewer if `bytes` runs out. Returns the number of
  /// input bytes consumed. `is_last` is true if the file ends with `bytes`.
  std::size_t decode(std::string_view bytes, bool is_last, std::size_t size, std::string& text);

  /// If not empty, describes the error that immediately follows the decoded text.
  [[nodiscard]] const std::string& get_error_message() const { return error_message_; }

 private:
  class GzipDecompressor;
  class CharsetConverter;

  void choose_converter(std::string_view prefix);

  const ReadOptions& options_;
  std::unique_ptr<GzipDecompressor> decompressor_;
  std::unique_ptr<CharsetConverter> converter_;
  bool has_chosen_converter_ = false;
  // Decompressed bytes that have not been converted yet.
  std::string decompressed_;
  std::string error_message_;
};

}  // namespace bloomsrv::items
