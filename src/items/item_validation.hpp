#pragma once

#include "items/read_options.hpp"
#include "items/row.hpp"
#include "items/skip_reason.hpp"

namespace bloomsrv::items {

/// The trailing items and rows of an Output.
struct ValidationRange {
  std::size_t first_item_index;
  std::size_t first_row_index;
  /// Whether the file had a valid item before these.
  bool follows_valid_item;
};

/// Validates the items in `range` for `type`. With `options.skip_invalid`, it removes the invalid
/// ones, and marks and counts each row that loses all its items. Otherwise it removes the first
/// invalid row and all later ones, and throws Error. REQUIRES: `output.rows` is not null, and
/// `type` is not `bytes`.
void validate_items(ItemType type, const ReadOptions& options, const ValidationRange& range,
                    const Output& output, SkipCounts& skip_counts);

/// Returns a message such as "Line 3 has 'a b', which is not a DNS name: …".
std::string format_invalid_item(ItemType type, std::string_view item, std::uint64_t line_number);

}  // namespace bloomsrv::items
