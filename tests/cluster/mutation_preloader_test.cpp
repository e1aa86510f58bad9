// Large imports and merges, which the other replicas preload.

#include <fmt/format.h>

#include "cluster/cluster_test.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

using namespace std::chrono_literals;

using ClusterPreloading = ClusterTest;

TEST_F(ClusterPreloading, LargeMutationsDoNotBlockOtherReplicasReads) {
  const Replica& first = start_replica();
  const Replica& second = start_replica();
  create_filter(first, "f");
  Filter filter({60'000'000, 0.01});
  Items(0, 200'000).add_to(filter);
  const std::jthread reader = start_reader(second);
  for (const char* name : {"large", "twin"}) {
    EXPECT_EQ(
        first.send_request("PUT", fmt::format("/filters/{}/import", name), serialize_filter(filter))
            .status,
        200);
  }
  add_items(second, "only in twin", "twin");
  EXPECT_EQ(first.send_request("POST", "/filters/large/merge", R"({"from":"twin"})").status, 200);
  EXPECT_GE(query_integer("SELECT count(*) FROM bloomsrv.announcements"), 1);
  EXPECT_EQ(check_item(second, "item7", "large") + check_item(second, "only+in+twin", "large"),
            "truetrue");
  EXPECT_EQ(get_replica_state(first), get_replica_state(second));
}

TEST_F(ClusterPreloading, ReplicaPausedWhilePreparingDoesNotBlockAMerge) {
  const Replica& writer = start_replica();
  const Replica& paused = start_replica();
  for (const char* name : {"f", "g"})
    create_filter(writer, name, {{"item_count", 60e6}, {"false_positive_rate", 0.01}});
  EXPECT_EQ(check_item(paused, "a", "g"), "false");
  // The test holds the announcement's lock first, so that it can pause the replica at that point.
  database.execute(
      "CREATE FUNCTION await_test() RETURNS trigger LANGUAGE plpgsql AS "
      "$$BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END$$;"
      "CREATE TRIGGER await_test BEFORE UPDATE ON bloomsrv.announcements FOR EACH ROW "
      "EXECUTE FUNCTION await_test()");
  const auto locker = database.connect();
  locker->execute("SELECT pg_advisory_lock(1)");
  kill(paused.process->get_pid(), SIGSTOP);
  Client client(writer.port);
  client.send(format_request("POST", "/filters/f/merge", R"({"from":"g"})"));
  EXPECT_TRUE(wait_until([&] {
    return locker->query("SELECT pg_advisory_lock(id) FROM bloomsrv.announcements")
               .get_row_count() == 1;
  }));
  locker->execute("SELECT pg_advisory_unlock(1)");
  kill(paused.process->get_pid(), SIGCONT);
  EXPECT_TRUE(wait_until([&] {
    return query_integer(
               "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND "
               "mode = 'ShareLock' AND NOT granted") == 1;
  }));
  kill(paused.process->get_pid(), SIGSTOP);
  locker->execute("SELECT pg_advisory_unlock_all()");
  const auto pause_start = std::chrono::steady_clock::now();
  EXPECT_NO_THROW(EXPECT_EQ(client.receive_response().status, 200));
  EXPECT_LT(std::chrono::steady_clock::now() - pause_start, 20s);
  add_items(writer, "a");
  kill(paused.process->get_pid(), SIGCONT);
  EXPECT_TRUE(wait_until([&] { return check_item(paused, "a") == "true"; }));
}

}  // namespace
}  // namespace bloomsrv::testing
