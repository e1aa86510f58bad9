#pragma once

#include <memory>
#include <string>
#include <vector>

#include "load.hpp"
#include "support/database.hpp"
#include "support/process.hpp"

// Starts the servers under test on loopback, pinned to CPU 0 by default. The load generator runs on
// CPU 1.
namespace bloomsrv::bench {

/// The CPU list for a durable server, whose journal and snapshots have their own threads.
inline constexpr const char* both_cpus = "0,1";

struct Server {
  std::unique_ptr<testing::Process> process;
  Endpoint endpoint;
  /// bloomsrv's Redis listener. Unset for other servers.
  Endpoint resp{};
};

/// Sets the instruction set of every bloomsrv process that is started later.
void force_instruction_set(const std::string& name);

Server start_bloomsrv(const std::vector<std::string>& options, const char* cpus = "0",
                      const std::string& program = BLOOMSRV_BINARY);
/// Returns once the replica is ready.
Server start_replica(const std::string& database_url, const char* cpus,
                     std::vector<std::string> options = {});
Server start_redis(const std::vector<std::string>& options = {}, const char* cpus = "0");
/// Sets the CPU affinity of the calling thread, which processes started later inherit.
void pin_to_cpus(std::initializer_list<int> cpus);

/// Starts a temporary PostgreSQL server that is configured for heavy writes.
testing::Database start_database();

Server start_nginx(const testing::TempDir& directory);

/// Returns the endpoint of the BF.* server that is already running on local `port`.
Endpoint find_peer(std::uint16_t port);

/// Recreates filter `name` with a false positive rate of 0.001, and adds the first `item_count`
/// keys.
void make_filter(const Endpoint& server, const std::string& name, std::uint64_t capacity,
                 std::uint64_t item_count, std::size_t key_size = 21);
/// Like `make_filter`, over the Redis protocol.
void make_resp_filter(const Endpoint& server, const std::string& name, std::uint64_t capacity,
                      std::uint64_t item_count);

/// Sends SAVE and waits with no timeout. Throws if the snapshot fails.
void save_snapshot(const Server& server);

using testing::run_program;

}  // namespace bloomsrv::bench
