#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "items/read_options.hpp"

namespace bloomsrv::items {

/// The first lines of a file, from which its format is detected. They do not depend on how the file
/// is split into chunks. The text and the options must outlive the sample.
class Sample {
 public:
  /// Returns std::nullopt if more text is needed.
  static std::optional<Sample> try_collect(std::string_view text, InputState input_state,
                                           const ReadOptions& options);

  /// Chooses csv, jsonl or json, for options that give a column and no format.
  [[nodiscard]] Format detect_column_format() const;

  /// Chooses among comma, semicolon and tab. Throws Error if the rows are ambiguous.
  [[nodiscard]] char detect_delimiter() const;

  /// Throws Error if the lines look like something other than one item each.
  void require_plain_list() const;
  /// Throws Error if the lines look like a hosts file or rules, but not in `format`.
  void require_list_format(Format format) const;

  /// Returns whether most lines, without their comments, are names or addresses.
  [[nodiscard]] bool is_name_list() const;

 private:
  explicit Sample(const ReadOptions& options) : options_(options) {}

  /// Returns the lines that do not start with '#', or all lines if every one does.
  [[nodiscard]] std::vector<std::string_view> get_data_lines() const;

  /// How a delimiter splits the rows.
  struct SplitStats {
    std::size_t row_count = 0;
    /// The size of the largest group of rows with the same cell count, if that count is above 1.
    std::size_t consistent_row_count = 0;
    /// The formatted cells of the first row in that group.
    std::string columns{};
  };
  [[nodiscard]] SplitStats compute_split_stats(char delimiter) const;

  [[nodiscard]] bool has_comments() const;
  /// Returns the phrase that completes "The file looks like", with the options to use, or
  /// std::nullopt if the sample is not a table.
  [[nodiscard]] std::optional<std::string> format_table_advice() const;

  [[nodiscard]] std::string format_digest_advice(std::size_t digit_count) const;
  [[nodiscard]] std::string format_list_advice(Format format) const;

  /// Returns the items that the format `list` would give.
  [[nodiscard]] std::vector<std::string_view> get_list_items() const;
  /// Returns `hosts`, `adblock`, `dnsmasq`, `unbound` or `rpz` if the lines look like that format.
  [[nodiscard]] std::optional<Format> detect_list_format() const;

  const ReadOptions& options_;
  // Trimmed, and none is empty.
  std::vector<std::string_view> lines_;
};

}  // namespace bloomsrv::items
