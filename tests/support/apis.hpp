#pragma once

#include "http/routes.hpp"
#include "resp/commands.hpp"

namespace bloomsrv::testing {

/// The dependencies of an HTTP or RESP session, for running sessions without a server.
struct Apis {
  explicit Apis(engine::Store& store)
      : page{store, status, nullptr, {&http::get_route_counters(), &resp::get_command_counters()}},
        http{store, tokens, status, page},
        resp{store, tokens, {}, {100, 0.01}} {}

  const net::Tokens tokens;
  const net::ServerStatus status;
  const metrics::MetricsPage page;
  const http::ApiContext http;
  resp::ServerContext resp;
};

}  // namespace bloomsrv::testing
