#include <openssl/http.h>
#include <openssl/ssl.h>

#include <CLI/App.hpp>
#include <memory>
#include <stdexcept>

#include "cli/command.hpp"

namespace bloomsrv::cli {
namespace {

constexpr int timeout_seconds = 3;

/// The connection callback of OSSL_HTTP_get. It does not verify the certificate, which would not
/// name a loopback address; the probe sends no secret.
BIO* add_tls(BIO* connection, void* context, int is_connecting, int uses_tls) {
  if (is_connecting == 0 || uses_tls == 0) return connection;
  return BIO_push(BIO_new_ssl(static_cast<SSL_CTX*>(context), 1), connection);
}

/// Requests /readyz from the local server that `options` describe. Returns 0, or throws if the
/// server is not ready.
int probe_readiness(const Options& options) {
  const std::string host = options.host == "0.0.0.0" ? "127.0.0.1"
                           : options.host == "::"    ? "::1"
                                                     : options.host;
  const std::string url = options.format_url(host, options.port) + "/readyz";
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_client_method()),
                                                                  SSL_CTX_free);
  const std::unique_ptr<BIO, decltype(&BIO_free_all)> body(
      OSSL_HTTP_get(url.c_str(), /*proxy=*/"", nullptr, nullptr, nullptr, add_tls, context.get(), 0,
                    nullptr, nullptr, 0, 0, timeout_seconds),
      BIO_free_all);
  if (!body) throw std::runtime_error(url + " is not ready, or not reachable");
  return print_text("ready\n");
}

}  // namespace

void declare_health(CLI::App& app, Action& selected_action) {
  app.add_subcommand("health", "Exit 0 if the server with these options is ready")
      ->fallthrough()
      ->callback([&] { selected_action = {probe_readiness}; });
}

}  // namespace bloomsrv::cli
