// Replicas converge on the same state, and expose each write atomically.

#include "cluster/cluster_test.hpp"
#include "support/compare_bytes.hpp"
#include "support/store_driver.hpp"
#include "support/transaction_probe.hpp"

namespace bloomsrv::testing {
namespace {

using ClusterReplication = ClusterTest;

TEST_F(ClusterReplication, ConcurrentlyStartedReplicasConverge) {
  for (int i = 0; i < 4; ++i) replicas.emplace_back(url);
  for (const Replica& replica : replicas)
    ASSERT_TRUE(replica.wait_for_readiness_status(200)) << replica.process->read_stderr();
  create_filter(replicas.front(), "f", {{"item_count", 10}});
  int batch = 0;
  for (const Replica& replica : replicas) add_items(replica, make_item_lines(300 * batch++, 500));
  for (const Replica& replica : replicas)
    EXPECT_EQ(get_replica_state(replica), get_replica_state(replicas.front()));
  EXPECT_EQ(json::parse(replicas.back().send_request("GET", "/filters/f").body)["inserted"], 1400);
}

TEST_F(ClusterReplication, CuckooFiltersAreIdenticalOnAllReplicas) {
  const Replica& first = start_replica();
  const Replica& second = start_replica();
  create_filter(first, "f", {{"kind", "cuckoo"}, {"counting", true}, {"false_positive_rate", 0.1}});
  for (std::size_t round = 0; round < 6; ++round) {
    const Replica& adder = round % 2 == 0 ? first : second;
    const Replica& remover = round % 2 == 0 ? second : first;
    EXPECT_EQ(
        adder.send_request("POST", "/filters/f/add", make_item_lines(round * 2000, 3000)).status,
        200);
    EXPECT_EQ(
        json::parse(
            remover.send_request("POST", "/filters/f/remove", make_item_lines(round * 2000, 1000))
                .body)["removed"],
        std::vector(1000, true));
    if (round != 2) continue;
    Client redis(first.resp_port);
    redis.send("SAVE\r\n");
    EXPECT_EQ(redis.receive_reply(), "+OK");
  }
  EXPECT_TRUE(compare_bytes(get_replica_state(first), get_replica_state(second)));
  EXPECT_TRUE(compare_bytes(get_replica_state(start_replica()), get_replica_state(second)));
}

TEST_F(ClusterReplication, RegistrationIsVisibleOnEveryReplica) {
  run_program({"psql", url, "-c",
               "CREATE SCHEMA AUTHORIZATION app CREATE TABLE users (username text PRIMARY KEY)"});
  run_program({BLOOMSRV_BINARY, "source", "install", "--source-url", url});
  const std::vector<std::string> source{"--source-url", url, "--source-freshness-ms=600"};
  const Replica& stalled = start_replica(source);
  ASSERT_TRUE(wait_until([&] {
    return stalled.send_request("GET", "/check?username=ann").body.find(R"("bloom",)") !=
           std::string::npos;
  }));
  const pid_t listener =
      std::stoi(database.query_value("SELECT pid FROM pg_stat_activity WHERE application_name = "
                                     "'bloomsrv' ORDER BY backend_start LIMIT 1"));
  const Replica& second = start_replica(source);
  kill(listener, SIGSTOP);
  EXPECT_EQ(second.send_request("POST", "/register", R"({"username":"ann"})").status, 201);
  EXPECT_THAT(stalled.send_request("GET", "/check?username=ann").body, HasSubstr("already taken"));
  kill(listener, SIGCONT);
}

TEST_F(ClusterReplication, WatchCountsNoOpAddOnAnotherReplica) {
  const Replica& first = start_replica();
  const Replica& second = start_replica();
  create_filter(first, "f");
  add_items(first, "a");
  const auto get_etag = [](const Replica& replica) {
    return replica.send_request("GET", "/filters/f").headers.at("etag");
  };
  // The second round adds on a replica that has the watch from a snapshot.
  for (const bool uses_snapshot : {false, true}) {
    const std::string old_etag = get_etag(first);
    ASSERT_EQ(first.send_request("PUT", "/filters/f/watch").status, 200);
    if (uses_snapshot) {
      ASSERT_EQ(send_command(first, "SAVE"), "+OK");
    }
    add_items(uses_snapshot ? start_replica() : second, "a");
    EXPECT_NE(get_etag(first), old_etag);
    for (const Replica& replica : replicas) EXPECT_EQ(get_etag(replica), get_etag(first));
  }
}

TEST_F(ClusterReplication, LookupNeverSeesPartOfAnotherReplicasTransaction) {
  const std::vector<std::string> options{"--cluster-freshness-ms=20"};
  const Replica& writer = start_replica(options);
  EXPECT_EQ(count_lookups_inside_transactions(writer.resp_port, start_replica(options).resp_port),
            0);
}

TEST_F(ClusterReplication, LargeRestoreIsCompleteOnEveryReplicaAtItsReply) {
  constexpr int filter_count = 6000;
  const std::string file = serialize_filter(Filter({10, 0.01}));
  std::string backup;
  engine::BackupWriter writer(backup);
  for (int i = 0; i < filter_count; ++i) {
    writer.begin_filter("f" + std::to_string(i), never);
    writer.write_data(file);
  }
  writer.finish();
  const Replica& first = start_replica();
  const Replica& second = start_replica();
  const Response response = first.send_request("PUT", "/restore", backup);
  EXPECT_EQ(send_command(second, "DBSIZE"), ":6000");
  EXPECT_EQ(json::parse(response.body)["restored"], filter_count);
  EXPECT_EQ(send_command(second, "SAVE"), "+OK");
  EXPECT_TRUE(get_replica_state(start_replica()) == get_replica_state(first));
}

}  // namespace
}  // namespace bloomsrv::testing
