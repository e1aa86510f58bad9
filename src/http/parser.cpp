#include "http/parser.hpp"

#include <algorithm>
#include <boost/beast/core/string.hpp>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/url/grammar/lut_chars.hpp>

#include "http/error.hpp"
#include "items/byte_search.hpp"

namespace bloomsrv::http {
namespace {

namespace beast = boost::beast;
using beast::error_code;
using beast::http::field;

/// A Beast parser whose callbacks do nothing. Subclasses override those that they need.
class BaseParser : public beast::http::basic_parser<true> {
 protected:
  using Text = beast::string_view;

  BaseParser() { body_limit(boost::none); }

  /// Parses `input` and returns the number of bytes consumed. Sets `needs_input` if the parser
  /// cannot continue without more bytes.
  std::size_t parse(std::string_view input, bool& needs_input) {
    error_code error;
    const std::size_t consumed_bytes =
        put(boost::asio::const_buffer(input.data(), input.size()), error);
    needs_input = error == beast::http::error::need_more;
    if (error && !needs_input)
      throw make_bad_request_error("Malformed HTTP request: " + error.message());
    return consumed_bytes;
  }

  virtual void on_field(field name, std::string_view name_text, std::string_view value) = 0;

 private:
#if BOOST_VERSION >= 109000
  void on_trailer_field_impl(field name, Text name_text, Text value, error_code&) final {
    on_field(name, name_text, value);
  }
#endif
  void on_field_impl(field name, Text name_text, Text value, error_code&) final {
    on_field(name, name_text, value);
  }
  void on_request_impl(beast::http::verb, Text, Text, int, error_code&) override {}
  void on_response_impl(int, Text, int, error_code&) override {}
  void on_header_impl(error_code&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, error_code&) override {}
  std::size_t on_body_impl(Text, error_code&) override { return 0; }
  void on_chunk_header_impl(std::uint64_t, Text, error_code&) override {}
  std::size_t on_chunk_body_impl(std::uint64_t, Text, error_code&) override { return 0; }
  void on_finish_impl(error_code&) override {}
};

constexpr boost::urls::grammar::lut_chars is_host_byte(
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~%!$&'()*+,;=:[]");

/// Fills a RequestHead from the request line and the headers, and validates them.
class HeadParser final : public BaseParser {
 public:
  HeadParser(std::string_view input, RequestHead& head)
      : input_(input.substr(0, max_head_bytes)), head_(head) {
    header_limit(2 * max_head_bytes);
  }

  bool parse_input() {
    bool needs_input = false;
    head_.size = parse(input_, needs_input);
    if (needs_input && input_.size() == max_head_bytes) {
      const bool is_in_first_line = !input_.contains('\n');
      throw Error{is_in_first_line ? 414U : 431U,
                  "The request line and headers exceed the limit of 16 KiB"};
    }
    if (needs_input) return false;
    if (head_.is_http11 && !head_.host)
      throw make_bad_request_error("An HTTP/1.1 request needs a Host header");
    if (const auto length = content_length()) head_.content_length = *length;
    head_.is_chunked = chunked();
    // Beast would also obey Proxy-Connection.
    head_.keep_alive = has_connection_ ? keep_alive() : head_.is_http11;
    return true;
  }

 private:
  void on_request_impl(beast::http::verb, Text method, Text target, int version,
                       error_code&) override {
    head_.method = method;
    head_.target = target;
    head_.is_http11 = version == 11;
  }

  void on_field(field name, std::string_view name_text, std::string_view value) override {
    // Beast joins folded lines in a buffer of its own, which the views would outlive.
    if (!value.empty() && (std::less()(value.data(), input_.data()) ||
                           std::greater()(value.data(), &input_.back()))) {
      throw make_bad_request_error("A header is folded over several lines");
    }
    switch (name) {
      case field::host:
        if (!std::ranges::all_of(value, is_host_byte))
          throw make_bad_request_error("The Host header is not a host and port");
        return set_once(head_.host, name, value);
      case field::connection:
        has_connection_ = true;
        return;
      case field::if_match:
        return set_once(head_.if_match, name, value);
      case field::if_none_match:
        if (head_.if_none_match != "*") head_.if_none_match = value;
        return;
      case field::content_range:
        throw make_bad_request_error("Content-Range is not supported; send the whole body");
      case field::origin:
        return set_once(head_.origin, name, value);
      case field::authorization:
        return set_once(head_.authorization, name, value);
      case field::content_type:
        return set_once(head_.content_type, name, value);
      case field::content_encoding:
        return set_once(head_.content_encoding, name, value);
      case field::transfer_encoding:
        if (head_.is_http11 && equals_ignoring_case(value, "chunked")) return;
        throw make_bad_request_error(
            "The only Transfer-Encoding supported is chunked, on HTTP/1.1");
      case field::expect:
        if (!equals_ignoring_case(value, "100-continue")) {
          throw Error{417, "The only Expect supported is 100-continue"};
        }
        head_.expects_continue = head_.is_http11;
        return;
      case field::user_agent:
        head_.user_agent = value;
        return;
      case field::accept_language:
        head_.has_accept_language = true;
        return;
      default:
        head_.has_sec_fetch_mode |= equals_ignoring_case(name_text, "sec-fetch-mode");
        head_.has_sec_fetch_site |= equals_ignoring_case(name_text, "sec-fetch-site");
        return;
    }
  }

  /// Stores `value` in `destination`. Throws a 400 if the header `name` was already seen.
  static void set_once(std::optional<std::string_view>& destination, field name,
                       std::string_view value) {
    if (destination)
      throw make_bad_request_error("More than one " + std::string(to_string(name)) + " header");
    destination = value;
  }

  const std::string_view input_;
  RequestHead& head_;
  bool has_connection_ = false;
};

}  // namespace

bool parse_head(std::string_view input, RequestHead& head) {
  return HeadParser(input, head).parse_input();
}

std::optional<std::string_view> HeadPattern::match_query(std::string_view input) const {
  input = input.substr(0, max_head_bytes);
  if (!input.starts_with(prefix_)) return std::nullopt;
  input.remove_prefix(prefix_.size());
  const std::string_view query = input.substr(
      0, items::find_first_byte(
             input, [](auto byte) { return (byte <= ' ') | (byte == '#') | (byte == 0x7f); }));
  if (!input.substr(query.size()).starts_with(suffix_)) return std::nullopt;
  return query;
}

bool equals_ignoring_case(std::string_view a, std::string_view b) { return beast::iequals(a, b); }

std::string_view get_reason_phrase(unsigned status) {
  return obsolete_reason(beast::http::int_to_status(status));
}

/// Decodes a chunked body in place. The constructor parses a dummy head to put Beast in chunked
/// mode.
class BodyReader::ChunkDecoder final : public BaseParser {
 public:
  ChunkDecoder() {
    bool needs_input = false;
    parse("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", needs_input);
  }

