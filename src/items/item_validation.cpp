#include "items/item_validation.hpp"

#include <format>

#include "core/item_types/key_batch.hpp"
#include "items/list_syntax.hpp"
#include "items/text.hpp"

namespace bloomsrv::items {
namespace {

/// Returns the indexes of the invalid `items` in ascending order, plus `offset`.
std::vector<std::size_t> find_invalid_items(ItemType type, std::span<const std::string_view> items,
                                            std::size_t offset) {
  using namespace item_types;
  std::vector<std::size_t> indexes;
  for_each_key_batch(type, items, [&](const KeyBatch& batch, std::size_t first_index) {
    for (std::size_t i = 0; batch.get_invalid_count() != 0 && i < batch.size(); ++i) {
      if (batch.get_error(i) != ItemError::none) indexes.push_back(offset + first_index + i);
    }
  });
  return indexes;
}

[[noreturn]] void throw_invalid_item(ItemType type, const ReadOptions& options,
                                     std::string_view item, std::uint64_t line_number,
                                     bool follows_valid_item) {
  if (type == ItemType::hex && item.contains(':'))
    throw_line_error<UndecodableItem>(line_number, options.format_colon_advice());
  std::string message = format_invalid_item(type, item, line_number);
  if (const std::optional format = detect_rule_format(item); format && format != options.format) {
    message +=
        "; read such rules with " + options.format_option("format", get_format_name(*format));
  } else if (follows_valid_item) {
    // If the first item is invalid, the options or the type are more likely to be wrong.
    message += "; skip invalid rows with " + options.format_option("skip_invalid", "true");
  }
  throw UndecodableItem(message);
}

}  // namespace

std::string format_invalid_item(ItemType type, std::string_view item, std::uint64_t line_number) {
  return std::format("Line {} has {}, which {}", line_number, format_quoted(item, 80),
                     describe_item_error(type, item).value_or("is invalid"));
}

void validate_items(ItemType type, const ReadOptions& options, const ValidationRange& range,
                    const Output& output, SkipCounts& skip_counts) {
  std::vector<std::string_view>& items = output.items.get_all();
  const std::vector invalid_indexes = find_invalid_items(
      type, std::span(items).subspan(range.first_item_index), range.first_item_index);
  if (invalid_indexes.empty()) return;
  auto next_invalid = invalid_indexes.begin();
  std::size_t item_index = range.first_item_index;
  std::size_t kept_count = item_index;
  std::size_t error_count = 0;
  for (std::size_t row_index = range.first_row_index; row_index < output.rows->size();
       ++row_index) {
    Row& row = (*output.rows)[row_index];
    const std::size_t row_start = kept_count;
    std::optional<std::string_view> invalid_item;
    for (const std::size_t end = item_index + row.item_count; item_index < end; ++item_index) {
      if (next_invalid != invalid_indexes.end() && *next_invalid == item_index) {
        ++next_invalid;
        invalid_item = invalid_item.value_or(items[item_index]);
      } else {
        items[kept_count++] = items[item_index];
      }
    }
    if (!invalid_item) continue;
    if (!options.skip_invalid) {
      const std::uint64_t line_number = row.line_number;
      items.resize(row_start);
      output.rows->resize(row_index);
      throw_invalid_item(type, options, *invalid_item, line_number,
                         range.follows_valid_item || row_start != range.first_item_index);
    }
    row.item_count = kept_count - row_start;
    if (row.item_count != 0) continue;
    row.is_invalid = true;
    skip_counts.count_row(SkipReason::invalid);
    if (++error_count <= max_row_error_count && output.row_errors != nullptr) {
      output.row_errors->emplace_back(row.line_number,
                                      format_invalid_item(type, *invalid_item, row.line_number));
    }
  }
  items.resize(kept_count);
}

}  // namespace bloomsrv::items
