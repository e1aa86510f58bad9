#pragma once

#include <array>
#include <string_view>

namespace bloomsrv::net {

using Sha256 = std::array<unsigned char, 32>;

Sha256 compute_sha256(std::string_view bytes);

}  // namespace bloomsrv::net
