#include "http/response.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "http/json.hpp"
#include "http/parser.hpp"
#include "items/byte_search.hpp"
#include "metrics/counters.hpp"

namespace bloomsrv::http {
namespace {

/// Returns the status line and the Date and Content-Type headers. The result is cached per thread,
/// since it rarely changes, and is valid until the next call.
std::string_view get_head_prefix(unsigned status, std::string_view type) {
  thread_local struct {
    std::time_t time = 0;
    unsigned status = 0;
    const char* type = nullptr;
    std::string text;
  } cached;
  const std::time_t now = std::time(nullptr);
  if (now != cached.time || status != cached.status || type.data() != cached.type) {
    cached = {now, status, type.data(),
              fmt::format("HTTP/1.1 {} {}\r\nDate: {:%a, %d %b %Y %T} GMT\r\nContent-Type: {}\r\n",
                          status, get_reason_phrase(status), fmt::gmtime(now), type)};
  }
  return cached.text;
}

/// A cached head of a plain JSON response. Later responses of the same length are likely to reuse
/// it.
struct CachedHead {
  std::time_t time = 0;
  unsigned status = 0;
  std::size_t length = 0;
  std::string text;
};

/// Appends `head` and `parts` to `out` with a single capacity check.
/// REQUIRES: `size` is the total size of `parts`.
void append_response(std::string& out, std::string_view head,
                     std::initializer_list<std::string_view> parts, std::size_t size) {
  const std::size_t start = out.size();
  out.resize_and_overwrite(start + head.size() + size, [&](char* bytes, std::size_t total) {
    char* next = std::ranges::copy(head, bytes + start).out;
    for (const std::string_view part : parts) next = std::ranges::copy(part, next).out;
    return total;
  });
}

}  // namespace

void ResponseWriter::write_head(std::string& out, unsigned status,
                                std::optional<std::size_t> length, std::string_view type,
                                std::string_view headers) const {
  if (status >= 400)
    metrics::increment_counter(metrics::get_thread_counters(metrics::http).errors.at(status - 400));
  out += get_head_prefix(status, type);
  // A cached "absent" answer would become wrong once the item is added.
  if (!headers.starts_with("Cache-Control:")) out += "Cache-Control: no-store\r\n";
  out += headers;
  if (!keep_alive) {
    out += "Connection: close\r\n";
  } else if (!is_http11) {
    out += "Connection: keep-alive\r\n";
  }
  if (cors_origin != nullptr) {
    out += "Access-Control-Allow-Origin: " + *cors_origin +
           "\r\nVary: Origin\r\n"
           "Access-Control-Expose-Headers: ETag, X-Error-Code, X-Total-Count\r\n";
  }
  if (length) {
    const fmt::format_int digits(*length);
    out.append("Content-Length: ").append(digits.data(), digits.size()).append("\r\n\r\n");
  } else {
    out += is_http11 && status != 304 ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n";
  }
}

void ResponseWriter::write_json(std::string& out, unsigned status,
                                std::initializer_list<std::string_view> parts,
                                std::string_view headers) const {
  std::size_t length = 0;
  for (const std::string_view part : parts) length += part.size();
  if (!is_plain() || !headers.empty()) {
    write_head(out, status, length, json_content_type, headers);
    if (!is_head_request) append_response(out, {}, parts, length);
    return;
  }
  thread_local std::array<CachedHead, 64> cached_heads;
  CachedHead& cached = cached_heads[length % cached_heads.size()];
  if (const std::time_t now = std::time(nullptr);
      cached.time != now || cached.status != status || cached.length != length) {
    std::string text;
    write_head(text, status, length);
    cached = {now, status, length, std::move(text)};
  }
  append_response(out, cached.text, parts, length);
}

void ResponseWriter::write_error(std::string& out, const Error& error) const {
  write_json(out, error.status, {format_json({{"error", error.message}})}, error.format_headers());
}

std::string_view escape_json(std::string_view text, std::string& scratch) {
  // Most items need no escaping, and a JSON dump would cost as much as the rest of the request.
  const auto is_special = [](auto byte) {
    return (byte < ' ') | (byte >= 0x80) | (byte == '"') | (byte == '\\');
  };
  if (items::find_first_byte(text, is_special) == text.size()) return text;
  scratch = format_json(text);
  return std::string_view(scratch).substr(1, scratch.size() - 2);
}

}  // namespace bloomsrv::http
