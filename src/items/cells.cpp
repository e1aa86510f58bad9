#include "items/cells.hpp"

#include <algorithm>
#include <format>

#include "items/read_options.hpp"
#include "items/text.hpp"

namespace bloomsrv::items {
namespace {

/// Returns the offset of the quote that closes the one at `open_offset`, or npos.
std::size_t find_closing_quote(std::string_view text, std::size_t open_offset) {
  std::size_t quote = text.find('"', open_offset + 1);
  while (quote != std::string_view::npos && text.substr(quote + 1).starts_with('"'))
    quote = text.find('"', quote + 2);
  return quote;
}

}  // namespace

std::expected<std::size_t, SplitError> split_row(std::string_view text, char delimiter,
                                                 std::vector<Cell>& cells) {
  const char other_delimiter = delimiter == any_space ? '\t' : delimiter;
  const auto is_cell_end = [&](std::size_t offset) {
    return offset == text.size() || text[offset] == delimiter || text[offset] == '\n' ||
           text[offset] == other_delimiter;
  };
  const auto is_blank = [&](std::size_t offset) {
    return offset < text.size() &&
           (text[offset] == ' ' || text[offset] == '\t' || text[offset] == '\r');
  };
  cells.clear();
  std::size_t line_end = std::min(text.size(), text.find('\n'));
  for (std::size_t offset = 0;; ++offset) {
    while (is_blank(offset) && (delimiter == any_space || text[offset] != delimiter)) ++offset;
    const std::size_t start = offset;
    bool is_quoted = false;
    // Space-delimited rows are log lines, where a stray quote must not extend into the next line.
    const std::string_view search_range = delimiter == any_space ? text.substr(0, line_end) : text;
    if (text.substr(offset).starts_with('"') &&
        (delimiter != any_space ||
         find_closing_quote(search_range, start) != std::string_view::npos)) {
      const std::size_t close_offset = find_closing_quote(search_range, start);
      if (close_offset == std::string_view::npos)
        return std::unexpected(SplitError::unclosed_quote);
      for (offset = close_offset + 1; !is_cell_end(offset) && is_blank(offset);) ++offset;
      const std::string_view quoted_text = text.substr(start + 1, close_offset - start - 1);
      is_quoted = is_cell_end(offset);
      if (is_quoted) {
        cells.push_back({quoted_text, true});
      } else if (quoted_text.contains('\n')) {
        return std::unexpected(SplitError::misplaced_quote);
      }
    }
    if (!is_quoted) {
      // Cells are mostly long enough for memchr to beat a loop.
      if (line_end < start) line_end = std::min(text.size(), text.find('\n', start));
      const std::string_view remaining = text.substr(start, line_end - start);
      offset =
          start + std::min(remaining.size(), delimiter == any_space ? remaining.find_first_of(" \t")
                                                                    : remaining.find(delimiter));
      // Built in place, since copying a cell that was just written stalls the CPU.
      const std::string_view cell = trim_whitespace(text.substr(start, offset - start));
      cells.emplace_back().text = {cell.data(), cell.size()};
    }
    if (offset == text.size()) return offset;
    if (text[offset] == '\n') return offset + 1;
  }
}

std::string format_cells(const std::vector<Cell>& cells) {
  constexpr std::size_t max_cell_count = 20;
  std::string list;
  for (std::size_t i = 0; i < std::min(max_cell_count, cells.size()); ++i) {
    list += std::format("{}{} {}", i == 0 ? "" : ", ", i + 1, format_quoted(cells[i].text));
  }
  return cells.size() > max_cell_count ? list + ", …" : list;
}

}  // namespace bloomsrv::items
