#pragma once

#include <string>

#include "items/error.hpp"
#include "operations/operation_result.hpp"

namespace bloomsrv::http {

/// A rejected request. The client receives `status` and the body {"error": message}.
struct Error {
  /// Returns the value of the header X-Error-Code.
  [[nodiscard]] std::string_view get_code() const;
  /// Returns all the header lines of the response.
  [[nodiscard]] std::string format_headers() const;

  unsigned status;
  std::string message;
  /// Extra header lines, each ending in CRLF.
  std::string headers{};
  /// Empty for the default code of `status`.
  std::string_view code{};
};

inline Error make_bad_request_error(std::string message) { return {400, std::move(message)}; }

inline Error make_item_error(std::string message) {
  return {400, std::move(message), {}, "invalid_item"};
}

/// Converts a failed operation's result, or an item parse error, to a status code and a message.
Error to_http_error(const engine::OperationResult& result);
Error to_http_error(const items::Error& error);

/// Returns a 415 for an unsupported `content_type`. The message ends with `advice`.
Error make_unsupported_type_error(std::string_view content_type, std::string_view advice);
/// Returns a 409 for the filter `name`, which tells the client to use `overwrite_option`.
Error make_already_exists_error(std::string_view name, std::string_view overwrite_option);

/// Appends "; {item_count} items {verb_phrase}" to the message, to report a partial add, remove or
/// load. A 404 or 503 with no items is returned unchanged.
Error append_progress(Error error, std::uint64_t item_count, std::string_view verb_phrase);

}  // namespace bloomsrv::http
