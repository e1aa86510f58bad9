#pragma once

#include <random>
#include <string_view>

#include "bloomsrv/hash.hpp"

namespace bloomsrv {

/// Hashes a filter name for an in-memory index. The seed is random for each process, so clients
/// cannot choose names that collide.
inline std::uint64_t hash_name(std::string_view name) {
  static const std::uint64_t seed = [] {
    std::random_device device;
    return std::uniform_int_distribution<std::uint64_t>()(device);
  }();
  return hash_item(name, seed).low;
}

}  // namespace bloomsrv
