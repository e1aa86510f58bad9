#include "net/tokens.hpp"

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <cassert>
#include <format>

#include "net/access_file.hpp"
#include "net/secret_file.hpp"
#include "util/text.hpp"

namespace bloomsrv::net {
namespace {

std::optional<Sha256> load_token_digest(const TokenSource& source, const std::string& flag) try {
  if (!source.is_set()) return std::nullopt;
  return compute_sha256(source.file.empty() ? source.token
                                            : parse_token(read_secret_file(source.file, flag)));
} catch (const std::invalid_argument& error) {
  throw std::runtime_error(std::format("cannot use {} ({}): {}", source.file, flag, error.what()));
}

std::vector<std::pair<Sha256, Grant>> load_access_file(const std::string& path) try {
  if (path.empty()) return {};
  return parse_access_file(read_secret_file(path, "--access-file"));
} catch (const std::invalid_argument& error) {
  throw std::runtime_error(std::format("cannot use {} (--access-file): {}", path, error.what()));
}

}  // namespace

std::string parse_token(std::string_view text) {
  if (text.contains('\0')) {
    throw std::invalid_argument("the token looks like UTF-16 or binary; save it as UTF-8");
  }
  std::string token = boost::trim_copy(std::string(strip_bom(text)));
  if (token.empty() || token.size() > 4096 ||
      std::ranges::any_of(token, [](char byte) { return byte < '!' || byte > '~'; })) {
    throw std::invalid_argument(
        "expected one token of up to 4,096 ASCII letters, digits and signs, with no spaces");
  }
  return token;
}

std::string Grant::format_denial(Permission permission) const {
  const auto* const right =
      std::ranges::find(right_names, permission, &decltype(right_names)::value_type::second);
  assert(right != right_names.end());
  return std::format("token '{}' lacks the right '{}'", name, right->first);
}

Tokens::Tokens(TokenSource writer, TokenSource reader, std::string access_file)
    : writer_source_(std::move(writer)),
      reader_source_(std::move(reader)),
      access_file_(std::move(access_file)) {
  reload();
}

void Tokens::reload() {
  std::vector loaded_tokens = load_access_file(access_file_);
  const std::optional writer = load_token_digest(writer_source_, "--token-file");
  const std::optional reader = load_token_digest(reader_source_, "--read-token-file");
  if (writer && writer == reader) {
    throw std::runtime_error("--token and --read-token are the same, so readers could write");
  }
  if (writer) loaded_tokens.emplace_back(*writer, Grant::make_unrestricted("token"));
  if (reader) {
    Grant& grant = loaded_tokens.emplace_back(*reader, Grant{"read-token"}).second;
    for (const Permission permission : {Permission::authenticated, Permission::read})
      grant.add_permission(permission);
  }
  const std::lock_guard lock(mutex_);
  std::map<Sha256, const Grant*> tokens;
  for (const auto& [digest, grant] : loaded_tokens) {
    const auto [existing, is_new] = tokens.emplace(digest, &*grants_.insert(grant).first);
    if (!is_new) {
      throw std::runtime_error(
          std::format("cannot use {} (--access-file): '{}' and '{}' have the same token",
                      access_file_, existing->second->name, grant.name));
    }
  }
  tokens_ = std::move(tokens);
}

const Grant& Tokens::get_grant(const std::optional<Sha256>& token_digest) const {
  if (!is_auth_required() || !token_digest) return anonymous_grant_;
  const std::shared_lock lock(mutex_);
  const auto found = tokens_.find(*token_digest);
  return found != tokens_.end() ? *found->second : anonymous_grant_;
}

}  // namespace bloomsrv::net
