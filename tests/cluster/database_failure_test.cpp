// Outages, failovers, restores and corruption of the database.

#include "cluster/cluster_test.hpp"

namespace bloomsrv::testing {
namespace {

using namespace std::chrono_literals;

using ClusterDatabaseFailure = ClusterTest;

TEST_F(ClusterDatabaseFailure, DisconnectedReplicaRejectsReads) {
  const Replica& replica = start_replica();
  create_filter(replica, "f");
  database.stop();
  ASSERT_TRUE(replica.wait_for_readiness_status(503));
  std::this_thread::sleep_for(20ms);
  Client rest(replica.port);
  Client lister(replica.port);
  Client redis(replica.resp_port);
  rest.send(
      format_request("GET", "/filters/f/items?item=a") + format_request("GET", "/filters/none") +
      format_request("POST", "/filters/f/check", "a") + format_request("GET", "/filters/f/export"));
  lister.send(format_request("POST", "/filters/f/items", "a") + format_request("GET", "/filters"));
  const std::vector<std::string> lines{"BF.EXISTS f a", "BF.EXISTS f b",  "BF.MEXISTS f a",
                                       "BF.CARD f",     "BF.INFO f",      "BF.ADD f a",
                                       "EXISTS f",      "TYPE f",         "TTL f",
                                       "DBSIZE",        "MEMORY USAGE f", "KEYS *"};
  std::string pipeline;
  for (const std::string& line : lines) pipeline += line + "\r\n";
  redis.send(pipeline);
  EXPECT_EQ(replica.send_request("GET", "/healthz").status, 200);
  EXPECT_EQ(send_command(replica, "PING"), "+PONG");
  for (Client* client : {&rest, &rest, &rest, &rest, &lister, &lister}) {
    EXPECT_THAT(client->receive_response(), IsError(503, "not up to date"));
  }
  for (const std::string& line : lines)
    EXPECT_THAT(redis.receive_reply(), HasSubstr("-ERR This replica")) << line;
  database.start();
  ASSERT_TRUE(replica.wait_for_readiness_status(200));
  EXPECT_EQ(check_item(replica, "a"), "false");
}

TEST_F(ClusterDatabaseFailure, ReplicaOfDeposedPrimaryRejectsReads) {
  const Database standby({"fsync=off"}, &database);
  database.require_standby();
  const Replica& stale_replica = start_replica();
  create_filter(stale_replica, "f");
  EXPECT_EQ(check_item(stale_replica, "a"), "false");
  standby.promote();
  url = standby.get_application_url();
  add_items(start_replica(), "a");
  EXPECT_EQ(check_item(stale_replica, "a"), "503");
  EXPECT_TRUE(stale_replica.wait_for_readiness_status(503));
}

TEST_F(ClusterDatabaseFailure, UnconfirmedCommitIsRetriedIdempotently) {
  Database standby({"fsync=off"}, &database);
  database.require_standby();
  const Replica& replica = start_replica();
  create_filter(replica, "f");
  // The write must reach its commit before a pulse blocks in one.
  const auto locker = database.connect();
  locker->execute("BEGIN; SELECT FROM bloomsrv.head FOR UPDATE");
  Client client(replica.port);
  client.send(format_request("POST", "/filters/f/rename", R"({"to":"g"})"));
  const auto has_waiting_backend = [&](const std::string& expression, const std::string& event) {
    return database.query_value("SELECT count(" + expression +
                                ") FROM pg_stat_activity WHERE wait_event = '" + event + "'") !=
           "0";
  };
  ASSERT_TRUE(wait_until([&] { return has_waiting_backend("*", "transactionid"); }));
  standby.stop();
  locker->execute("ROLLBACK");
  // Cancelled, the commit is visible and reports success, with a warning.
  ASSERT_TRUE(wait_until([&] { return has_waiting_backend("pg_cancel_backend(pid)", "SyncRep"); }));
  EXPECT_TRUE(wait_until([&] { return replica.process->read_stderr().contains("not confirmed"); }));
  standby.start();
  EXPECT_EQ(client.receive_response().status, 200);
  EXPECT_EQ(database.query_value("SELECT position FROM bloomsrv.head"), "2");
}

TEST_F(ClusterDatabaseFailure, ReplicasReloadAfterDatabaseRestore) {
  const Replica& paused = start_replica();
  const Replica& running = start_replica();
  create_filter(running, "f");
  add_items(running, "kept");
  const TempDir scratch;
  run_program({"pg_dump", "--clean", "--schema=bloomsrv", "-f", scratch / "dump", url});
  add_items(running, "lost");
  EXPECT_EQ(check_item(paused, "lost"), "true");
  kill(paused.process->get_pid(), SIGSTOP);
  run_program(
      {"psql", "--single-transaction", "-v", "ON_ERROR_STOP=1", "-f", scratch / "dump", url});
  // The paused replica finds a journal that is longer than its own, with a different history.
  for (const char* item : {"new1", "new2"}) add_items(running, item);
  kill(paused.process->get_pid(), SIGCONT);
  for (const Replica& replica : replicas) {
    EXPECT_EQ(
        check_item(replica, "kept") + check_item(replica, "lost") + check_item(replica, "new1"),
        "truefalsetrue");
    EXPECT_THAT(replica.process->read_stderr(), HasSubstr("history was rewritten"));
  }
}

TEST_F(ClusterDatabaseFailure, CorruptFrameBlocksReplicaUntilSnapshot) {
  const Replica& first = start_replica();
  create_filter(first, "f");
  add_items(first, "a");
  database.execute(
      "UPDATE bloomsrv.journal SET payload = set_bit(payload, 150, 1 - get_bit(payload, 150)) "
      "WHERE position = 2");
  const Replica& second = replicas.emplace_back(url);
  EXPECT_TRUE(wait_until([&] {
    return second.process->read_stderr().contains("entry 2 of bloomsrv.journal is damaged");
  }));
  EXPECT_EQ(check_item(second, "a"), "503");
  EXPECT_EQ(send_command(first, "SAVE"), "+OK");
  EXPECT_TRUE(second.wait_for_readiness_status(200));
}

TEST_F(ClusterDatabaseFailure, ReadinessErrorHidesDatabaseDetails) {
  const Replica& replica = start_replica({"--token=secret"});
  database.stop();
  const auto get_readiness_body = [&](const char* headers) {
    return Client(replica.port).send_request("GET", "/readyz", {}, headers).body;
  };
  ASSERT_TRUE(wait_until([&] { return replica.process->read_stderr().contains("refused"); }));
  EXPECT_EQ(
      get_readiness_body("Authorization: Bearer secret\r\n"),
      R"({"error":"This replica is not up to date: there is no connection to the database"})");
  EXPECT_THAT(get_readiness_body(""), HasSubstr("ask with a token"));
}

TEST_F(ClusterDatabaseFailure, SurvivesARestartOfADatabaseThatPublishesAllTables) {
  const Replica& replica = start_replica();
  create_filter(replica, "f");
  database.execute("CREATE PUBLICATION everything FOR ALL TABLES");
  database.stop();
  database.start();
  EXPECT_TRUE(wait_until([&] { return check_item(replica, "a") == "false"; }));
  add_items(replica, "a");
  EXPECT_EQ(check_item(replica, "a"), "true");
}

}  // namespace
}  // namespace bloomsrv::testing
