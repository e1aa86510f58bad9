// Expiry follows the database's clock, but ignores steps of that clock.

#include <fmt/format.h>

#include "cluster/cluster_test.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

using namespace std::chrono_literals;

using ClusterExpiry = ClusterTest;

TEST_F(ClusterExpiry, ExpiryIsConsistentAcrossReplicas) {
  const Replica& first = start_replica();
  const Replica& second = start_replica();
  create_filter(first, "f", {{"window_seconds", 2}});
  create_filter(first, "brief", {{"ttl_seconds", 2}});
  add_items(first, "a");
  EXPECT_EQ(check_item(second, "a") + check_item(second, "a", "brief"), "truefalse");
  std::this_thread::sleep_for(2600ms);
  for (const Replica& replica : replicas)
    EXPECT_EQ(check_item(replica, "a") + check_item(replica, "a", "brief"), "false404");
  // A window's export has the time at which it was made, so two never match.
  EXPECT_EQ(start_replica().send_request("GET", "/filters").body,
            first.send_request("GET", "/filters").body);
}

TEST_F(ClusterExpiry, DatabaseClockStepDoesNotAffectExpiry) {
  const Replica& running = start_replica();
  for (const std::string step : {"- 31536000000", "+ 31536000000"}) {
    create_filter(running, "f", {{"ttl_seconds", 4}});
    const std::string position = database.query_value("SELECT position FROM bloomsrv.head");
    database.execute(
        "CREATE OR REPLACE FUNCTION bloomsrv.now() RETURNS int8 LANGUAGE sql "
        "AS 'SELECT floor(1000 * extract(epoch FROM clock_timestamp()))::int8 " +
        step + "'");
    ASSERT_TRUE(wait_until(
        [&] { return database.query_value("SELECT position FROM bloomsrv.head") != position; }));
    const Replica& new_replica = start_replica();
    EXPECT_EQ(check_item(running, "a") + check_item(new_replica, "a"), "falsefalse") << step;
    std::this_thread::sleep_for(4s);
    EXPECT_EQ(check_item(new_replica, "a") + check_item(running, "a"), "404404") << step;
  }
}

TEST_F(ClusterExpiry, OutageWithDatabaseClockAheadDestroysNothing) {
  const auto set_clock_error = [&](Time error_ms) {
    database.execute(
        fmt::format("CREATE OR REPLACE FUNCTION bloomsrv.now() RETURNS int8 LANGUAGE sql "
                    "AS 'SELECT floor(1000 * extract(epoch FROM clock_timestamp()))::int8 + {}'",
                    error_ms));
  };
  create_filter(start_replica(), "f", {{"ttl_seconds", 3600}});
  add_items(replicas.back(), "a");
  ASSERT_EQ(replicas.back().process->wait(SIGTERM), 0);
  replicas.clear();
  set_clock_error(7'200'000);
  const Replica& first = start_replica();
  EXPECT_EQ(check_item(first, "a") + check_item(start_replica(), "a"), "truetrue");
  set_clock_error(0);
  add_items(first, "b");
  EXPECT_EQ(check_item(first, "a") + check_item(start_replica(), "a"), "truetrue");
  for (const Replica& replica : replicas)
    EXPECT_NEAR(std::stoi(send_command(replica, "TTL f").substr(1)), 3570, 30);
}

}  // namespace
}  // namespace bloomsrv::testing
