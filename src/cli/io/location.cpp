#include "cli/io/location.hpp"

#include <cstdlib>
#include <filesystem>
#include <format>

#include "cli/io/interruption.hpp"
#include "net/secret_file.hpp"
#include "net/tokens.hpp"
#include "util/text.hpp"

namespace bloomsrv::cli {
namespace {

namespace fs = std::filesystem;

std::string read_token(const std::string& file) {
  if (!file.empty()) return net::parse_token(net::read_secret_file(file, "a token file"));
  const char* const variable = std::getenv("BLOOMSRV_TOKEN");
  return variable != nullptr && *variable != '\0' ? net::parse_token(variable) : "";
}

}  // namespace

void configure_server(client::ServerEndpoint& server, const Location& location) {
  server.ca_file = location.ca_file;
  server.cert_file = location.cert_file;
  server.key_file = location.key_file;
  server.check_interrupted = throw_if_interrupted;
}

client::Address resolve_server_address(const Location& location) {
  client::Address address(location.url_or_path);
  address.server.token = read_token(location.token_file);
  configure_server(address.server, location);
  return address;
}

void reject_url_without_scheme(const std::string& url_or_path) {
  if (fs::exists(url_or_path)) return;
  const std::size_t colon = url_or_path.rfind(':');
  const bool ends_in_port = colon != std::string::npos && url_or_path.find(':') == colon &&
                            try_parse_number<std::uint16_t>(url_or_path.substr(colon + 1));
  if (ends_in_port ||
      (url_or_path.contains("/filters/") && !fs::exists(fs::path(url_or_path).parent_path()))) {
    throw std::invalid_argument(std::format(
        "{} is not in an existing directory; a URL starts with http:// or https://", url_or_path));
  }
}

}  // namespace bloomsrv::cli
