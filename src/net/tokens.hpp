#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "bloomsrv/fair_shared_mutex.hpp"
#include "net/grant.hpp"
#include "net/sha256.hpp"

namespace bloomsrv::net {

/// A token's value or the path of its file. At most one of the two is set.
struct TokenSource {
  std::string token;
  std::string file;

  [[nodiscard]] bool is_set() const { return !token.empty() || !file.empty(); }
};

/// Returns `text` without a BOM and surrounding whitespace. Throws std::invalid_argument, without
/// quoting the token, if it is not valid in an HTTP header.
std::string parse_token(std::string_view text);

/// Maps tokens to grants. Tokens are compared as digests, so that timing reveals nothing about
/// them. Thread-safe.
class Tokens {
 public:
  /// Without a `writer` token and an `access_file`, every client has all permissions. Throws as
  /// `reload` does.
  explicit Tokens(TokenSource writer = {}, TokenSource reader = {}, std::string access_file = {});

  /// Rereads the files. On failure, throws std::runtime_error and keeps the current tokens.
  void reload();

  [[nodiscard]] bool is_auth_required() const {
    return writer_source_.is_set() || !access_file_.empty();
  }
  /// Returns the grant for `token_digest`, or the anonymous grant if it is absent or unknown. The
  /// reference is valid for the lifetime of this object, even if the token is revoked.
  [[nodiscard]] const Grant& get_grant(const std::optional<Sha256>& token_digest) const;

 private:
  const TokenSource writer_source_;
  const TokenSource reader_source_;
  const std::string access_file_;
  const Grant anonymous_grant_ = is_auth_required() ? Grant() : Grant::make_unrestricted("");
  mutable FairSharedMutex mutex_;
  // Grants are never erased, so that references from `get_grant` stay valid.
  std::set<Grant> grants_;
  std::map<Sha256, const Grant*> tokens_;
};

}  // namespace bloomsrv::net
