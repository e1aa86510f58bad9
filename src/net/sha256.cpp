#include "net/sha256.hpp"

#include <openssl/sha.h>

// OpenSSL 3's non-deprecated API allocates for each digest, which takes longer than hashing a name.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace bloomsrv::net {

Sha256 compute_sha256(std::string_view bytes) {
  SHA256_CTX context;
  SHA256_Init(&context);
  SHA256_Update(&context, bytes.data(), bytes.size());
  Sha256 digest;
  SHA256_Final(digest.data(), &context);
  return digest;
}

}  // namespace bloomsrv::net

#pragma GCC diagnostic pop
