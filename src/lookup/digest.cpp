#include "lookup/digest.hpp"

#include <boost/algorithm/hex.hpp>

#include <format>

#include "net/sha256.hpp"

namespace bloomsrv::lookup {

Digest compute_digest(std::string_view canonical) {
  Digest digest;
  std::copy_n(net::compute_sha256(canonical).begin(), digest.size(), digest.begin());
  return digest;
}

std::string make_payload_sql(std::string_view bytes_sql) {
  return std::format("left(encode(sha256({}), 'hex'), 32)", bytes_sql);
}

std::optional<Digest> parse_payload(std::string_view payload) try {
  Digest digest;
  if (payload.size() != 2 * digest.size()) return std::nullopt;
  boost::algorithm::unhex(payload.begin(), payload.end(), digest.data());
  return digest;
} catch (const boost::algorithm::hex_decode_error&) {
  return std::nullopt;
}

}  // namespace bloomsrv::lookup
