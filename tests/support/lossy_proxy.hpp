#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <format>
#include <functional>
#include <thread>

#include "support/client.hpp"

namespace bloomsrv::testing {

/// A loopback HTTP proxy that can close a connection in place of a response, after the server has
/// applied the request. It serves one connection at a time.
class LossyProxy {
 public:
  struct Request {
    std::string method;
    std::string target;
    std::string body;
  };
  /// Called on the proxy's thread once the server has responded. Returns true to drop the response.
  using DropPolicy = std::function<bool(const Request&)>;

  LossyProxy(std::uint16_t server_port, DropPolicy should_drop)
      : server_port_(server_port), should_drop_(std::move(should_drop)) {}
  /// REQUIRES: no client is connected.
  ~LossyProxy() { shutdown(acceptor_.native_handle(), SHUT_RDWR); }

  [[nodiscard]] std::uint16_t get_port() const { return port_; }

 private:
  using Tcp = boost::asio::ip::tcp;

  void accept_connections() {
    for (boost::system::error_code error; !error;) {
      Tcp::socket socket = acceptor_.accept(error);
      if (!error) forward_requests(socket);
    }
  }

  void forward_requests(Tcp::socket& socket) const {
    namespace beast_http = boost::beast::http;
    boost::beast::flat_buffer buffer;
    for (boost::system::error_code error; !error;) {
      beast_http::request_parser<beast_http::string_body> parser;
      parser.body_limit(UINT64_MAX);
      beast_http::read(socket, buffer, parser, error);
      if (error) return;
      const auto& message = parser.get();
      const Request request{message.method_string(), message.target(), message.body()};
      std::string headers;
      for (const std::string name : {"Authorization", "Content-Type"}) {
        if (message.count(name) != 0) headers += name + ": " + std::string(message[name]) + "\r\n";
      }
      const Response response =
          Client(server_port_).send_request(request.method, request.target, request.body, headers);
      if (should_drop_(request)) return;
      const std::string bytes = std::format("HTTP/1.1 {} \r\nContent-Length: {}\r\n\r\n{}",
                                            response.status, response.body.size(), response.body);
      boost::asio::write(socket, boost::asio::buffer(bytes), error);
    }
  }

  const std::uint16_t server_port_;
  const DropPolicy should_drop_;
  boost::asio::io_context context_;
  Tcp::acceptor acceptor_{context_, {boost::asio::ip::address_v4::loopback(), 0}};
  const std::uint16_t port_ = acceptor_.local_endpoint().port();
  std::jthread thread_{[this] { accept_connections(); }};
};

}  // namespace bloomsrv::testing
