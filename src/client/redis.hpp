#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "client/stream.hpp"

struct redisReader;
struct redisReply;

namespace bloomsrv::client {

/// A Redis reply. A getter for another type throws std::runtime_error, with Redis's message if the
/// reply is an error.
class RedisReply {
 public:
  explicit RedisReply(std::shared_ptr<const redisReply> reply) : reply_(std::move(reply)) {}

  [[nodiscard]] bool is_null() const;
  /// Returns the error message, or "" if the reply is not an error.
  [[nodiscard]] std::string_view get_error() const;
  void require_success() const;

  [[nodiscard]] std::int64_t get_integer() const;
  /// Returns a bulk or simple string, or "" for null.
  [[nodiscard]] std::string_view get_text() const;
  [[nodiscard]] std::vector<RedisReply> get_array(std::size_t min_size = 0) const;

 private:
  void require_type(bool is_expected) const;

  std::shared_ptr<const redisReply> reply_;
};

/// A parsed redis(s)://[USER:PASSWORD@]HOST:PORT[/DB]. The password is in `server.token`.
struct RedisAddress {
  /// Throws std::invalid_argument, and does not quote the URL.
  explicit RedisAddress(std::string_view url);

  ServerEndpoint server;
  std::string user;
  std::string database;
};

/// A blocking Redis connection that supports pipelining. hiredis encodes and parses the protocol.
/// Calls throw std::runtime_error.
class RedisConnection {
 public:
  using Command = std::vector<std::string_view>;

  explicit RedisConnection(const RedisAddress& address);

  /// Buffers `command` until the next call of `receive`.
  void send(const Command& command);
  RedisReply receive();
  RedisReply execute_command(const Command& command) {
    send(command);
    return receive();
  }

 private:
  Stream stream_;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_;
  std::string send_buffer_;
  std::string input_;
};

/// Connections to a standalone Redis, or to all primaries of a Redis Cluster.
class RedisNodes {
 public:
  explicit RedisNodes(const RedisAddress& address);

  [[nodiscard]] std::vector<RedisConnection>& get_nodes() { return nodes_; }
  /// Returns the hash slot of `key`, or 0 for a standalone Redis.
  [[nodiscard]] std::int64_t get_slot(std::string_view key) const;
  RedisConnection& get_node(std::string_view key);

  /// Throws if a slot is migrating, or a primary's slots differ from the constructor's slot map.
  /// A SCAN of the nodes could then miss keys.
  void require_stable_slots();
  /// Throws if the node is a replica that is not known to be connected to its primary.
  void require_current_data();

 private:
  struct SlotRange {
    std::int64_t first;
    std::int64_t last;
    std::size_t node_index;
  };

  std::vector<RedisConnection> nodes_;
  std::vector<SlotRange> slots_;
};

}  // namespace bloomsrv::client
