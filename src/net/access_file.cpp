#include "net/access_file.hpp"

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <format>
#include <nlohmann/json.hpp>
#include <set>

#include "net/tokens.hpp"

namespace bloomsrv::net {
namespace {

using Json = nlohmann::json;

/// Throws std::invalid_argument with `message` if `condition` is false.
void require(bool condition, std::string_view message) {
  if (!condition) throw std::invalid_argument(std::string(message));
}

/// Parses `text`, and rejects duplicate fields. Replaces the JSON parser's error messages, because
/// they quote the surrounding input, which may contain a token.
Json parse_json(std::string_view text) try {
  require(!text.contains('\0'), "the file looks like UTF-16 or binary; save it as UTF-8");
  std::set<std::string> seen_fields;
  return Json::parse(text, [&](int, Json::parse_event_t event, const Json& value) {
    if (event == Json::parse_event_t::object_start) seen_fields.clear();
    require(event != Json::parse_event_t::key || seen_fields.insert(value).second,
            "an entry has the same field twice");
    return true;
  });
} catch (const Json::parse_error& error) {
  const std::string_view parsed_text = text.substr(0, std::max<std::size_t>(1, error.byte) - 1);
  throw std::invalid_argument(std::format("the file is not valid JSON in UTF-8 (on line {})",
                                          1 + std::ranges::count(parsed_text, '\n')));
} catch (const Json::out_of_range&) {
  throw std::invalid_argument("the file contains a number; expected only strings");
}

std::string read_string_field(const Json& token_object, const char* field) {
  const Json value = token_object.value(field, Json(""));
  require(value.is_string(), std::format("{} must be a string", field));
  return value;
}

/// Returns the digest of the field "token", or the value of the field "token_sha256".
Sha256 read_digest(const Json& token_object) {
  require(token_object.contains("token") != token_object.contains("token_sha256"),
          "expected either token or token_sha256, but not both");
  if (token_object.contains("token"))
    return compute_sha256(parse_token(read_string_field(token_object, "token")));
  const std::string hex_digits = read_string_field(token_object, "token_sha256");
  Sha256 digest{};
  require(hex_digits.size() == 2 * digest.size() &&
              hex_digits.find_first_not_of("0123456789abcdefABCDEF") == std::string::npos,
          "token_sha256 must be 64 hex digits");
  boost::algorithm::unhex(hex_digits, digest.data());
  require(digest != compute_sha256(""), "token_sha256 is the digest of an empty token");
  return digest;
}

Grant read_grant(const Json& token_object) {
  require(token_object.is_object(), "expected a JSON object");
  const std::set<std::string> known_fields{"name", "token", "token_sha256", "prefix", "rights"};
  require(
      std::ranges::all_of(token_object.get_ref<const Json::object_t&>(),
                          [&](const auto& field) { return known_fields.contains(field.first); }),
      "found a field other than name, token, token_sha256, prefix and rights");
  Grant grant{read_string_field(token_object, "name"), read_string_field(token_object, "prefix")};
  require(!grant.name.empty() && grant.name.size() <= 64 &&
              std::ranges::none_of(grant.name, [](char byte) { return byte < '!' || byte > '~'; }),
          "name must be 1 to 64 ASCII letters, digits and signs, with no spaces");
  require(grant.name != "default", "the name default stands for any token in the Redis protocol");
  require(!grant.prefix.ends_with('*'), "prefix is not a pattern; leave out the *");
  const Json right_list = token_object.value("rights", Json());
  constexpr std::string_view rights_error =
      "rights must be a list of read, write, export and manage";
  require(right_list.is_array(), rights_error);
  grant.add_permission(Permission::authenticated);
  for (const Json& right_name : right_list) {
    const auto* const right = std::ranges::find_if(right_names, [&](const auto& candidate) {
      return right_name.is_string() && right_name == candidate.first;
    });
    require(right != right_names.end(), rights_error);
    grant.add_permission(right->second);
  }
  return grant;
}

}  // namespace

std::vector<std::pair<Sha256, Grant>> parse_access_file(std::string_view text) {
  const Json token_objects = parse_json(text);
  require(token_objects.is_array(), "the file must be a JSON array, with an object for each token");
  std::vector<std::pair<Sha256, Grant>> tokens;
  for (const Json& token_object : token_objects) {
    try {
      Grant grant = read_grant(token_object);
      tokens.emplace_back(read_digest(token_object), std::move(grant));
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(std::format("entry {}: {}", tokens.size() + 1, error.what()));
    }
  }
  return tokens;
}

}  // namespace bloomsrv::net
