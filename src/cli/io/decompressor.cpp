#include "cli/io/decompressor.hpp"

#include <archive.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <utility>

#include "cli/io/libarchive_stream.hpp"

namespace bloomsrv::cli {
namespace {

constexpr std::string_view trailing_data_error = "invalid data follows the last compressed stream";

/// libarchive's zstd filter rejects a window over 128 MiB, which `zstd --long=31` writes.
class ZstdDecompressor {
 public:
  explicit ZstdDecompressor(ByteSource source) : source_(std::move(source)) {
    if (!context_) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax,
                           ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
  }

  std::size_t read(std::span<char> buffer) {
    ZSTD_outBuffer output{buffer.data(), buffer.size(), 0};
    while (output.pos == 0) {
      const bool has_input = input_.pos != input_.size || refill_input();
      if (is_between_frames_ && (!has_input || input_buffer_[input_.pos] == '\0')) {
        skip_padding();
        break;
      }
      const std::size_t result = ZSTD_decompressStream(context_.get(), &output, &input_);
      if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        throw std::runtime_error("the zstd window does not fit in this process's memory");
      if (ZSTD_isError(result) != 0) throw DamagedArchive(ZSTD_getErrorName(result));
      is_between_frames_ = result == 0;
      if (!has_input && output.pos == 0 && !is_between_frames_)
        throw DamagedArchive("the input ends inside a zstd frame");
    }
    return output.pos;
  }

 private:
  bool refill_input() {
    input_ = {input_buffer_.data(), source_(input_buffer_), 0};
    return input_.size != 0;
  }

  void skip_padding() {
    do {
      if (input_buffer_.find_first_not_of('\0', input_.pos) < input_.size)
        throw DamagedArchive(trailing_data_error);
    } while (refill_input());
  }

  const ByteSource source_;
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(),
                                                                      ZSTD_freeDCtx};
  std::string input_buffer_ = std::string(source_buffer_size, '\0');
  ZSTD_inBuffer input_{};
  bool is_between_frames_ = false;
};

/// For xz and bzip2.
class LibarchiveDecompressor {
 public:
  explicit LibarchiveDecompressor(ByteSource source)
      : source_(std::move(source)),
        stream_([this](std::span<char> buffer) { return read_source(buffer); },
                [](archive* reader) {
                  archive_read_support_filter_xz(reader);
                  archive_read_support_filter_bzip2(reader);
                  archive_read_support_format_raw(reader);
                  archive_read_support_format_empty(reader);
                }),
        has_data_(stream_.read_header() != nullptr) {}

  std::size_t read(std::span<char> buffer) {
    if (const std::size_t size = has_data_ ? stream_.read_data(buffer) : 0; size != 0) return size;
    has_data_ = false;
    // libarchive stops without an error where a further stream has an invalid signature.
    stream_.drain_source();
    if (std::cmp_less(archive_filter_bytes(stream_.get_handle(), -1), unpadded_size_))
      throw DamagedArchive(trailing_data_error);
    return 0;
  }

 private:
  std::size_t read_source(std::span<char> buffer) {
    const std::string_view bytes(buffer.data(), source_(buffer));
    if (const std::size_t index = bytes.find_last_not_of('\0'); index != std::string_view::npos)
      unpadded_size_ = source_size_ + index + 1;
    source_size_ += bytes.size();
    return bytes.size();
  }

  const ByteSource source_;
  // The bytes read from `source_`, with and without trailing zeros.
  std::uint64_t source_size_ = 0;
  std::uint64_t unpadded_size_ = 0;
  LibarchiveStream stream_;
  bool has_data_;
};

template <typename Decompressor>
ByteSource wrap_source(ByteSource source) {
  return std::bind_front(&Decompressor::read, std::make_shared<Decompressor>(std::move(source)));
}

}  // namespace

ByteSource make_decompressor(std::string_view format, ByteSource source) {
  return format == "zstd" ? wrap_source<ZstdDecompressor>(std::move(source))
                          : wrap_source<LibarchiveDecompressor>(std::move(source));
}

}  // namespace bloomsrv::cli
