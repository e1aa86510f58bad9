// Snapshots in the database, and trimming of the shared journal.

#include "cluster/cluster_test.hpp"

namespace bloomsrv::testing {
namespace {

using namespace std::chrono_literals;

using ClusterSnapshots = ClusterTest;

TEST_F(ClusterSnapshots, SnapshotsTrimJournalWithoutDataLoss) {
  const Replica& paused = start_replica();
  const Replica& writer = start_replica({"--snapshot-after=100kB"});
  create_filter(writer, "f");
  add_items(writer, "imported");
  const std::string file = writer.send_request("GET", "/filters/f/export").body;
  kill(paused.process->get_pid(), SIGSTOP);
  for (int round = 0; round < 30; ++round) {
    add_items(writer, make_item_lines(100 * round, 5000));
    EXPECT_EQ(writer.send_request("PUT", "/filters/copy/import?replace=true", file).status, 200);
  }
  for (const char* item : {"a", "b"}) {
    // Frames that are less than 2 s old are not trimmed.
    if (*item == 'b') std::this_thread::sleep_for(2100ms);
    add_items(writer, item);
    EXPECT_EQ(send_command(writer, "SAVE"), "+OK");
  }
  EXPECT_EQ(database.query_value("SELECT count(*) FROM bloomsrv.journal"), "1");
  EXPECT_EQ(database.query_value("SELECT count(*) FROM bloomsrv.folders"), "1");
  EXPECT_THAT(writer.send_request("GET", "/metrics").body,
              ::testing::ContainsRegex("snapshots_total ([3-9]|[1-9][0-9]+)\n"));
  EXPECT_EQ(writer.send_request("PUT", "/filters/late/import", file).status, 200);
  kill(paused.process->get_pid(), SIGCONT);
  EXPECT_EQ(get_replica_state(paused), get_replica_state(writer));
  EXPECT_EQ(get_replica_state(start_replica()), get_replica_state(writer));
  EXPECT_EQ(check_item(replicas.back(), "imported", "late"), "true");
}

TEST_F(ClusterSnapshots, SnapshotWritesOnlyChangedFilters) {
  const Replica& first = start_replica();
  const Replica& second = start_replica();
  create_filter(first, "f");
  create_filter(first, "large", {{"item_count", 2e6}});
  add_items(first, make_item_lines(0, 20'000), "large");
  const auto measure_snapshot_wal_bytes = [&](const Replica& replica) {
    const std::string before = database.query_value("pg_current_wal_lsn()");
    EXPECT_EQ(send_command(replica, "SAVE"), "+OK");
    return query_integer("pg_current_wal_lsn() - '" + before + "'");
  };
  EXPECT_GT(measure_snapshot_wal_bytes(first), 10e6);
  add_items(second, "a");
  add_items(second, "item1", "large");
  EXPECT_LT(measure_snapshot_wal_bytes(second), 1e6);
  EXPECT_EQ(get_replica_state(start_replica()), get_replica_state(first));
  add_items(second, "new", "large");
  EXPECT_GT(measure_snapshot_wal_bytes(first), 10e6);
  EXPECT_EQ(check_item(start_replica(), "new", "large"), "true");
}

TEST_F(ClusterSnapshots, MergesMakeASnapshotDue) {
  const Replica& replica = start_replica({"--snapshot-after=4MiB"});
  for (const char* name : {"f", "g"}) create_filter(replica, name, {{"item_count", 400'000}});
  add_items(replica, "a", "g");
  for (int i = 0; i < 12; ++i)
    ASSERT_EQ(replica.send_request("POST", "/filters/f/merge", R"({"from":"g"})").status, 200);
  EXPECT_TRUE(
      wait_until([&] { return query_integer("SELECT snapshot_position FROM bloomsrv.head") > 0; }));
}

}  // namespace
}  // namespace bloomsrv::testing
