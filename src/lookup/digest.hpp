#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

// The filter stores a digest of each value: the first half of the SHA-256 of its canonical text.
// The trigger computes the same digest and sends it instead of the value, since any role can
// LISTEN.
namespace bloomsrv::lookup {

using Digest = std::array<char, 16>;

Digest compute_digest(std::string_view canonical);

/// Returns SQL for the notification payload: the hex digest of the bytea expression `bytes_sql`.
std::string make_payload_sql(std::string_view bytes_sql);
/// Returns the digest in `payload`, or std::nullopt if `payload` is not 32 hex digits.
std::optional<Digest> parse_payload(std::string_view payload);

}  // namespace bloomsrv::lookup
