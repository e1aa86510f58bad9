#include "http/origin_policy.hpp"

#include <algorithm>
#include <boost/url/ipv4_address.hpp>

#include "http/error.hpp"

namespace bloomsrv::http {
namespace {

std::string_view strip_port(std::string_view host) {
  return host.substr(0, host.starts_with('[') ? host.find(']') + 1 : host.find(':'));
}

bool is_ip_address(std::string_view name) {
  return name.starts_with('[') || boost::urls::parse_ipv4_address(name).has_value();
}

/// Matches "localhost" and its subdomains. Browsers resolve these without DNS (RFC 6761), so they
/// cannot be rebound.
bool is_localhost(std::string_view name) {
  return equals_ignoring_case(name.substr(name.rfind('.') + 1), "localhost");
}

bool is_loopback_address(std::string_view name) {
  return name == "127.0.0.1" || name == "[::1]" ||
         (name.starts_with("127.") && is_ip_address(name));
}

/// A page can change its User-Agent in some browsers, but it can neither remove Accept-Language nor
/// add Sec-Fetch-Mode. Node's fetch sends both of those, and PowerShell says Mozilla but not Gecko.
bool is_from_browser(const RequestHead& head) {
  return head.origin || head.has_sec_fetch_site ||
         (head.has_accept_language && !head.has_sec_fetch_mode) ||
         head.user_agent.contains("Gecko");
}

}  // namespace

OriginPolicy::OriginPolicy(const net::Address& bind_address, AllowList allowed, bool has_token)
    : allowed_(std::move(allowed)), checks_host_(!has_token) {
  if (!bind_address.is_loopback) return;
  const bool is_default_port = bind_address.port == 80 || bind_address.port == 443;
  const std::string port = is_default_port ? "" : ":" + std::to_string(bind_address.port);
  loopback_hosts_ = {"localhost" + port, "127.0.0.1" + port, "[::1]" + port,
                     bind_address.ip + port};
}

const std::string* OriginPolicy::check_origin(const RequestHead& head,
                                              std::string_view host) const {
  if (checks_host_) check_host(head, host);
  if (!head.origin) return nullptr;
  for (const std::string& allowed : allowed_.origins) {
    if (equals_ignoring_case(*head.origin, allowed)) return &allowed;
  }
  if (is_own_origin(*head.origin, host)) return nullptr;
  throw Error{403, "Origin '" + std::string(*head.origin) + "' is not allowed; see --allow-origin"};
}

void OriginPolicy::check_host(const RequestHead& head, std::string_view host) const {
  const std::string_view name = strip_port(host);
  if (name.empty() || is_localhost(name) || is_loopback_address(name)) return;
  const bool is_public_bind = loopback_hosts_.empty();
  if (is_public_bind && (!is_from_browser(head) || is_ip_address(name))) return;
  if (is_allowed_host(host)) return;
  throw Error{403, "Host '" + std::string(name) +
                       "' is not allowed, since a web page could point that name here; start the "
                       "server with --allow-host or --token"};
}

bool OriginPolicy::is_allowed_host(std::string_view host) const {
  return std::ranges::any_of(allowed_.hosts, [name = strip_port(host)](std::string_view allowed) {
    return equals_ignoring_case(name, allowed);
  });
}

bool OriginPolicy::is_own_origin(std::string_view origin, std::string_view host) const {
  // Accept both schemes, since a reverse proxy may terminate TLS.
  if (!origin.starts_with("http://") && !origin.starts_with("https://")) return false;
  const auto is_origin = [&](std::string_view own_host) {
    return equals_ignoring_case(origin.substr(origin.find("://") + 3), own_host);
  };
  return std::ranges::any_of(loopback_hosts_, is_origin) ||
         (is_origin(host) && (loopback_hosts_.empty() || is_allowed_host(host)));
}

}  // namespace bloomsrv::http
