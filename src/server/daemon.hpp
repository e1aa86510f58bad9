#pragma once

#include <memory>
#include <string>

#include "engine/store.hpp"
#include "http/request_context.hpp"
#include "net/server.hpp"
#include "resp/command_context.hpp"
#include "server/options.hpp"

namespace bloomsrv::cli {

/// The assembled server: a store, both protocols and their listeners.
class Daemon {
 public:
  /// Opens the store and binds the ports. Throws std::runtime_error with a one-line message for the
  /// user.
  explicit Daemon(const Options& options);

  /// Reloads the token and certificate files. If a file is invalid, logs the error and keeps the
  /// old value.
  void reload_secrets();

  net::Server& get_server() { return server_; }
  [[nodiscard]] const engine::Store& get_store() const { return *store_; }
  [[nodiscard]] std::uint16_t get_port() const { return address_.port; }
  [[nodiscard]] std::uint16_t get_resp_port() const { return resp_port_; }
  [[nodiscard]] const std::string& get_url() const { return url_; }

 private:
  net::Tokens tokens_;
  net::Tls tls_;
  net::Server server_;
  // Declared after `server_`, so that the store's threads stop before the connections that they
  // notify are destroyed.
  std::unique_ptr<engine::Store> store_;
  std::unique_ptr<lookup::Source> source_;
  const metrics::MetricsPage metrics_;
  http::ApiContext http_api_;
  resp::ServerContext resp_api_;
  net::Address address_;
  std::uint16_t resp_port_ = 0;
  std::string url_;
};

}  // namespace bloomsrv::cli
