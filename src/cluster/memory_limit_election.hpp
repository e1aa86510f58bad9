#pragma once

#include <cstdint>
#include <optional>

#include "operations/clock.hpp"
#include "postgres/connection.hpp"

namespace bloomsrv::cluster {

/// Elects the replica whose --max-memory is the cluster's limit: the running replica that started
/// last. Each replica holds an advisory lock with its sequence number, which PostgreSQL releases
/// when the session ends. REQUIRES: called on the store thread.
class MemoryLimitElection {
 public:
  explicit MemoryLimitElection(std::uint64_t max_memory)
      : max_memory_(max_memory), logged_limit_(max_memory) {}

  /// Call for each new connection.
  void reset_session();

  /// Call after each journal sync. Returns true if this replica must journal its own limit to
  /// replace `cluster_limit`. Throws postgres::Error.
  bool poll_election(postgres::Connection& connection, std::uint64_t cluster_limit);

  /// Logs `cluster_limit` if it has changed since the last call.
  void log_limit_change(std::uint64_t cluster_limit);

 private:
  void register_session(postgres::Connection& connection);

  const std::uint64_t max_memory_;
  std::uint64_t logged_limit_;
  std::optional<std::int64_t> sequence_number_;
  bool is_registered_ = false;
  engine::Instant next_poll_time_{};
  int consecutive_win_count_ = 0;
};

}  // namespace bloomsrv::cluster
