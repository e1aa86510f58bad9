#include "operations/key_pattern.hpp"

#include <algorithm>
#include <boost/container/small_vector.hpp>

#include "operations/names.hpp"

namespace bloomsrv::engine {

KeyPattern::KeyPattern(std::string_view pattern)
    : words_per_row_(pattern.size() / 64 + 1), masks_(row_count * words_per_row_) {
  while (!pattern.empty()) {
    const bool is_escaped = pattern.size() >= 2 && pattern[0] == '\\';
    const unsigned char byte = pattern[is_escaped ? 1 : 0];
    pattern.remove_prefix(is_escaped ? 2 : 1);
    if (!is_escaped && byte == '*') {
      mark_last_state(star_row);
      continue;
    }
    ++token_count_;
    if (!is_escaped && byte == '[') {
      parse_class(pattern);
    } else {
      mark_last_state(!is_escaped && byte == '?' ? negated_row : byte);
    }
  }
}

/// As in Redis, a class that is not closed runs to the end, and a range may be reversed.
void KeyPattern::parse_class(std::string_view& pattern) {
  if (pattern.starts_with('^')) {
    mark_last_state(negated_row);
    pattern.remove_prefix(1);
  }
  while (!pattern.empty() && pattern.front() != ']') {
    const bool is_escaped = pattern.size() >= 2 && pattern[0] == '\\';
    const std::size_t size = is_escaped ? 2 : pattern.size() >= 3 && pattern[1] == '-' ? 3 : 1;
    const unsigned char first = pattern[is_escaped ? 1 : 0];
    const unsigned char last = pattern[size - 1];
    for (std::size_t byte = std::min(first, last); byte <= std::max(first, last); ++byte)
      mark_last_state(byte);
    pattern.remove_prefix(size);
  }
  pattern.remove_prefix(pattern.empty() ? 0 : 1);
}

void KeyPattern::mark_last_state(std::size_t row) {
  masks_[row * words_per_row_ + token_count_ / 64] |= std::uint64_t{1} << token_count_ % 64;
}

bool KeyPattern::matches(std::string_view key) const {
  if (key.size() < token_count_) return false;
  const std::size_t last_word = token_count_ / 64;
  const std::uint64_t final_state = std::uint64_t{1} << token_count_ % 64;
  const std::uint64_t* const negated = &masks_[negated_row * words_per_row_];
  const std::uint64_t* const stars = &masks_[star_row * words_per_row_];
  boost::container::small_vector<std::uint64_t, max_pattern_bytes / 64 + 1> storage(last_word + 1);
  std::uint64_t* const states = storage.data();
  states[0] = 1;
  for (const unsigned char byte : key) {
    // A trailing * matches the rest of the key.
    if ((states[last_word] & stars[last_word] & final_state) != 0) return true;
    const std::uint64_t* const listed = &masks_[byte * words_per_row_];
    std::uint64_t carry = 0;
    std::uint64_t active = 0;
    for (std::size_t i = 0; i <= last_word; ++i) {
      const std::uint64_t previous = states[i];
      states[i] = ((previous << 1 | carry) & (listed[i] ^ negated[i])) | (previous & stars[i]);
      carry = previous >> 63;
      active |= states[i];
    }
    if (active == 0) return false;
  }
  return (states[last_word] & final_state) != 0;
}

}  // namespace bloomsrv::engine
