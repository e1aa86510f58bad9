#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl.hpp>
#include <memory>
#include <utility>

namespace bloomsrv::net {

/// A TCP socket with a concrete executor type, which avoids a type-erased copy in every operation.
using Socket =
    boost::asio::basic_stream_socket<boost::asio::ip::tcp, boost::asio::io_context::executor_type>;

/// A non-blocking socket, with or without TLS. At most one read and one write may be pending.
class Transport {
 public:
  using ErrorCode = boost::system::error_code;

  /// One TLS read returns at most this many bytes.
  static constexpr std::size_t max_tls_record_bytes = 16 << 10;

  Transport(Socket connected_socket, std::shared_ptr<boost::asio::ssl::context> context)
      : socket(std::move(connected_socket)),
        context_(std::move(context)),
        tls_(context_ ? std::make_unique<Stream>(socket, *context_) : nullptr),
        is_secure_(tls_ != nullptr) {}
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;

  [[nodiscard]] bool is_secure() const { return is_secure_; }

  /// If the client sends plain text, TLS is disabled so that the client can read the error reply.
  template <typename Handler>
  void async_handshake(Handler handler) {
    tls_->async_handshake(
        Stream::server, [this, handler = std::move(handler)](const ErrorCode& error) {
          const int reason = ERR_GET_REASON(static_cast<unsigned>(error.value()));
          is_secure_ = error.category() != boost::asio::error::get_ssl_category() ||
                       (reason != SSL_R_HTTP_REQUEST && reason != SSL_R_WRONG_VERSION_NUMBER);
          handler(error);
        });
  }

  template <typename Handler>
  void async_read_some(boost::asio::mutable_buffer buffer, Handler handler) {
    is_secure_ ? tls_->async_read_some(buffer, std::move(handler))
               : socket.async_read_some(buffer, std::move(handler));
  }

  template <typename Handler>
  void async_write_some(boost::asio::const_buffer buffer, Handler handler) {
    is_secure_ ? tls_->async_write_some(buffer, std::move(handler))
               : socket.async_write_some(buffer, std::move(handler));
  }

  /// Reads without blocking, and returns the byte count. Errors are left for the next
  /// `async_read_some` to report.
  /// REQUIRES: under TLS, no write is pending.
  std::size_t try_read(boost::asio::mutable_buffer buffer) {
    ErrorCode ignored;
    return is_secure_ ? tls_->read_some(buffer, ignored) : socket.read_some(buffer, ignored);
  }

  /// Writes without blocking, and returns the byte count. Returns 0 under TLS, where part of a
  /// record could be lost.
  std::size_t try_write(boost::asio::const_buffer buffer, ErrorCode& error) {
    return is_secure_ ? 0 : socket.write_some(buffer, error);
  }

  /// Shuts down the sending side. Input that is read afterwards must be discarded. `on_complete`
  /// must keep this object alive. Repeated calls do nothing, and do not call `on_complete`.
  void shut_down_output(std::function<void()> on_complete) {
    if (std::exchange(is_output_shut_down_, true)) return;
    const auto shut_down = [this, on_complete = std::move(on_complete)](ErrorCode ignored) {
      socket.shutdown(Socket::shutdown_send, ignored);
      on_complete();
    };
    if (!std::exchange(is_secure_, false)) return shut_down({});
    // Keeps OpenSSL from waiting for the client's close_notify alert.
    SSL_set_shutdown(tls_->native_handle(), SSL_RECEIVED_SHUTDOWN);
    tls_->async_shutdown(shut_down);
  }

  static bool is_end_of_input(const ErrorCode& error) {
    return error == boost::asio::error::eof || error == boost::asio::ssl::error::stream_truncated;
  }

  Socket socket;

 private:
  using Stream = boost::asio::ssl::stream<Socket&>;

  const std::shared_ptr<boost::asio::ssl::context> context_;
  const std::unique_ptr<Stream> tls_;
  bool is_secure_;
  bool is_output_shut_down_ = false;
};

}  // namespace bloomsrv::net
