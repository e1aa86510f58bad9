#include "cluster/cluster_test.hpp"

namespace bloomsrv::testing {
namespace {

using ClusterClaims = ClusterTest;

TEST_F(ClusterClaims, ClaimOutlivesItsReplicaAndADatabaseCrash) {
  Replica& first = start_replica();
  const Replica& second = start_replica();
  create_filter(first, "f");
  EXPECT_EQ(send_command(first, "BF.CLAIM f one 600000 a b"), "*2 +claimed +claimed");
  EXPECT_EQ(send_command(first, "SAVE"), "+OK");
  EXPECT_EQ(send_command(first, "BF.CLAIM f one 600000 c"), "*1 +claimed");
  first.process->wait(SIGKILL);
  database.stop();
  database.start();
  // This process loads a and b from the snapshot, and c from the journal.
  first.start();
  for (const Replica& replica : replicas) {
    std::string reply;
    ASSERT_TRUE(replica.wait_for_readiness_status(200));
    ASSERT_TRUE(wait_until([&] {
      reply = send_command(replica, "BF.CLAIM f two 600000 a b c");
      return !reply.starts_with('-');
    }));
    EXPECT_EQ(reply, "*3 +busy +busy +busy");
  }
  add_items(second, "a");
  EXPECT_EQ(send_command(first, "BF.CLAIM f one 600000 a b"), "*2 +seen +claimed");
  EXPECT_EQ(send_command(second, "BF.RELEASE f one"), ":2");
  EXPECT_EQ(send_command(first, "BF.CLAIM f two 600000 b c"), "*2 +claimed +claimed");
}

TEST_F(ClusterClaims, ReplicasGrantEachItemToOneId) {
  create_filter(start_replica(), "f");
  start_replica();
  std::vector<std::atomic<int>> grant_counts(500);
  std::vector<std::jthread> threads;
  for (const Replica& replica : replicas) {
    threads.emplace_back([&] {
      const std::string target = "/filters/f/claims/" + std::to_string(replica.port);
      for (std::size_t first = 0; first < grant_counts.size(); first += 25) {
        const json statuses = json::parse(
            replica.send_request("PUT", target, make_item_lines(first, 25)).body)["status"];
        for (std::size_t i = 0; i < statuses.size(); ++i)
          grant_counts[first + i] += statuses[i] == "claimed" ? 1 : 0;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(std::count(grant_counts.begin(), grant_counts.end(), 1), grant_counts.size());
}

}  // namespace
}  // namespace bloomsrv::testing
