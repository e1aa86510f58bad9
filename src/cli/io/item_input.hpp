#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "bloomsrv/filter.hpp"
#include "cli/io/input_file.hpp"
#include "items/file_reader.hpp"

namespace bloomsrv::cli {

/// Consecutive rows of the input, and the answers for their items.
struct InputChunk {
  /// The buffer that `items` and `rows` point into.
  std::string bytes;
  items::ItemList items;
  std::vector<items::Row> rows;
  std::vector<Answer> answers;
  /// The file's path, or "standard input".
  std::string_view file_name;
  /// See items::Output::row_errors.
  std::vector<std::pair<std::uint64_t, std::string>> row_errors;
  /// The next read may block, so the caller should complete all pending work first.
  bool is_followed_by_pause = false;
};

/// Reads the items of a list of files, in order.
class ItemInput {
 public:
  /// Empty `paths` means standard input. Throws if a file is not readable. With
  /// `options.accepts_any_line`, chunks also have their rows, and are returned as soon as the input
  /// pauses.
  ItemInput(std::vector<std::string> paths, items::ReadOptions options);

  /// Sets the type for which items are decoded and validated. REQUIRES: nothing has been read.
  void set_item_type(ItemType type) { options_.item_type = type; }

  /// Fills `chunk`, or returns false at the end of the input. An error names the file, and is
  /// thrown only after the rows before it have been returned.
  bool read_next(InputChunk& chunk);

  /// Returns true if `read_next` would not block for more input. REQUIRES: the last chunk is
  /// followed by a pause.
  [[nodiscard]] bool is_readable() const {
    return total_size_ || (reader_ && file_->wait_until_readable({}));
  }

  /// Returns the number of rows skipped so far.
  [[nodiscard]] items::SkipCounts get_skip_counts() const;
  /// Returns the number of bytes read so far, before decompression.
  [[nodiscard]] std::uint64_t get_position() const {
    return position_ + (file_ ? file_->get_position() : 0);
  }
  /// Returns the total size in bytes, or std::nullopt unless every path is a regular file, which
  /// can be read twice.
  [[nodiscard]] std::optional<std::uint64_t> get_total_size() const { return total_size_; }

 private:
  /// Opens the next archive member or file. Returns false if there is none.
  bool open_next_member();
  [[nodiscard]] std::string_view get_file_name() const;
  items::InputState fill_buffer(InputFile& file, std::string& bytes, std::size_t& size);
  void read_chunk(InputChunk& chunk);

  const std::vector<std::string> paths_;
  items::ReadOptions options_;
  std::optional<std::uint64_t> total_size_ = 0;
  std::size_t opened_count_ = 0;
  std::unique_ptr<InputFile> file_;
  std::unique_ptr<items::FileReader> reader_;
  // The bytes that `reader_` has not consumed, and whether it can consume some without further
  // input.
  std::string unconsumed_;
  bool has_backlog_ = false;
  bool is_member_read_ = false;
  bool has_paused_ = false;
  std::optional<std::string> error_;
  // Totals of the completed files and members.
  items::SkipCounts skip_counts_;
  std::uint64_t position_ = 0;
};

}  // namespace bloomsrv::cli
