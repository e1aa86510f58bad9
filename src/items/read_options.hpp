#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "items/item_encoding.hpp"

namespace bloomsrv::items {

enum class Format { lines, csv, jsonl, json, list, hosts, adblock, dnsmasq, unbound, rpz };

std::string_view get_format_name(Format format);
/// Returns whether the rows of `format` are rules that block DNS names.
inline bool has_rules(Format format) { return format >= Format::hosts; }
inline bool accepts_free_text(ItemType type) {
  return type == ItemType::bytes || type == ItemType::text;
}

/// Whether more input follows the bytes that a reader is given.
enum class InputState {
  more,
  /// More may follow, but not soon, so format detection should not wait for it.
  pause,
  end
};

/// As a delimiter, it stands for any run of white space.
inline constexpr char any_space = ' ';

/// How to read a file of items. These are the parameters of `load` and the options of the commands.
struct ReadOptions {
  static constexpr std::array<std::string_view, 9> names{"format",  "column",   "delimiter",
                                                         "comment", "skip",     "trim",
                                                         "charset", "encoding", "skip_invalid"};

  /// `name` is one of `names`. Throws Error for a bad value.
  void set_option(std::string_view name, std::string_view value);

  /// Returns `column` as a one-based number, or std::nullopt if it is not numeric.
  [[nodiscard]] std::optional<std::size_t> get_column_number() const;
  [[nodiscard]] bool is_raw() const { return charset == "raw"; }

  /// Returns the item type of a new filter for which none was requested.
  [[nodiscard]] ItemType get_implied_item_type() const;
  /// Returns false if a filter of `item_type` would miss names that `format` covers.
  [[nodiscard]] bool has_compatible_item_type() const;
  /// Throws Error unless `has_compatible_item_type()`.
  void require_compatible_item_type() const;

  std::optional<Format> format{};
  /// Each of these three is empty unless it was given.
  std::string column{};
  std::string comment{};
  std::string charset{};
  std::optional<char> delimiter{};
  std::uint64_t skip = 0;
  std::optional<bool> trim{};
  ItemEncoding encoding{std::nullopt};

  /// Whether an invalid row is skipped, and is not an error.
  bool skip_invalid = false;

  /// The type of the filter that receives the items, for which they are validated.
  ItemType item_type = ItemType::bytes;
  /// The file's name ends in .csv or .tsv, so even one row with a delimiter is a table.
  bool has_table_name = false;
  /// As in Unix text tools: lines are arbitrary bytes, an empty line is an item, and no line is
  /// rejected for resembling another format.
  bool accepts_any_line = false;
  /// Whether error messages show command-line options instead of query parameters.
  bool is_for_command = false;

  /// Formats an option for an error message: "column=2", or "--column 2".
  [[nodiscard]] std::string format_option(std::string_view name, std::string_view value) const;
  /// Returns "--item-type ip", or "a filter with item_type=ip".
  [[nodiscard]] std::string format_type_option(ItemType type) const;
  /// Returns the end of a sentence that starts "Line 3", for a digest that has a colon.
  [[nodiscard]] std::string format_colon_advice() const;
};

}  // namespace bloomsrv::items
