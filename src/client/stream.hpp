#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

struct bio_st;

namespace bloomsrv::client {

/// A server's address, with the credentials and TLS settings for connecting to it.
struct ServerEndpoint {
  bool uses_tls = false;
  /// As in a URL, so an IPv6 address has its brackets.
  std::string host;
  std::string port;
  std::string token{};
  /// The certificates to trust. Empty for the system's.
  std::string ca_file{};
  /// The PEM client certificate chain, or empty for none.
  std::string cert_file{};
  /// Its private key. Empty if `cert_file` contains the key.
  std::string key_file{};
  /// A second host, in the form of `host`, that the server's certificate may name instead.
  std::string host_alias{};
  /// Called at each cancellation point, such as after EINTR. It throws to cancel the operation.
  std::function<void()> check_interrupted = [] {};
};

/// The connection failed, or could not be established. A retry may succeed.
struct ConnectionError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A blocking socket, with or without TLS. Calls throw ConnectionError for a transport failure, and
/// std::runtime_error for a certificate error.
class Stream {
 public:
  explicit Stream(const ServerEndpoint& server);

  /// Returns the number of bytes read, which is 0 only at the end of the stream.
  std::size_t read_some(std::span<char> bytes);
  void write(std::string_view bytes);
  [[nodiscard]] bool is_closed_by_peer() const;

 private:
  void start_tls(const ServerEndpoint& server);
  void throw_unless_interrupted(int error) const;
  void check_pending_alert() const;

  std::unique_ptr<bio_st, void (*)(bio_st*)> bio_;
  std::function<void()> check_interrupted_;
  int socket_ = -1;
};

}  // namespace bloomsrv::client
