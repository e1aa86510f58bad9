#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "items/item_list.hpp"

namespace bloomsrv::resp {

/// Thrown for malformed input, after which the connection closes. If `message` is empty, no error
/// reply is sent.
struct ProtocolError {
  std::string message;
};

/// The trailing arguments of a long command, which are validated but still encoded.
struct ArgumentTail {
  /// Moves up to `max_count` arguments to `items`.
  void take_arguments(std::size_t max_count, items::ItemList& items);

  std::string_view bytes{};
  std::size_t argument_count = 0;
};

/// Parses commands without copying, from arrays of bulk strings or from inline text.
class Parser {
 public:
  /// Enough for the name and the maximum number of keys. A command with more arguments leaves all
  /// but the first few in `tail`.
  static constexpr std::size_t max_arguments = 100'001;

  /// If `input` starts with a complete command, appends its arguments to `items` and returns its
  /// size in bytes. Otherwise returns 0, and the next `input` must start with the same bytes.
  /// Throws ProtocolError.
  std::size_t parse(std::string_view input, items::ItemList& items);

  // These describe the last command that `parse` returned.
  ArgumentTail tail;
  std::size_t max_argument_size = 0;

 private:
  template <typename Consumer>
  bool scan_array(std::string_view input, Consumer consume);

  // The validated part of an incomplete command, so that a long command is not rescanned.
  std::size_t scanned_bytes_ = 0;
  std::size_t remaining_arguments_ = 0;
};

}  // namespace bloomsrv::resp
