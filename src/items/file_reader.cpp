#include "items/file_reader.hpp"

#include <algorithm>
#include <format>

namespace bloomsrv::items {
namespace {

// Short lines take far more memory as items, so `read` stops after the chunk that reaches
// `max_batch_items` or `max_batch_text_bytes`.
constexpr std::size_t read_chunk_bytes = 64 << 10;
constexpr std::size_t max_batch_items = 64 << 10;
constexpr std::size_t max_batch_text_bytes = 2 << 20;
// A RowError takes about as long as parsing this much text, so chunks are smaller if there can be
// many.
constexpr std::size_t row_error_work_bytes = 1 << 10;
constexpr std::size_t skip_invalid_chunk_bytes = 4 << 10;

}  // namespace

std::uint64_t FileReader::get_work_bytes() const {
  return text_bytes_ + row_error_work_bytes * parser_.get_row_error_count();
}

std::size_t FileReader::read(std::string_view bytes, InputState input_state, const Output& output) {
  if (!needs_decoder_) {
    const bool can_detect_encoding = bytes.size() >= magic_size || input_state == InputState::end ||
                                     (input_state == InputState::pause && bytes.ends_with('\n'));
    if (!can_detect_encoding) return 0;
    needs_decoder_ = decoder_.detect_encoding(bytes);
  }
  const std::uint64_t work_bytes_limit = get_work_bytes() + max_batch_text_bytes;
  const std::uint64_t skipped_row_limit = get_skip_counts().get_total() + max_batch_items;
  const std::size_t chunk_bytes =
      options_.skip_invalid ? skip_invalid_chunk_bytes : read_chunk_bytes;
  std::size_t consumed_bytes = 0;
  do {
    const std::string_view remaining = bytes.substr(consumed_bytes);
    const std::size_t chunk_consumed_bytes =
        *needs_decoder_
            ? read_encoded(remaining, input_state, chunk_bytes + unparsed_.size(), output)
            : read_text(remaining, input_state, chunk_bytes, output);
    consumed_bytes += chunk_consumed_bytes;
    has_stopped_early_ = chunk_consumed_bytes != 0 && consumed_bytes != bytes.size();
  } while (has_stopped_early_ && output.items.get_all().size() < max_batch_items &&
           get_work_bytes() < work_bytes_limit &&
           get_skip_counts().get_total() < skipped_row_limit);
  return consumed_bytes;
}

std::size_t FileReader::read_text(std::string_view bytes, InputState input_state, std::size_t size,
                                  const Output& output) {
  for (;; size *= 2) {
    const std::size_t consumed_bytes = parser_.parse(
        bytes.substr(0, size), size < bytes.size() ? InputState::more : input_state, output);
    text_bytes_ += consumed_bytes;
    if (consumed_bytes != 0 || size >= bytes.size()) return consumed_bytes;
  }
}

std::size_t FileReader::read_encoded(std::string_view bytes, InputState input_state,
                                     std::size_t size, const Output& output) {
  const std::size_t consumed_bytes =
      decoder_.decode(bytes, input_state == InputState::end, size, unparsed_);
  const bool has_error = !decoder_.get_error_message().empty();
  const std::size_t parsed_bytes = parser_.parse(
      output.items.store_copy(unparsed_),
      consumed_bytes == bytes.size() && !has_error ? input_state : InputState::more, output);
  text_bytes_ += parsed_bytes;
  unparsed_.erase(0, parsed_bytes);
  if (has_error)
    throw Error(std::format("At line {}, {}",
                            parser_.get_line_number() + std::ranges::count(unparsed_, '\n'),
                            decoder_.get_error_message()));
  return consumed_bytes;
}

}  // namespace bloomsrv::items
