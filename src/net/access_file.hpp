#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "net/grant.hpp"
#include "net/sha256.hpp"

namespace bloomsrv::net {

/// Returns the digest and grant of each token in `text`. Throws std::invalid_argument with a
/// message that never contains a token.
std::vector<std::pair<Sha256, Grant>> parse_access_file(std::string_view text);

}  // namespace bloomsrv::net
