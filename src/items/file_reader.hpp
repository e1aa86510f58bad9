#pragma once

#include "items/decoder.hpp"
#include "items/file_parser.hpp"

namespace bloomsrv::items {

/// Reads a file of items in chunks of any size, in constant memory.
class FileReader {
 public:
  /// Throws Error for invalid or incompatible `options`.
  explicit FileReader(ReadOptions options)
      : options_(std::move(options)), decoder_(options_), parser_(options_) {}

  /// Sets the filter's item type, and throws Error if it is incompatible with the format. REQUIRES:
  /// `read` has not been called.
  void set_item_type(ItemType type) {
    options_.item_type = type;
    options_.require_compatible_item_type();
  }

  /// Reads up to one batch of items from the start of `bytes`, and returns the bytes consumed. Pass
  /// the rest again, extended by more input if none was consumed. The file is complete when a call
  /// with `InputState::end` consumes everything. Throws Error for invalid input; the items before
  /// the error are in `output`.
  std::size_t read(std::string_view bytes, InputState input_state, const Output& output);

  /// Returns whether the last `read` stopped at a batch limit, and could have consumed more.
  [[nodiscard]] bool has_stopped_early() const { return has_stopped_early_; }
  [[nodiscard]] const SkipCounts& get_skip_counts() const { return parser_.get_skip_counts(); }
  /// Returns the work so far, in bytes of text, which can far exceed the size of a compressed file.
  [[nodiscard]] std::uint64_t get_work_bytes() const;

 private:
  /// Each reads one chunk of about `size` bytes of text, and returns the input bytes consumed.
  std::size_t read_text(std::string_view bytes, InputState input_state, std::size_t size,
                        const Output& output);
  std::size_t read_encoded(std::string_view bytes, InputState input_state, std::size_t size,
                           const Output& output);

  ReadOptions options_;
  Decoder decoder_;
  FileParser parser_;
  std::optional<bool> needs_decoder_;
  // Decoded text that is not a complete row yet.
  std::string unparsed_;
  std::uint64_t text_bytes_ = 0;
  bool has_stopped_early_ = false;
};

}  // namespace bloomsrv::items
