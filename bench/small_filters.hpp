#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "load.hpp"
#include "support/client.hpp"

// Workloads with one small filter per user, over the Redis protocol. Error replies throw.
namespace bloomsrv::bench {

/// Sends AUTH, unless `token` is empty.
void authenticate_client(testing::Client& client, const std::string& token);

/// Sends `words` on a new connection. Returns the reply as `testing::Client::receive_reply` does.
std::string send_command(const Endpoint& server, const std::vector<std::string>& words,
                         const std::string& token = {});

std::uint64_t count_filters(const Endpoint& server);

/// Adds one item to each of `count` filters, named as redis-benchmark names `u:__rand_int__`.
void make_small_filters(const Endpoint& server, std::uint64_t count);

/// Makes the first `count` small filters expire at `deadline`, to within one round trip. `deadline`
/// is on the clock of `get_monotonic_seconds`.
void expire_small_filters(const Endpoint& server, std::uint64_t count, double deadline);

}  // namespace bloomsrv::bench
