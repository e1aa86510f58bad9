#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "http/error.hpp"

namespace bloomsrv::http {

inline constexpr std::string_view json_content_type = "application/json";

/// Formats responses for one request's HTTP version, method and origin. Cheap to capture by value.
struct ResponseWriter {
  /// The allowed web origin that made the request, if one did.
  const std::string* cors_origin = nullptr;
  bool is_head_request = false;
  bool is_http11 = true;
  bool keep_alive = true;

  /// Appends the status line and the headers to `out`. Without `length` the body is chunked or, on
  /// HTTP/1.0, ends when the connection closes. Adds "Cache-Control: no-store" unless `headers`
  /// starts with its own Cache-Control. Counts an error status in the metrics.
  void write_head(std::string& out, unsigned status, std::optional<std::size_t> length,
                  std::string_view type = json_content_type, std::string_view headers = {}) const;

  /// Appends a complete response whose body is the concatenation of `parts`.
  void write_json(std::string& out, unsigned status, std::initializer_list<std::string_view> parts,
                  std::string_view headers = {}) const;

  /// Appends the response for `error`.
  void write_error(std::string& out, const Error& error) const;

  /// Returns true if all members have their defaults, so that responses differ only in status and
  /// body.
  [[nodiscard]] bool is_plain() const {
    return cors_origin == nullptr && !is_head_request && is_http11 && keep_alive;
  }
};

/// Escapes `text` for use in a JSON string, without the quotes. Bytes that are not UTF-8 become
/// U+FFFD. The result views `text` or `scratch`.
std::string_view escape_json(std::string_view text, std::string& scratch);

}  // namespace bloomsrv::http
