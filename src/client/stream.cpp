#include "client/stream.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/socket.h>

#include <boost/url/ipv4_address.hpp>
#include <format>
#include <system_error>

#include "util/text.hpp"

namespace bloomsrv::client {
namespace {

// An import is answered only once it is on disk.
constexpr timeval io_timeout{300, 0};
// A Redis without TLS does not answer a handshake at all.
constexpr timeval handshake_timeout{10, 0};

void set_timeout(int socket, const timeval& limit) {
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(socket, SOL_SOCKET, option, &limit, sizeof limit);
}

/// Returns the message of the first error in OpenSSL's queue, and clears the queue.
std::string take_openssl_error() {
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  if (code != 0 && ERR_SYSTEM_ERROR(code))
    return std::generic_category().message(ERR_GET_REASON(code));
  const char* const reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "the connection was closed";
}

std::string strip_brackets(const std::string& host) {
  return host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
}

bool is_ip_address(const std::string& host) {
  return host.starts_with('[') || boost::urls::parse_ipv4_address(host).has_value();
}

/// An OpenSSL verify callback. It accepts a host mismatch if the certificate matches the alias in
/// the connection's application data.
int verify_with_host_alias(int is_valid, X509_STORE_CTX* store) {
  const int error = X509_STORE_CTX_get_error(store);
  if (is_valid == 1 ||
      (error != X509_V_ERR_HOSTNAME_MISMATCH && error != X509_V_ERR_IP_ADDRESS_MISMATCH)) {
    return is_valid;
  }
  const auto* const tls =
      static_cast<SSL*>(X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx()));
  const auto* const alias = static_cast<const char*>(SSL_get_app_data(tls));
  X509* const certificate = X509_STORE_CTX_get0_cert(store);
  if (alias == nullptr || (X509_check_host(certificate, alias, 0, 0, nullptr) != 1 &&
                           X509_check_ip_asc(certificate, alias, 0) != 1)) {
    return 0;
  }
  X509_STORE_CTX_set_error(store, X509_V_OK);
  return 1;
}

void load_client_certificate(SSL_CTX* context, const ServerEndpoint& server) {
  if (SSL_CTX_use_certificate_chain_file(context, server.cert_file.c_str()) != 1) {
    throw std::runtime_error(std::format("cannot load the client certificate {}: {}",
                                         server.cert_file, take_openssl_error()));
  }
  const std::string& key_file = server.key_file.empty() ? server.cert_file : server.key_file;
  if (SSL_CTX_use_PrivateKey_file(context, key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    throw std::runtime_error(
        std::format("cannot load the private key of {} from {}: {}; see --key-file",
                    server.cert_file, key_file, take_openssl_error()));
  }
}

/// Throws if OpenSSL's error queue starts with an alert about the client certificate.
void check_certificate_alert() {
  const unsigned long code = ERR_peek_error();
  if (ERR_GET_LIB(code) != ERR_LIB_SSL) return;
  switch (ERR_GET_REASON(code) - SSL_AD_REASON_OFFSET) {
    case SSL_AD_CERTIFICATE_REQUIRED:
    case SSL_AD_UNKNOWN_CA:
    case SSL_AD_BAD_CERTIFICATE:
    case SSL_AD_UNSUPPORTED_CERTIFICATE:
    case SSL_AD_CERTIFICATE_REVOKED:
    case SSL_AD_CERTIFICATE_EXPIRED:
    case SSL_AD_CERTIFICATE_UNKNOWN:
      throw std::runtime_error(std::format(
          "the server requires a client certificate that it trusts: {}; see --cert-file",
          take_openssl_error()));
    default:
      break;
  }
}

}  // namespace

Stream::Stream(const ServerEndpoint& server)
    : bio_(BIO_new_connect((server.host + ":" + server.port).c_str()), BIO_free_all),
      check_interrupted_(server.check_interrupted) {
  // The resolver would truncate a larger number to 16 bits.
  if (!try_parse_number<std::uint16_t>(server.port))
    throw std::invalid_argument("a port must be a number up to 65535");
  if (!bio_ || BIO_do_connect(bio_.get()) <= 0)
    throw ConnectionError(
        std::format("cannot connect to {}:{}: {}", server.host, server.port, take_openssl_error()));
  // Discard the errors of addresses that were tried before the successful one.
  ERR_clear_error();
  BIO_get_fd(bio_.get(), &socket_);
  BIO_set_tcp_ndelay(socket_, 1);
  if (server.uses_tls) {
    set_timeout(socket_, handshake_timeout);
    start_tls(server);
  }
  set_timeout(socket_, io_timeout);
}

/// Throws ConnectionError for the errno value `error`, except that EINTR only calls
/// `check_interrupted_`. On a socket with a timeout, even SIGSTOP and SIGCONT cause EINTR.
void Stream::throw_unless_interrupted(int error) const {
  if (error == EINTR) return check_interrupted_();
  if (error == EAGAIN) error = ETIMEDOUT;
  throw ConnectionError("the connection failed: " +
                        std::generic_category().message(error != 0 ? error : EPIPE));
}

std::size_t Stream::read_some(std::span<char> bytes) {
  for (std::size_t size = 0;; throw_unless_interrupted(errno)) {
    errno = 0;
    if (BIO_read_ex(bio_.get(), bytes.data(), bytes.size(), &size) == 1) return size;
    // Under TLS 1.3, the server verifies the client after the client's handshake has returned.
    check_certificate_alert();
    if (errno == 0) return 0;
  }
}

void Stream::write(std::string_view bytes) {
  for (std::size_t size = 0; !bytes.empty();) {
    errno = 0;
    if (BIO_write_ex(bio_.get(), bytes.data(), bytes.size(), &size) == 1) {
      bytes.remove_prefix(size);
    } else {
      const int error = errno;
      if (error == EPIPE || error == ECONNRESET) check_pending_alert();
      throw_unless_interrupted(error);
    }
  }
}

/// Throws if the server sent an alert about the client certificate. REQUIRES: the server has closed
/// the connection, so that the peek cannot block.
void Stream::check_pending_alert() const {
  SSL* tls = nullptr;
  BIO_get_ssl(bio_.get(), &tls);
  if (tls == nullptr) return;
  ERR_clear_error();
  if (char byte = 0; SSL_peek(tls, &byte, 1) <= 0) check_certificate_alert();
}

bool Stream::is_closed_by_peer() const {
  pollfd poll_request{socket_, POLLRDHUP, 0};
  return poll(&poll_request, 1, 0) != 0;
}

void Stream::start_tls(const ServerEndpoint& server) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_client_method()),
                                                                  SSL_CTX_free);
  if (!context || (server.ca_file.empty()
                       ? SSL_CTX_set_default_verify_paths(context.get())
                       : SSL_CTX_load_verify_file(context.get(), server.ca_file.c_str())) != 1) {
    throw std::runtime_error(
        std::format("cannot read the certificates {}: {}", server.ca_file, take_openssl_error()));
  }
  if (!server.cert_file.empty()) load_client_certificate(context.get(), server);
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, verify_with_host_alias);
  BIO* const tls_bio = BIO_new_ssl(context.get(), 1);
  if (tls_bio == nullptr) throw std::bad_alloc();
  bio_.reset(BIO_push(tls_bio, bio_.release()));
  SSL* tls = nullptr;
  BIO_get_ssl(tls_bio, &tls);
  const std::string name = strip_brackets(server.host);
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), name.c_str()) != 1 &&
      (SSL_set1_host(tls, name.c_str()) != 1 || SSL_set_tlsext_host_name(tls, name.c_str()) != 1)) {
    throw std::runtime_error(std::format("{} cannot be the name in a certificate", name));
  }
  std::string alias = strip_brackets(server.host_alias);
  if (!alias.empty()) {
    SSL_set_app_data(tls, alias.data());
    if (is_ip_address(server.host) && !is_ip_address(server.host_alias))
      SSL_set_tlsext_host_name(tls, alias.c_str());
  }
  const bool is_connected = BIO_do_handshake(tls_bio) > 0;
  SSL_set_app_data(tls, nullptr);
  if (is_connected) return;
  if (const long verify_result = SSL_get_verify_result(tls); verify_result != X509_V_OK) {
    throw std::runtime_error(std::format("the certificate of {} is not trusted: {}; see --ca-file",
                                         name, X509_verify_cert_error_string(verify_result)));
  }
  check_certificate_alert();
  throw ConnectionError(std::format(
      "TLS with {} failed: {}", name,
      BIO_should_retry(tls_bio) ? "no answer; does that port use TLS?" : take_openssl_error()));
}

}  // namespace bloomsrv::client
