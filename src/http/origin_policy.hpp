#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "http/parser.hpp"
#include "net/server.hpp"

namespace bloomsrv::http {

/// Decides which web pages may call the API. Without these checks any page could use a local
/// daemon, either from its own origin or by pointing its DNS name at the daemon's address ("DNS
/// rebinding").
class OriginPolicy {
 public:
  struct AllowList {
    std::vector<std::string> origins{};
    /// Host names in lower case, without a port.
    std::vector<std::string> hosts{};
  };

  OriginPolicy() = default;
  /// `has_token` disables the host check, because a page that uses DNS rebinding has no token.
  OriginPolicy(const net::Address& bind_address, AllowList allowed, bool has_token);

  /// Validates the request's Origin and `host` (host and port). Returns the matching allowed
  /// origin, or null for a same-origin request or one with no Origin. Throws a 403 for any other.
  [[nodiscard]] const std::string* check_origin(const RequestHead& head,
                                                std::string_view host) const;

 private:
  void check_host(const RequestHead& head, std::string_view host) const;
  [[nodiscard]] bool is_allowed_host(std::string_view host) const;
  [[nodiscard]] bool is_own_origin(std::string_view origin, std::string_view host) const;

  AllowList allowed_;
  bool checks_host_ = false;
  // The server's own origins, without the scheme. Empty unless the bind address is loopback.
  std::vector<std::string> loopback_hosts_;
};

}  // namespace bloomsrv::http
