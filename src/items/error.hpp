#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace bloomsrv::items {

/// Input that cannot be read as items. The message says where and why.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// An error that is confined to one row, so that `skip_invalid` can skip the row.
struct RowError : Error {
  using Error::Error;
};

/// `description` completes a sentence that starts "Line 3".
template <typename Exception = Error>
[[noreturn]] void throw_line_error(std::uint64_t line_number, std::string_view description) {
  throw Exception(("Line " + std::to_string(line_number) + " ").append(description));
}

/// An item that is not valid in its encoding, or for the item type.
struct UndecodableItem : RowError {
  using RowError::RowError;
};

/// An item that exceeds `max_item_bytes`.
struct ItemTooLarge : RowError {
  explicit ItemTooLarge(const std::string& subject)
      : RowError(subject + " exceeds the limit of 2 MiB for one item") {}
};

}  // namespace bloomsrv::items
