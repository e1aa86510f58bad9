#include "cluster/memory_limit_election.hpp"

#include <spdlog/spdlog.h>

#include <utility>

#include "cluster/schema.hpp"

namespace bloomsrv::cluster {
namespace {

constexpr std::chrono::seconds election_poll_interval{1};
// The polls span 2 s, so that a replica that only reconnects does not lose the election.
constexpr int required_win_count = 3;

// Replicas that start together can get the same sequence number, so the pid breaks ties.
constexpr const char* select_newest_replica = R"(
SELECT objid::int8, pid = pg_backend_pid() FROM pg_locks
 WHERE locktype = 'advisory' AND objsubid = 2 AND classid::int8 = $1
   AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
 ORDER BY objid DESC, pid DESC LIMIT 1)";

}  // namespace

void MemoryLimitElection::reset_session() {
  is_registered_ = false;
  consecutive_win_count_ = 0;
}

void MemoryLimitElection::register_session(postgres::Connection& connection) {
  if (!sequence_number_) {
    const postgres::Result newest = connection.query(select_newest_replica, {replica_lock_class});
    sequence_number_ = newest.get_row_count() == 0 ? 1 : newest.get_integer(0) + 1;
  }
  connection.query("SELECT pg_advisory_lock_shared($1::int4, $2::int4)",
                   {replica_lock_class, *sequence_number_});
  is_registered_ = true;
}

bool MemoryLimitElection::poll_election(postgres::Connection& connection,
                                        std::uint64_t cluster_limit) {
  if (!is_registered_) register_session(connection);
  if (cluster_limit == max_memory_) {
    consecutive_win_count_ = 0;
    return false;
  }
  if (engine::get_uptime() < next_poll_time_) return false;
  next_poll_time_ = engine::get_uptime() + election_poll_interval;
  const bool is_newest =
      connection.query(select_newest_replica, {replica_lock_class}).get_integer(1) != 0;
  consecutive_win_count_ = is_newest ? consecutive_win_count_ + 1 : 0;
  return consecutive_win_count_ >= required_win_count;
}

void MemoryLimitElection::log_limit_change(std::uint64_t cluster_limit) {
  if (std::exchange(logged_limit_, cluster_limit) == cluster_limit) return;
  if (cluster_limit == max_memory_) {
    spdlog::info("the cluster's memory limit is now this replica's --max-memory, {} bytes",
                 max_memory_);
  } else {
    spdlog::warn(
        "the cluster's memory limit is now {} bytes, the --max-memory of the replica that started "
        "last; this replica's --max-memory is {} bytes",
        cluster_limit, max_memory_);
  }
}

}  // namespace bloomsrv::cluster
