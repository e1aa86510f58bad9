#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "http/request_context.hpp"
#include "metrics/counters.hpp"

namespace bloomsrv::http {

/// The maximum size of a route's request body, and the message of the 413 for a larger one.
struct BodyLimit {
  std::uint64_t max_bytes;
  std::string_view error_message;

  /// Returns true if the size is unlimited. The handler then runs before the body arrives, and sets
  /// an Upload.
  [[nodiscard]] bool is_streamed() const { return max_bytes == UINT64_MAX; }
};

/// One row of the route table.
struct Route {
  std::string_view method;
  /// "{name}" stands for one segment, and comes only after "/filters/" or "/console/".
  /// "{id}" stands for the segment after "{name}/claims/".
  std::string_view path;
  void (*handler)(RequestContext&);
  net::Permission permission;
  BodyLimit body_limit;
  /// The accepted query parameters. {"*"} means that the handler parses the query.
  Query::Names parameters{};
};

struct RouteMatch {
  const Route* route;
  /// The path segment that matched "{name}", still percent-encoded.
  std::string_view name;
  /// The index in get_routes(), or std::nullopt for a CORS preflight.
  std::optional<std::size_t> index{};
  /// The path segment that matched "{id}", still percent-encoded.
  std::string_view id{};
};

std::span<const Route> get_routes();
/// Returns the request counters, which are indexed like get_routes().
metrics::CallCounters& get_route_counters();

/// Finds the route for `method` and `path`, and checks that `grant` permits it. HEAD matches the
/// GET route. Throws a 401, a 403, a 404, or a 405 with an Allow header.
RouteMatch find_route(std::string_view method, std::string_view path, const net::Grant& grant,
                      bool is_cross_origin);

}  // namespace bloomsrv::http
