#pragma once

#include <boost/algorithm/string/trim.hpp>

#include "cli/commands/copy/endpoints.hpp"
#include "client/redis.hpp"
#include "net/secret_file.hpp"
#include "util/text.hpp"

namespace bloomsrv::cli {

/// A substring of every temporary key, under which a filter is loaded until it is complete.
inline constexpr std::string_view temporary_key_marker = ":bloomsrv-copy-";

/// The replies of TYPE for RedisBloom's filters.
inline constexpr std::string_view redis_bloom_type = "MBbloom--";
inline constexpr std::string_view redis_cuckoo_type = "MBbloomCF";

/// Parses the URL in `location`. A password in `location.token_file` overrides the URL's.
inline client::RedisAddress resolve_redis_address(const Location& location) {
  client::RedisAddress address(location.url_or_path);
  configure_server(address.server, location);
  if (!location.token_file.empty()) {
    address.server.token = boost::trim_copy(
        std::string(strip_bom(net::read_secret_file(location.token_file, "a token file"))));
    if (address.server.token.empty())
      throw std::runtime_error(location.token_file + " holds no password");
  }
  return address;
}

}  // namespace bloomsrv::cli
