#include "client/connection.hpp"

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/write.hpp>
#include <boost/url.hpp>
#include <cstring>
#include <format>
#include <nlohmann/json.hpp>
#include <sstream>

#include "items/text.hpp"

namespace bloomsrv::client {
namespace {

namespace http = boost::beast::http;
using boost::system::error_code;
using std::chrono::steady_clock;

// Servers and proxies close idle connections, and a write that races with the close cannot safely
// be retried.
constexpr std::chrono::seconds max_idle_time{2};
constexpr std::size_t input_buffer_size = 512 << 10;

/// A Beast body type that passes the bytes to a callback without copying them.
struct CallbackBody {
  using value_type = std::function<void(std::string_view)>;

  // Beast chooses this name.
  struct reader {  // NOLINT(readability-identifier-naming)
    reader(const auto& /*head*/, const value_type& body) : on_body_chunk(body) {}

    static void init(const auto& /*length*/, error_code& error) { error = {}; }
    static void finish(error_code& error) { error = {}; }
    std::size_t put(const boost::asio::const_buffer& bytes, error_code& error) const {
      error = {};
      on_body_chunk({static_cast<const char*>(bytes.data()), bytes.size()});
      return bytes.size();
    }

    const value_type& on_body_chunk;
  };
};

}  // namespace

std::string Response::format_error() const {
  const auto json = nlohmann::json::parse(body, nullptr, false);
  const bool has_error_field =
      json.is_object() && json.contains("error") && json["error"].is_string();
  return std::format(
      "the server answered {}: {}{}", status,
      has_error_field ? json["error"].get<std::string>() : items::format_quoted(body, 200),
      status == 401 ? ". Set BLOOMSRV_TOKEN, or name a token file (see --help)" : "");
}

Response Response::require_success() && {
  if (status / 100 != 2) throw std::runtime_error(format_error());
  return std::move(*this);
}

Address::Address(std::string_view url) {
  // Accept a name with unescaped accents and spaces, as well as a percent-encoded one.
  constexpr std::string_view filters_segment = "/filters/";
  const std::size_t segment_index = url.rfind(filters_segment);
  const bool has_name = segment_index != std::string_view::npos;
  const std::string_view raw_name =
      has_name ? url.substr(segment_index + filters_segment.size()) : "";
  const auto parsed = boost::urls::parse_uri(url.substr(0, segment_index));
  const auto escaped = boost::urls::make_pct_string_view(raw_name);
  if (!parsed || (parsed->scheme() != "http" && parsed->scheme() != "https") ||
      parsed->has_userinfo() || parsed->has_query() || parsed->has_fragment() || !escaped ||
      (has_name && raw_name.empty()) || raw_name.find_first_of("/?#") != std::string_view::npos) {
    throw std::invalid_argument(
        "a filter's URL must be http://HOST:PORT/filters/NAME, and a server's http://HOST:PORT, or "
        "the same with https");
  }
  const bool uses_tls = parsed->scheme() == "https";
  server = {uses_tls, std::string(parsed->encoded_host()),
            parsed->has_port() ? std::string(parsed->port())
            : uses_tls         ? "443"
                               : "80"};
  prefix = parsed->encoded_path();
  if (prefix.ends_with('/')) prefix.pop_back();
  name = escaped->decode();
}

std::string Address::get_filter_path() const {
  return prefix + "/filters/" + encode_url_component(name);
}

std::string encode_url_component(std::string_view text) {
  return boost::urls::encode(text, boost::urls::unreserved_chars);
}

void Connection::send_header(const Request& request, bool is_chunked) {
  http::request<http::empty_body> message;
  message.method_string(request.method);
  message.target(request.target);
  message.set(http::field::host, server_.host + ":" + server_.port);
  if (!server_.token.empty()) message.set(http::field::authorization, "Bearer " + server_.token);
  if (!request.content_type.empty()) message.set(http::field::content_type, request.content_type);
  if (!request.if_match.empty()) message.set(http::field::if_match, request.if_match);
  is_chunked ? message.chunked(true) : message.content_length(request.body.size());
  std::ostringstream head;
  head << message.base();
  stream_.write(head.str());
}

void Connection::send_chunk(std::string_view chunk) {
  stream_.write(std::format("{:x}\r\n", chunk.size()));
  stream_.write(chunk);
  stream_.write("\r\n");
}

void Connection::send(const Request& request) {
  send_header(request, request.produce_body != nullptr);
  if (!request.produce_body) return stream_.write(request.body);
  for_each_chunk(request.produce_body, [this](std::string_view chunk) { send_chunk(chunk); });
  send_chunk({});
}

Response Connection::receive(const std::function<void(std::string_view)>& on_body_chunk) {
  Response response;
  http::response_parser<CallbackBody> parser;
  parser.body_limit(UINT64_MAX);
  parser.get().body() = [&](std::string_view bytes) {
    on_body_chunk&& parser.get().result_int() / 100 == 2
        ? on_body_chunk(bytes)
        : static_cast<void>(response.body += bytes);
  };
  input_.resize(input_buffer_size);
  while (!parser.is_done()) {
    error_code error = http::error::need_more;
    if (parsed_size_ != filled_size_)
      parsed_size_ += parser.put(
          boost::asio::buffer(&input_[parsed_size_], filled_size_ - parsed_size_), error);
    if (error == http::error::need_more) {
      std::memmove(input_.data(), &input_[parsed_size_], filled_size_ - parsed_size_);
      filled_size_ -= std::exchange(parsed_size_, 0);
      const std::size_t size = stream_.read_some(std::span(input_).subspan(filled_size_));
      filled_size_ += size;
      error = size != 0 ? error_code() : http::error::end_of_stream;
      if (size == 0 && parser.got_some()) parser.put_eof(error);
    }
    if (error) throw ConnectionError("the connection failed: " + error.message());
  }
  last_use_time_ = parser.keep_alive() ? steady_clock::now() : steady_clock::time_point();
  response.status = parser.get().result_int();
  response.etag = parser.get()[http::field::etag];
  response.closes_connection = !parser.get().keep_alive();
  return response;
}

bool Connection::is_stale() const {
  return steady_clock::now() > last_use_time_ + max_idle_time || stream_.is_closed_by_peer();
}

}  // namespace bloomsrv::client
