#include "items/decoder.hpp"

#include <iconv.h>

#include <cerrno>
#include <format>

#define ZLIB_CONST
#include <zlib.h>

#include "core/format/file_layout.hpp"

namespace bloomsrv::items {

using namespace std::string_view_literals;

namespace {

/// Throws Error if `prefix` has the signature of a filter file or a backup. The second byte of the
/// version is 0, which distinguishes a signature from a line of text.
void reject_filter_file(std::string_view prefix) {
  if (prefix.size() < magic_size || prefix[magic_size - 1] != '\0') return;
  if (prefix.starts_with(file_layout::format.magic) || prefix.starts_with(backup_magic))
    throw Error("The input is a filter file or a backup, not a list of items");
}

}  // namespace

std::string_view detect_archive_format(std::string_view prefix) {
  // The second magic is a skippable frame, with which parallel compressors begin.
  if (prefix.starts_with("\x28\xb5\x2f\xfd") || prefix.starts_with("\x50\x2a\x4d\x18"))
    return "zstd";
  if (prefix.starts_with("\xfd\x37zXZ")) return "xz";
  if (prefix.starts_with("BZh") && prefix.size() >= magic_size &&
      prefix.substr(4).starts_with("1AY&SY"))
    return "bzip2";
  return prefix.starts_with("PK\x03\x04") ? "zip" : "";
}

bool is_gzip(std::string_view prefix) { return prefix.starts_with("\x1f\x8b"); }

class Decoder::GzipDecompressor {
 public:
  GzipDecompressor() {
    // The 16 asks for gzip's header and checksum.
    if (inflateInit2(&stream_, MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  }
  ~GzipDecompressor() { inflateEnd(&stream_); }
  GzipDecompressor(const GzipDecompressor&) = delete;
  GzipDecompressor& operator=(const GzipDecompressor&) = delete;

  /// Appends up to `size` decompressed bytes to `out`, and returns the number of input bytes
  /// consumed. Sets `error_message` for corrupt or truncated input.
  std::size_t decompress(std::string_view bytes, bool is_last, std::size_t size, std::string& out,
                         std::string& error_message) {
    const std::string_view chunk = bytes.substr(0, size);
    out.resize(out.size() + size);
    stream_.next_in = reinterpret_cast<const Bytef*>(chunk.data());
    stream_.avail_in = chunk.size();
    stream_.next_out = reinterpret_cast<Bytef*>(out.data() + out.size() - size);
    stream_.avail_out = size;
    while (stream_.avail_in != 0 && stream_.avail_out != 0 && error_message.empty()) {
      if (status_ == Z_STREAM_END && (has_padding_ || *stream_.next_in == 0)) {
        // Tape archivers and block devices pad a file with zeros.
        has_padding_ = true;
        if (chunk.find_first_not_of('\0', chunk.size() - stream_.avail_in) != std::string::npos)
          error_message = "the gzip data is damaged (data follows zero padding)";
        stream_.avail_in = 0;
        break;
      }
      // Concatenated gzip members form one file.
      if (status_ == Z_STREAM_END) inflateReset(&stream_);
      status_ = inflate(&stream_, Z_NO_FLUSH);
      if (status_ != Z_OK && status_ != Z_STREAM_END)
        error_message = std::format("the gzip data is damaged ({})",
                                    stream_.msg != nullptr ? stream_.msg : zError(status_));
    }
    out.resize(out.size() - stream_.avail_out);
    const std::size_t consumed_bytes = chunk.size() - stream_.avail_in;
    if (is_last && consumed_bytes == bytes.size() && status_ == Z_OK)
      error_message = "the gzip data is truncated";
    return consumed_bytes;
  }

 private:
  z_stream stream_{};
  int status_ = Z_OK;
  bool has_padding_ = false;
};

class Decoder::CharsetConverter {
 public:
  explicit CharsetConverter(std::string charset) : charset_(std::move(charset)) {
    // After a slash, iconv accepts flags such as //IGNORE, which would drop input silently.
    if (charset_.find_first_of("/\0"sv) == std::string::npos)
      state_ = iconv_open("UTF-8", charset_.c_str());
    if (state_ == nullptr || reinterpret_cast<std::intptr_t>(state_) == -1) {
      throw Error(std::format("charset '{}' is unknown; iconv -l lists the names", charset_));
    }
  }
  ~CharsetConverter() { iconv_close(state_); }
  CharsetConverter(const CharsetConverter&) = delete;
  CharsetConverter& operator=(const CharsetConverter&) = delete;

  /// Moves `bytes` to `text` as UTF-8, and leaves an incomplete final character in `bytes`.
  void convert(std::string& bytes, bool is_last, std::string& text, std::string& error_message) {
    char* next = bytes.data();
    std::size_t remaining_bytes = bytes.size();
    for (int error = E2BIG; error == E2BIG;) {
      std::size_t available_bytes = 2 * remaining_bytes + 64;
      text.resize(text.size() + available_bytes);
      char* out = text.data() + text.size() - available_bytes;
      error =
          iconv(state_, &next, &remaining_bytes, &out, &available_bytes) == SIZE_MAX ? errno : 0;
      if (error == 0 && is_last &&
          iconv(state_, nullptr, nullptr, &out, &available_bytes) == SIZE_MAX)
        error = errno;
      text.resize(text.size() - available_bytes);
      if (error == EILSEQ || (error == EINVAL && is_last))
        error_message = std::format("the text is not valid {}; check charset", charset_);
    }
    bytes.erase(0, bytes.size() - remaining_bytes);
  }

 private:
  std::string charset_;
  iconv_t state_ = nullptr;
};

Decoder::Decoder(const ReadOptions& options) : options_(options) {
  if (!options.charset.empty() && !options.is_raw())
    converter_ = std::make_unique<CharsetConverter>(options.charset);
}

Decoder::~Decoder() = default;

bool Decoder::detect_encoding(std::string_view prefix) {
  if (prefix.starts_with("7z\xbc\xaf\x27\x1c"))
    throw Error("The file is a 7z archive, which is not supported; unpack it with: 7z x FILE");
  if (const std::string_view format = detect_archive_format(prefix); !format.empty()) {
    throw Error(
        std::format("The file is packed with {}; {}", format,
                    options_.is_for_command
                        ? "unpack what is inside it first"
                        : "the server unpacks only gzip, so send it with: bloomsrv load URL FILE"));
  }
  if (is_gzip(prefix)) {
    decompressor_ = std::make_unique<GzipDecompressor>();
  } else {
    choose_converter(prefix);
  }
  return decompressor_ || converter_;
}

void Decoder::choose_converter(std::string_view prefix) {
  reject_filter_file(prefix);
  has_chosen_converter_ = true;
  if (options_.is_raw()) return;
  if (prefix.starts_with("\xef\xbb\xbf")) {
    converter_.reset();
  } else if (prefix.starts_with("\xff\xfe\0\0"sv) || prefix.starts_with("\0\0\xfe\xff"sv)) {
    converter_ = std::make_unique<CharsetConverter>("UTF-32");
  } else if (prefix.starts_with("\xff\xfe") || prefix.starts_with("\xfe\xff")) {
    converter_ = std::make_unique<CharsetConverter>("UTF-16");
  }
}

std::size_t Decoder::decode(std::string_view bytes, bool is_last, std::size_t size,
                            std::string& text) {
  std::size_t consumed_bytes = std::min(size, bytes.size());
  if (decompressor_) {
    consumed_bytes = decompressor_->decompress(bytes, is_last, size, decompressed_, error_message_);
  } else {
    decompressed_ += bytes.substr(0, consumed_bytes);
  }
  const bool is_end = is_last && consumed_bytes == bytes.size() && error_message_.empty();
  if (!has_chosen_converter_) {
    if (decompressed_.size() < 4 && !is_end) return consumed_bytes;
    choose_converter(decompressed_);
  }
  if (converter_) {
    converter_->convert(decompressed_, is_end, text, error_message_);
  } else {
    text += decompressed_;
    decompressed_.clear();
  }
  return consumed_bytes;
}

}  // namespace bloomsrv::items
