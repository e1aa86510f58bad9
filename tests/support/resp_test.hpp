#pragma once

#include "support/daemon_test.hpp"

namespace bloomsrv::testing {

/// A DaemonTest that also has the Redis listener and a Redis client.
class RespTest : public DaemonTest {
 protected:
  RespTest() { options.resp_port = 0; }
  void SetUp() override {
    restart_daemon();
    reconnect_redis();
  }

  void reconnect_redis() { redis = std::make_unique<Client>(daemon->get_resp_port()); }

  /// Sends `line` as an inline command, and returns the reply as `Client::receive_reply` does.
  std::string send_command(const std::string& line) {
    redis->send(line + "\r\n");
    return redis->receive_reply();
  }

  /// Sends each command of `exchanges`, in one write if `pipelined`, and compares its reply with
  /// the expected text. An expected text that ends in "..." is matched as a prefix.
  void expect_replies(const std::vector<std::pair<std::string, std::string>>& exchanges,
                      bool pipelined = true) {
    std::string all_commands;
    for (const auto& exchange : exchanges) all_commands += exchange.first + "\r\n";
    if (pipelined) redis->send(all_commands);
    for (const auto& [line, expected] : exchanges) {
      const std::string reply = pipelined ? redis->receive_reply() : send_command(line);
      const bool is_prefix = expected.ends_with("...");
      EXPECT_EQ(is_prefix ? reply.substr(0, expected.size() - 3) + "..." : reply, expected) << line;
    }
  }

  std::unique_ptr<Client> redis;
};

}  // namespace bloomsrv::testing
