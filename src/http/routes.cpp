#include "http/routes.hpp"

#include <format>

#include "http/filter_json.hpp"
#include "http/handlers.hpp"
#include "items/read_options.hpp"

namespace bloomsrv::http {
namespace {

using net::Permission;

constexpr BodyLimit no_body{0, "This call takes no body"};
constexpr BodyLimit control_body{64 << 10, "The body exceeds this call's limit of 64 KiB"};
// Twice the maximum item size, to allow for hex encoding.
constexpr BodyLimit item_body{2 * items::max_item_bytes, "The item exceeds the limit of 2 MiB"};
constexpr BodyLimit batch_body{
    engine::max_request_bytes,
    "The body exceeds the limit of 32 MiB for a batch; load takes any size"};
constexpr BodyLimit multi_filter_body{4 << 20, "The body exceeds this call's limit of 4 MiB"};
constexpr BodyLimit streamed_body{UINT64_MAX, ""};

constexpr Query::Names to_query_names(std::span<const std::string_view> list) {
  Query::Names names{};
  std::copy(list.begin(), list.end(), names.begin());
  return names;
}

// Searched linearly, so the most frequent routes come first.
constexpr Route route_table[] = {
    {"GET",
     "/filters/{name}/items",
     handle_check_item,
     Permission::read,
     item_body,
     {"item", "encoding"}},
    {"POST",
     "/filters/{name}/items",
     handle_add_item,
     Permission::write,
     item_body,
     {"item", "encoding"}},
    {"POST",
     "/filters/{name}/check",
     handle_check_batch,
     Permission::read,
     batch_body,
     {"encoding", "skip_invalid"}},
    {"POST", "/filters/{name}/add", handle_add_batch, Permission::write, batch_body, {"encoding"}},
    {"PUT",
     "/filters/{name}/claims/{id}",
     handle_claim,
     Permission::write,
     batch_body,
     {"lease_seconds", "encoding"}},
    {"DELETE", "/filters/{name}/claims/{id}", handle_release, Permission::write, control_body},
    {"DELETE",
     "/filters/{name}/items",
     handle_remove_item,
     Permission::write,
     item_body,
     {"item", "encoding"}},
    {"POST",
     "/filters/{name}/remove",
     handle_remove_batch,
     Permission::write,
     batch_body,
     {"encoding"}},
    {"POST",
     "/query",
     handle_query,
     Permission::read,
     multi_filter_body,
     {"encoding", "skip_invalid"}},
    // The handler checks the right of each operation.
    {"POST",
     "/batch",
     handle_multi_operation,
     Permission::authenticated,
     multi_filter_body,
     {"encoding", "skip_invalid"}},
    {"GET", "/check", handle_source_check, Permission::read, control_body, {"*"}},
    {"POST", "/register", handle_source_register, Permission::write, control_body},
    {"PUT", "/filters/{name}/load", handle_load, Permission::write, streamed_body,
     to_query_names(items::ReadOptions::names)},
    {"POST", "/filters/{name}/load", handle_load, Permission::write, streamed_body,
     to_query_names(items::ReadOptions::names)},
    {"PUT", "/filters/{name}/clear", handle_clear, Permission::manage, control_body},
    {"GET", "/filters/{name}/export", handle_export, Permission::exports, control_body},
    {"PUT",
     "/filters/{name}/import",
     handle_import,
     Permission::manage,
     streamed_body,
     {"replace", "keep_ttl"}},
    {"PUT", "/filters/{name}/watch", handle_watch, Permission::manage, control_body},
    {"POST", "/filters/{name}/rename", handle_rename, Permission::manage, control_body},
    {"POST", "/filters/{name}/merge", handle_merge, Permission::manage, control_body},
    {"GET", "/filters/{name}", handle_describe, Permission::read, control_body},
    {"PUT", "/filters/{name}", handle_ensure, Permission::manage, control_body},
    {"PATCH", "/filters/{name}", handle_set_ttl, Permission::manage, control_body},
    {"DELETE", "/filters/{name}", handle_delete, Permission::manage, control_body},
    {"GET",
     "/filters",
     handle_list,
     Permission::read,
     control_body,
     {"limit", "after", "prefix", "contains"}},
    {"POST", "/filters", handle_create, Permission::manage, control_body},
    {"DELETE", "/filters", handle_delete_many, Permission::manage, control_body, {"prefix", "all"}},
    {"GET", "/backup", handle_backup, Permission::exports, control_body, {"match"}},
    {"PUT",
     "/restore",
     handle_restore,
     Permission::manage,
     streamed_body,
     {"replace", "merge", "adopt_ttl"}},
    {"GET", "/plan", handle_plan, Permission::authenticated, control_body,
     to_query_names(plan_fields)},
    {"GET", "/access", handle_access, Permission::authenticated, control_body},
    {"GET", "/healthz", handle_health, Permission::none, no_body},
    {"GET", "/readyz", handle_readiness, Permission::none, no_body},
    {"GET", "/metrics", handle_metrics, Permission::read, control_body},
    {"GET", "/openapi.json", handle_openapi, Permission::authenticated, control_body},
    {"GET", "/", handle_console_page, Permission::none, no_body},
    {"GET", "/console/{name}", handle_console_script, Permission::none, no_body},
    {"GET", "/console.css", handle_console_style, Permission::none, no_body},
    {"GET", "/icon.svg", handle_console_icon, Permission::none, no_body},
};

// Needs no token: browsers send a preflight without credentials, and the response reveals only the
// allowed methods.
constexpr Route preflight_route{"OPTIONS", "", handle_preflight, Permission::none, no_body, {"*"}};

/// Throws a 403 if the client is authenticated but lacks `permission`, and otherwise a 401.
[[noreturn]] void throw_access_error(const net::Grant& grant, Permission permission) {
  if (grant.has_permission(Permission::authenticated))
    throw Error{403, "The " + grant.format_denial(permission)};
  throw Error{401, "This call needs a valid token, as Authorization: Bearer TOKEN",
              "WWW-Authenticate: Bearer realm=\"bloomsrv\"\r\n"};
}

}  // namespace

std::span<const Route> get_routes() { return route_table; }

metrics::CallCounters& get_route_counters() {
  static metrics::CallCounters counters([] {
    std::vector<std::string> names;
    for (const Route& route : route_table)
      names.push_back(std::format("{} {}", route.method, route.path));
    return names;
  }());
  return counters;
}

RouteMatch find_route(std::string_view method, std::string_view path, const net::Grant& grant,
                      bool is_cross_origin) {
  if (is_cross_origin && method == preflight_route.method) return {&preflight_route, {}};

  // "/filters/" and "/console/" are both nine bytes long.
  const std::string_view path_prefix = path.substr(0, 9);
  constexpr std::string_view placeholder = "{name}";
  std::string_view name;
  if (path_prefix == "/filters/" || path_prefix == "/console/")
    name = path.substr(path_prefix.size(), path.find('/', path_prefix.size()) - path_prefix.size());
  std::string_view suffix = name.empty() ? "" : path.substr(path_prefix.size() + name.size());
  std::string_view id;
  if (constexpr std::string_view claims = "/claims/";
      suffix.starts_with(claims) && !suffix.substr(claims.size()).contains('/')) {
    id = suffix.substr(claims.size());
    suffix = "/claims/{id}";
  }
  const auto has_path = [&](const Route& route) {
    if (name.empty()) return route.path == path;
    return route.path.starts_with(path_prefix) &&
           route.path.substr(path_prefix.size() + placeholder.size()) == suffix;
  };
  const std::string_view route_method = method == "HEAD" ? "GET" : method;
  for (const Route& route : route_table) {
    if (route.method != route_method || !has_path(route)) continue;
    if (!grant.has_permission(route.permission)) throw_access_error(grant, route.permission);
    return {&route, name, static_cast<std::size_t>(&route - route_table), id};
  }
  if (!grant.has_permission(Permission::authenticated))
    throw_access_error(grant, Permission::authenticated);
  std::string allowed_methods;
  for (const Route& route : route_table) {
    if (!has_path(route)) continue;
    allowed_methods.append(allowed_methods.empty() ? "" : ", ")
        .append(route.method == "GET" ? "GET, HEAD" : route.method);
  }
  if (allowed_methods.empty()) throw Error{404, std::format("No such route: {} {}", method, path)};
  throw Error{405, std::format("Method {} is not allowed here; use {}", method, allowed_methods),
              std::format("Allow: {}\r\n", allowed_methods)};
}

}  // namespace bloomsrv::http
