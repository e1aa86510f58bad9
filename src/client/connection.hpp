#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "client/stream.hpp"
#include "core/format/file_chunks.hpp"

namespace bloomsrv::client {

struct Request {
  std::string method;
  std::string target;
  std::string content_type{};
  std::string body{};
  /// If set, the body comes from this producer with chunked encoding, and `body` is ignored.
  ChunkProducer produce_body{};
  /// The If-Match header, if not empty.
  std::string if_match{};
};

struct Response {
  /// Returns a message with the status and the server's error text.
  [[nodiscard]] std::string format_error() const;
  /// Returns this response if its status is 2xx, and otherwise throws std::runtime_error with
  /// `format_error()`.
  Response require_success() &&;

  unsigned status = 0;
  std::string body;
  std::string etag{};
  /// The server announced that it processes no later request on this connection (RFC 9112, 9.6).
  bool closes_connection = false;
};

/// A parsed http(s)://HOST:PORT[/PREFIX][/filters/NAME].
struct Address {
  /// Throws std::invalid_argument.
  explicit Address(std::string_view url);

  [[nodiscard]] std::string get_filter_path() const;

  ServerEndpoint server;
  /// The path prefix of a reverse proxy, without a trailing slash.
  std::string prefix;
  /// Empty if the URL is that of a whole server.
  std::string name;
};

/// Percent-encodes every byte of `text` that is not an unreserved character.
std::string encode_url_component(std::string_view text);

/// A blocking HTTP connection that supports pipelining. Calls throw the exceptions of Stream.
class Connection {
 public:
  /// `server` must outlive the connection.
  explicit Connection(const ServerEndpoint& server) : server_(server), stream_(server) {}

  void send(const Request& request);
  /// Starts a request with a chunked body, which `send_chunk` sends. An empty chunk ends the body.
  void send_header(const Request& request) { send_header(request, true); }
  void send_chunk(std::string_view chunk);

  /// Returns the next response. If `on_body_chunk` is set, a 2xx body is streamed to it instead of
  /// being stored.
  Response receive(const std::function<void(std::string_view)>& on_body_chunk = {});

  /// Returns true if the server has closed the connection, or may be about to. REQUIRES: no
  /// response is pending.
  [[nodiscard]] bool is_stale() const;

 private:
  void send_header(const Request& request, bool is_chunked);

  const ServerEndpoint& server_;
  Stream stream_;
  // The unparsed bytes are input_[parsed_size_, filled_size_).
  std::string input_;
  std::size_t parsed_size_ = 0;
  std::size_t filled_size_ = 0;
  std::chrono::steady_clock::time_point last_use_time_ = std::chrono::steady_clock::now();
};

}  // namespace bloomsrv::client
