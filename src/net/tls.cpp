#include "net/tls.hpp"

#include <boost/asio/ssl/context.hpp>

#include <format>

#include "net/secret_file.hpp"

namespace bloomsrv::net {
namespace {

namespace ssl = boost::asio::ssl;

/// Restricts the system's policy by removing versions before TLS 1.2 and key exchanges without
/// forward secrecy. All TLS 1.3 key exchanges have forward secrecy.
void restrict_cipher_policy(SSL_CTX* context) {
  std::string ciphers;
  const auto* const allowed_ciphers = SSL_CTX_get_ciphers(context);
  for (int i = 0; i < sk_SSL_CIPHER_num(allowed_ciphers); ++i) {
    const SSL_CIPHER* const cipher = sk_SSL_CIPHER_value(allowed_ciphers, i);
    const int key_exchange = SSL_CIPHER_get_kx_nid(cipher);
    if (key_exchange == NID_kx_ecdhe || key_exchange == NID_kx_dhe) {
      ciphers.append(SSL_CIPHER_get_name(cipher)) += ':';
    }
  }
  const long min_version =
      SSL_CTX_set_cipher_list(context, ciphers.c_str()) == 1 ? TLS1_2_VERSION : TLS1_3_VERSION;
  SSL_CTX_set_min_proto_version(context,
                                std::max(min_version, SSL_CTX_get_min_proto_version(context)));
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
}

}  // namespace

Tls::Tls(std::string certificate_path, std::string key_path)
    : certificate_path_(std::move(certificate_path)), key_path_(std::move(key_path)) {
  reload();
}

void Tls::reload() {
  if (certificate_path_.empty()) return;
  // Asio's other constructors would override the system's minimum TLS version.
  auto new_context = std::make_shared<ssl::context>(SSL_CTX_new(TLS_server_method()));
  restrict_cipher_policy(new_context->native_handle());
  // OpenSSL would otherwise prompt for a passphrase on the terminal.
  new_context->set_password_callback(
      [](std::size_t, ssl::context::password_purpose) { return std::string(); });

  boost::system::error_code error;
  new_context->use_certificate_chain(
      boost::asio::buffer(read_secret_file(certificate_path_, "--tls-cert")), error);
  if (error) {
    throw std::runtime_error(
        std::format("{} (--tls-cert) is not a usable PEM certificate in UTF-8 or ASCII: {}",
                    certificate_path_, error.message()));
  }
  new_context->use_private_key(boost::asio::buffer(read_secret_file(key_path_, "--tls-key")),
                               ssl::context::pem, error);
  if (error || SSL_CTX_check_private_key(new_context->native_handle()) != 1) {
    throw std::runtime_error(std::format(
        "{} (--tls-key) is not that certificate's key, as PEM with no passphrase", key_path_));
  }
  const MutexLock lock(mutex_);
  context_ = std::move(new_context);
}

std::shared_ptr<ssl::context> Tls::get_context() const {
  const MutexLock lock(mutex_);
  return context_;
}

}  // namespace bloomsrv::net
