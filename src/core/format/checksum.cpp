// A separate translation unit, so that a fuzzer can link a replacement.

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/format/bytes.hpp"

namespace bloomsrv {

std::uint64_t compute_checksum(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace bloomsrv
