#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string_view>

struct ssl_st;

namespace bloomsrv::testing {

/// A blocking connection to 127.0.0.1, with send and receive timeouts of 60 s. With TLS, the
/// server's certificate is not verified.
class Channel {
 public:
  /// Throws std::runtime_error if the connection fails.
  explicit Channel(std::uint16_t port, bool uses_tls = false);
  ~Channel();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  /// Sends all of `bytes`. Throws std::system_error on failure.
  void send(std::string_view bytes) const;
  /// Reads into `bytes`. Returns the byte count, 0 at the end of the stream, or a negative value on
  /// an error.
  [[nodiscard]] ssize_t receive_some(std::span<char> bytes) const;
  /// Performs the TLS handshake now, instead of during the first `send`. Does nothing without TLS.
  void complete_handshake() const;
  void shutdown_write() const;
  [[nodiscard]] int get_descriptor() const { return fd_; }

 private:
  const int fd_;
  ssl_st* tls_ = nullptr;
};

}  // namespace bloomsrv::testing
