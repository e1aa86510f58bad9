#pragma once

#include <cassert>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "net/input_buffer.hpp"

// HTTP/1.1 framing: Beast's parser, plus the checks and limits that Beast leaves to its caller.
// Invalid input throws Error, after which the connection must be closed.
namespace bloomsrv::http {

inline constexpr std::size_t max_head_bytes = 16 << 10;

/// The request line and the headers that the server uses. The views point into the parsed input.
struct RequestHead {
  std::size_t size = 0;
  std::string_view method;
  std::string_view target;
  std::optional<std::string_view> host;
  std::optional<std::string_view> origin;
  std::optional<std::string_view> authorization;
  std::optional<std::string_view> content_type;
  std::optional<std::string_view> content_encoding;
  std::optional<std::uint64_t> content_length;
  std::string_view user_agent;
  bool has_accept_language = false;
  bool has_sec_fetch_mode = false;
  bool has_sec_fetch_site = false;
  std::string_view if_none_match;
  std::optional<std::string_view> if_match;
  bool is_chunked = false;
  bool is_http11 = false;
  bool keep_alive = false;
  bool expects_continue = false;

  /// The Content-Type without its parameters.
  [[nodiscard]] std::string_view get_media_type() const {
    const std::string_view type = content_type.value_or("");
    return type.substr(0, type.find_first_of("; \t"));
  }
  [[nodiscard]] bool has_body_headers() const { return is_chunked || content_length; }
};

/// Parses the start of `input` into `head`. Returns false if the head is incomplete.
bool parse_head(std::string_view input, RequestHead& head);

/// The text of a parsed head, without its query. Pipelined requests usually differ only in the
/// query, and comparing them is several times as fast as parsing them.
class HeadPattern {
 public:
  /// REQUIRES: `query` is a substring view of `text`, whose bytes outlive this object.
  HeadPattern(std::string_view text, std::string_view query)
      : prefix_(text.begin(), query.begin()), suffix_(query.end(), text.end()) {}

  /// Returns the query of the head at the start of `input`, if the query is valid and the rest of
  /// that head equals the pattern.
  [[nodiscard]] std::optional<std::string_view> match_query(std::string_view input) const;
  [[nodiscard]] std::size_t size() const { return prefix_.size() + suffix_.size(); }

 private:
  std::string_view prefix_;
  std::string_view suffix_;
};

bool equals_ignoring_case(std::string_view a, std::string_view b);
std::string_view get_reason_phrase(unsigned status);

/// Tracks a request's body in the input buffer, and removes any chunk framing in place.
class BodyReader {
 public:
  explicit BodyReader(const RequestHead& head);
  ~BodyReader();

  /// Returns the body bytes that are received and not yet consumed. They start at `offset` in
  /// `input`.
  std::string_view read(net::InputBuffer& input, std::size_t offset);

  /// Records that the caller consumed the first `size` bytes that read() returned.
  void mark_consumed(std::size_t size) {
    assert(size <= available_bytes_);
    available_bytes_ -= size;
  }

  [[nodiscard]] bool is_complete() const;

 private:
  class ChunkDecoder;

  std::unique_ptr<ChunkDecoder> chunk_decoder_;
  std::uint64_t missing_bytes_;
  std::size_t available_bytes_ = 0;
};

}  // namespace bloomsrv::http
