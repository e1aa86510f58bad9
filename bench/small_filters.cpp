#include "small_filters.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <stdexcept>

#include "support/client.hpp"

namespace bloomsrv::bench {
namespace {

std::string require_success(std::string reply) {
  if (reply.starts_with('-')) throw std::runtime_error("request rejected: " + reply);
  return reply;
}

/// Sends `command_name NAME argument` for each filter. `argument` is called once for each round
/// trip.
void send_to_each_filter(const Endpoint& server, std::uint64_t count, std::string_view command_name,
                         const std::function<std::string()>& argument) {
  constexpr std::uint64_t depth = 10'000;
  testing::Client client(server.port);
  for (std::uint64_t first = 0; first < count; first += depth) {
    const std::uint64_t end = std::min(first + depth, count);
    const std::string last_word = argument();
    std::string commands;
    for (std::uint64_t i = first; i < end; ++i) {
      fmt::format_to(std::back_inserter(commands), "{} u:{:012} {}\r\n", command_name, i,
                     last_word);
    }
    client.send(commands);
    for (std::uint64_t i = first; i < end; ++i) require_success(client.receive_reply());
  }
}

}  // namespace

void authenticate_client(testing::Client& client, const std::string& token) {
  if (token.empty()) return;
  client.send(testing::format_command({"AUTH", token}));
  require_success(client.receive_reply());
}

std::string send_command(const Endpoint& server, const std::vector<std::string>& words,
                         const std::string& token) {
  testing::Client client(server.port);
  authenticate_client(client, token);
  client.send(testing::format_command(words));
  return require_success(client.receive_reply());
}

std::uint64_t count_filters(const Endpoint& server) {
  return std::stoull(send_command(server, {"DBSIZE"}).substr(1));
}

void make_small_filters(const Endpoint& server, std::uint64_t count) {
  send_to_each_filter(server, count, "BF.ADD", [] { return "item"; });
}

void expire_small_filters(const Endpoint& server, std::uint64_t count, double deadline) {
  send_to_each_filter(server, count, "PEXPIRE", [deadline] {
    const double remaining_seconds = deadline - get_monotonic_seconds();
    if (remaining_seconds < 0.001)
      throw std::runtime_error("deadline passed before PEXPIRE was sent to every filter");
    return fmt::format("{:.0f}", 1000 * remaining_seconds);
  });
}

}  // namespace bloomsrv::bench
