#pragma once

#include <string>

#include "client/connection.hpp"

namespace bloomsrv::cli {

/// The URL or path of a filter or a server, with its credentials, as given on the command line.
struct Location {
  /// Returns true for a URL of any scheme.
  [[nodiscard]] bool is_url() const { return url_or_path.contains("://"); }

  std::string url_or_path;
  std::string token_file;
  std::string ca_file;
  std::string cert_file{};
  std::string key_file{};
};

/// Sets the TLS files of `server` from `location`, and lets a signal interrupt its connections.
void configure_server(client::ServerEndpoint& server, const Location& location);

/// Parses the URL of a bloomsrv. The token is read from `location.token_file` or, if that is empty,
/// from BLOOMSRV_TOKEN.
client::Address resolve_server_address(const Location& location);

/// Throws std::invalid_argument if `url_or_path` does not exist and looks like a URL without a
/// scheme.
void reject_url_without_scheme(const std::string& url_or_path);

}  // namespace bloomsrv::cli
