#include "support/channel.hpp"

#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <string>
#include <system_error>

#include "support/process.hpp"

namespace bloomsrv::testing {

Channel::Channel(std::uint16_t port, bool uses_tls) : fd_(connect_to(port)) {
  if (fd_ < 0) throw std::runtime_error("cannot connect to 127.0.0.1:" + std::to_string(port));
  const timeval io_timeout{60, 0};
  setsockopt(fd_, SOL_SOCKET, SO_RCVTIMEO, &io_timeout, sizeof io_timeout);
  setsockopt(fd_, SOL_SOCKET, SO_SNDTIMEO, &io_timeout, sizeof io_timeout);
  if (!uses_tls) return;
  static SSL_CTX* const context = SSL_CTX_new(TLS_client_method());
  tls_ = SSL_new(context);
  SSL_set_fd(tls_, fd_);
  SSL_set_connect_state(tls_);
}

void Channel::complete_handshake() const {
  if (tls_ != nullptr && SSL_do_handshake(tls_) != 1)
    throw std::runtime_error("TLS handshake failed");
}

Channel::~Channel() {
  SSL_free(tls_);
  close(fd_);
}

void Channel::send(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent = tls_ != nullptr
                             ? SSL_write(tls_, bytes.data(), static_cast<int>(bytes.size()))
                             : ::send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent <= 0) throw std::system_error(errno, std::generic_category(), "send");
    bytes.remove_prefix(sent);
  }
}

ssize_t Channel::receive_some(std::span<char> bytes) const {
  return tls_ != nullptr ? SSL_read(tls_, bytes.data(), static_cast<int>(bytes.size()))
                         : recv(fd_, bytes.data(), bytes.size(), 0);
}

void Channel::shutdown_write() const { shutdown(fd_, SHUT_WR); }

}  // namespace bloomsrv::testing
