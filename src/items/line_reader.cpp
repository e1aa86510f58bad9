#include "items/line_reader.hpp"

#include <cstring>
#include <format>

#include "items/error.hpp"
#include "items/line_ends.hpp"
#include "items/text.hpp"
#include "util/text.hpp"

namespace bloomsrv::items {

std::size_t LineReader::read(std::string_view text, bool is_last, ItemList& items) {
  std::size_t size = text.size();
  if (!is_last) {
    const void* const last_end = memrchr(text.data(), '\n', size);
    const std::size_t complete_bytes =
        last_end == nullptr ? 0 : static_cast<const char*>(last_end) - text.data() + 1;
    // An unfinished line waits for its end, unless it is too long even for a BOM and a CR.
    if (size - complete_bytes <= encoding_.get_max_text_size() + 4) size = complete_bytes;
  }
  text = text.substr(0, size);
  if (line_number_ == 0) text = strip_bom(text);

  // Validating the entire chunk at once is much faster. Lines are validated only to locate an
  // error.
  is_valid_utf8_ = is_utf8_text(text);
  has_cr_ = text.contains('\r');
  const std::size_t previous_count = items.get_all().size();
  const char* start = text.data();
  if (is_valid_utf8_ && !has_cr_ && encoding_.is_plain() && first_empty_line_ == 0) {
    start = append_valid_lines(text, items.get_all());
    line_number_ += items.get_all().size() - previous_count;
  }
  for_each_line_end({start, text.end()}, [&](const char* end) {
    read_line({start, end != start && end[-1] == '\r' ? end - 1 : end}, items);
    start = end + 1;
  });
  if (start != text.end()) read_line({start, text.end()}, items);
  return size;
}

void LineReader::read_line(std::string_view line, ItemList& items) {
  ++line_number_;
  if (!is_valid_utf8_ || (has_cr_ && line.contains('\r'))) validate_line(line);
  if (line.empty()) {
    if (first_empty_line_ == 0) first_empty_line_ = line_number_;
  } else if (first_empty_line_ != 0) {
    throw Error(std::format("Line {} is empty, which would shift the answers after it; remove it",
                            first_empty_line_));
  } else if (!encoding_.try_append_item(line, items)) {
    encoding_.throw_item_error(std::format("Line {}", line_number_), line);
  }
}

void LineReader::validate_line(std::string_view line) const {
  // An overlong line may have been truncated inside a character, and is rejected for its length.
  const std::string subject = std::format("Line {}", line_number_);
  if (line.size() <= encoding_.get_max_text_size()) require_utf8_text(line, subject);
  if (line.contains('\r')) throw Error(std::format("{} {}", subject, lone_cr_message));
}

}  // namespace bloomsrv::items