  /// Decodes `input` in place from `offset` on, and returns the number of body bytes produced.
  std::size_t decode(net::InputBuffer& input, std::size_t offset) {
    char* const start = write_position_ = input.data() + offset;
    std::string_view remaining = input.get_view().substr(offset);
    // No chunked body is shorter than "0\r\n\r\n", and Beast asserts on a shorter final chunk.
    bool needs_input = !has_started_ && remaining.size() < std::string_view("0\r\n\r\n").size();
    while (!needs_input && !remaining.empty() && !is_done()) {
      has_started_ = true;
      const std::string_view unparsed = remaining;
      remaining.remove_prefix(parse(unparsed, needs_input));
      if (needs_input || is_done())
        check_framing(needs_input ? unparsed
                                  : unparsed.substr(0, unparsed.size() - remaining.size()));
    }
    const std::size_t decoded_size = write_position_ - start;
    input.erase(offset + decoded_size, remaining.data() - write_position_);
    return decoded_size;
  }

 private:
  /// Enforces the size limits on `framing`: a chunk's size line, possibly incomplete, and any
  /// trailers after it.
  static void check_framing(std::string_view framing) {
    const std::size_t line_size = std::min(framing.size(), framing.find("\r\n", 1));
    // Allow 20 bytes for the chunk size and the CRLF that ends the previous chunk.
    check_extensions(line_size - std::min<std::size_t>(line_size, 20));
    if (framing.size() - line_size > max_head_bytes + 2) {
      throw Error{431, "The trailers exceed the limit of 16 KiB"};
    }
  }

  static void check_extensions(std::size_t size) {
    if (size > max_head_bytes) throw Error{413, "Chunk extensions exceed the limit of 16 KiB"};
  }

  void on_field(field, std::string_view, std::string_view) override {}

  void on_chunk_header_impl(std::uint64_t, Text extensions, error_code&) override {
    check_extensions(extensions.size());
  }

  std::size_t on_chunk_body_impl(std::uint64_t, Text bytes, error_code&) override {
    if (write_position_ != bytes.data()) std::memmove(write_position_, bytes.data(), bytes.size());
    write_position_ += bytes.size();
    return bytes.size();
  }

  char* write_position_ = nullptr;
  bool has_started_ = false;
};

BodyReader::BodyReader(const RequestHead& head)
    : chunk_decoder_(head.is_chunked ? std::make_unique<ChunkDecoder>() : nullptr),
      missing_bytes_(head.content_length.value_or(0)) {}

BodyReader::~BodyReader() = default;

std::string_view BodyReader::read(net::InputBuffer& input, std::size_t offset) {
  if (chunk_decoder_) {
    available_bytes_ += chunk_decoder_->decode(input, offset + available_bytes_);
  } else {
    const auto received_bytes =
        std::min<std::uint64_t>(missing_bytes_, input.size() - offset - available_bytes_);
    missing_bytes_ -= received_bytes;
    available_bytes_ += received_bytes;
  }
  return input.get_view().substr(offset, available_bytes_);
}

bool BodyReader::is_complete() const {
  return chunk_decoder_ ? chunk_decoder_->is_done() : missing_bytes_ == 0;
}

}  // namespace bloomsrv::http
