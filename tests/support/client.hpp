#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "support/channel.hpp"

namespace bloomsrv::testing {

struct Response {
  unsigned status = 0;
  /// Keyed by the header name in lower case.
  std::map<std::string, std::string> headers;
  std::string body;
};

/// Formats an HTTP/1.1 request. Adds Content-Length unless `body` is default-constructed. Each line
/// of `headers` must end in CRLF.
std::string format_request(std::string_view method, std::string_view target,
                           std::string_view body = {}, std::string_view headers = {});

/// Formats `words` as a RESP array of bulk strings.
std::string format_command(const std::vector<std::string>& words);

/// A blocking HTTP and RESP client on a loopback socket. Calls throw if the server closes the
/// connection, or after a timeout of 60 s.
class Client : public Channel {
 public:
  using Channel::Channel;

  /// Reads one HTTP response, validated by Beast's parser. Set `head_only` after a HEAD request.
  Response receive_response(bool head_only = false);
  Response send_request(std::string_view method, std::string_view target,
                        std::string_view body = {}, std::string_view headers = {});

  /// Reads one RESP reply. Each CRLF becomes a space, except the last, which is dropped.
  std::string receive_reply();

  std::string receive_bytes(std::size_t size);
  /// Returns all remaining bytes, once the server has closed the connection.
  std::string receive_until_close();

 private:
  /// Appends one read to `input_`. Returns false if the connection is closed or reset.
  bool fill_input_buffer();
  void wait_for_bytes(std::size_t size);

  std::string input_;
};

inline std::string format_bearer_header(const std::string& token) {
  return "Authorization: Bearer " + token + "\r\n";
}

}  // namespace bloomsrv::testing
