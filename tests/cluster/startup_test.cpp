// Schema versions, upgrades, and the checks that a replica makes at startup.

#include "cluster/cluster_test.hpp"

namespace bloomsrv::testing {
namespace {

using ClusterStartup = ClusterTest;

TEST_F(ClusterStartup, UnknownSchemaVersionMakesReplicaUnready) {
  const Replica& running = start_replica({"--cluster-freshness-ms=0"});
  create_filter(running, "f");
  EXPECT_EQ(check_item(running, "a"), "false");
  database.execute("UPDATE bloomsrv.head SET version = 99");
  EXPECT_EQ(check_item(running, "a"), "503");
  EXPECT_THAT(running.send_request("GET", "/readyz"), IsError(503, "version 99"));
}

TEST_F(ClusterStartup, FormatOneDatabaseIsUpgraded) {
  const std::string fixture = BLOOMSRV_SOURCE_DIR "/tests/fixtures/format-1/";
  run_program({"psql", "-v", "ON_ERROR_STOP=1", "-f", fixture + "cluster.sql", url});
  const Replica& replica = start_replica();
  const json stored = json::parse(read_file(fixture + "cluster-filters.json"));
  ASSERT_EQ(json::parse(replica.send_request("GET", "/filters").body).size(), stored.size());
  for (const std::string name : {"grown", "fixed", "copy", "renamed"}) {
    json filter = json::parse(replica.send_request("GET", "/filters/" + name).body);
    EXPECT_EQ(filter["item_type"], "bytes");
    for (const char* added_since : {"kind", "full", "item_type"}) filter.erase(added_since);
    EXPECT_THAT(stored, ::testing::Contains(filter));
    EXPECT_EQ(
        json::parse(
            replica.send_request("POST", "/filters/" + name + "/check", make_item_lines(0, 300))
                .body)["contains"],
        std::vector<bool>(300, true));
  }
  add_items(replica, "later", "grown");
  EXPECT_EQ(database.query_value("SELECT version FROM bloomsrv.head"), "3");
  EXPECT_EQ(check_item(start_replica(), "later", "grown"), "true");
}

TEST_F(ClusterStartup, FiltersInDataDirectoryPreventStartup) {
  const TempDir scratch;
  const std::vector<std::string> directory{"--data-dir", scratch / "data"};
  const auto call_standalone_server = [&](const char* method, std::string_view body) {
    Process server({BLOOMSRV_BINARY, "-p0", directory[0], directory[1]});
    EXPECT_EQ(Client(server.wait_for_port()).send_request(method, "/filters/f", body).status / 100,
              2);
  };
  call_standalone_server("PUT", R"({"item_count":1,"hash_count":1})");
  Replica rejected(url, directory);
  EXPECT_EQ(rejected.process->wait(), 1);
  EXPECT_THAT(rejected.process->read_stderr(), HasSubstr("with bloomsrv copy"));
  call_standalone_server("DELETE", "");
  start_replica(directory);
}

TEST_F(ClusterStartup, SnapshotOfPreviousReleaseIsRejectedAfterUpgrade) {
  start_replica();
  EXPECT_THROW(database.execute("UPDATE bloomsrv.head SET snapshot_folder = 7"), postgres::Error);
}

}  // namespace
}  // namespace bloomsrv::testing
