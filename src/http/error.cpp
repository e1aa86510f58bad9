#include "http/error.hpp"

#include <format>

namespace bloomsrv::http {
namespace {

/// Returns the HTTP status and the error code. An empty code is the status's default.
std::pair<unsigned, std::string_view> classify_status(engine::Status status) {
  using enum engine::Status;
  switch (status) {
    case invalid_file:
      return {400, "invalid_file"};
    case invalid_item:
      return {400, "invalid_item"};
    case invalid_items:
    case query_too_large:
      return {400, {}};
    case forbidden:
      return {403, {}};
    case not_found:
    case empty_prefix:
      return {404, "filter_not_found"};
    case name_in_use:
      return {409, "name_in_use"};
    case cannot_merge:
      return {409, "cannot_merge"};
    case read_only:
    case cannot_remove:
    case cannot_claim:
    case frozen:
    case wrong_family:
      return {409, "wrong_kind"};
    case full:
    case too_many_layers:
      return {409, "filter_full"};
    case unchanged:
    case not_durable:
    case too_many_schemes:
      return {409, {}};
    case precondition_failed:
      return {412, {}};
    case claim_too_large:
      return {413, {}};
    case too_many_claims:
      return {429, "too_many_claims"};
    case over_memory_limit:
    case out_of_memory:
      return {507, "memory_limit"};
    case disk_full:
      return {507, "disk_full"};
    case unavailable:
    case replica_stale:
      return {503, {}};
    case commit_unknown:
      return {503, "commit_unknown"};
    case ok:
    case stale_key_scheme:
    case has_effect:
    case in_progress:
      break;
  }
  return {500, {}};
}

constexpr std::pair<unsigned, std::string_view> default_codes[] = {
    {400, "invalid_argument"},
    {401, "unauthenticated"},
    {403, "forbidden"},
    {404, "route_not_found"},
    {405, "method_not_allowed"},
    {408, "timeout"},
    {409, "conflict"},
    {412, "precondition_failed"},
    {413, "too_large"},
    {414, "too_large"},
    {415, "unsupported_media_type"},
    {417, "invalid_argument"},
    {429, "unread_replies"},
    {431, "too_large"},
    {503, "unavailable"},
};

}  // namespace

std::string_view Error::get_code() const {
  if (!code.empty()) return code;
  for (const auto& [known_status, default_code] : default_codes) {
    if (known_status == status) return default_code;
  }
  return "internal";
}

std::string Error::format_headers() const {
  return std::format("X-Error-Code: {}\r\n{}", get_code(), headers);
}

Error to_http_error(const engine::OperationResult& result) {
  const auto [status, code] = classify_status(result.status);
  return {status, format_error(result), {}, code};
}

Error to_http_error(const items::Error& error) {
  if (dynamic_cast<const items::UndecodableItem*>(&error) != nullptr)
    return make_item_error(error.what());
  return {dynamic_cast<const items::ItemTooLarge*>(&error) != nullptr ? 413U : 400U, error.what()};
}

Error make_unsupported_type_error(std::string_view content_type, std::string_view advice) {
  const bool is_form = content_type == "application/x-www-form-urlencoded";
  return {415,
          std::format("Content-Type {} is not supported{}. {}", content_type,
                      is_form ? " (it is curl's default, and curl -d @FILE strips line ends)" : "",
                      advice)};
}

Error make_already_exists_error(std::string_view name, std::string_view overwrite_option) {
  return {409,
          std::format("Filter '{}' already exists; {} overwrites it", name, overwrite_option),
          {},
          "name_in_use"};
}

Error append_progress(Error error, std::uint64_t item_count, std::string_view verb_phrase) {
  if ((error.status != 404 && error.status != 503) || item_count != 0) {
    error.message += std::format("; {}{} item{} {}", error.status == 503 ? "at least " : "",
                                 item_count, item_count == 1 ? "" : "s", verb_phrase);
  }
  return error;
}

}  // namespace bloomsrv::http
