#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace bloomsrv::engine {

/// A compiled Redis glob pattern, on bytes: *, ?, [a-z], [^a] and backslash.
///
/// It is a nondeterministic automaton with one bit for each state (the shift-and algorithm), so it
/// never backtracks: each key byte costs one step for every 64 bytes of the pattern. A token is an
/// element that matches one byte, and state n means that the first n tokens have matched.
class KeyPattern {
 public:
  explicit KeyPattern(std::string_view pattern);

  [[nodiscard]] bool matches(std::string_view key) const;

 private:
  // The rows of `masks_`. Row b, below 256, has the states whose token lists byte b.
  /// The states whose token matches the bytes that it does not list.
  static constexpr std::size_t negated_row = 256;
  /// The states that are followed by a *.
  static constexpr std::size_t star_row = 257;
  static constexpr std::size_t row_count = 258;

  /// Removes a character class, up to its ], from the start of `pattern`.
  void parse_class(std::string_view& pattern);
  /// Sets the bit of the last state in `row`.
  void mark_last_state(std::size_t row);

  std::size_t words_per_row_;
  std::vector<std::uint64_t> masks_;
  std::size_t token_count_ = 0;
};

}  // namespace bloomsrv::engine
