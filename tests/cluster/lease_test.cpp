// Read leases: their duration, and the writes that wait for them.

#include <fmt/format.h>

#include "cluster/cluster_test.hpp"
#include "support/delay_proxy.hpp"

namespace bloomsrv::testing {
namespace {

using namespace std::chrono_literals;

using ClusterLeases = ClusterTest;

TEST_F(ClusterLeases, LeaseDurationAdaptsToWorkload) {
  const Replica& near = start_replica();
  DelayProxy proxy(database.get_port());
  url = fmt::format("postgresql://app@127.0.0.1:{}/postgres", proxy.get_port());
  const Replica& far = start_replica();
  create_filter(near, "f");
  EXPECT_EQ(check_item(far, "a"), "false");
  EXPECT_EQ(get_max_lease_ms(), 0) << "for one read";
  {
    const std::jthread reader = start_reader(far);
    proxy.set_round_trip(100ms);
    ASSERT_TRUE(wait_until([&] { return get_max_lease_ms() >= 200; }));
    for (const std::string item : {"b", "c", "d"}) {
      add_items(near, item);
      EXPECT_EQ(check_item(far, item), "true");
    }
    proxy.set_round_trip(0ms);
    EXPECT_TRUE(wait_until([&] { return get_max_lease_ms() < 200; }));
  }
  EXPECT_TRUE(wait_until([&] { return get_max_lease_ms() == 0; }));
}

TEST_F(ClusterLeases, OrphanedLeaseIsHonoredUntilDeleted) {
  const Replica& writer = start_replica();
  DelayProxy proxy(database.get_port());
  url = fmt::format("postgresql://app@127.0.0.1:{}/postgres", proxy.get_port());
  const Replica& reader = start_replica({"--cluster-freshness-ms=1000"});
  create_filter(writer, "f");
  ASSERT_TRUE(
      wait_until([&] { return check_item(reader, "a") == "false" && get_max_lease_ms() == 1000; }));
  const std::string lease =
      database.query_value("SELECT id FROM bloomsrv.leases WHERE microseconds = 1000000");
  // The delay keeps the reader from noticing that its connection was terminated.
  proxy.set_round_trip(1200ms);
  database.execute(
      "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND "
      "(classid::int8 << 32 | objid::int8) = '" +
      lease + "'");
  add_items(writer, "a");
  EXPECT_NE(check_item(reader, "a"), "false");
  proxy.set_round_trip(0ms);
  EXPECT_TRUE(wait_until([&] {
    return query_integer("SELECT count(*) FROM bloomsrv.leases WHERE id = '" + lease + "'") == 0;
  }));
}

TEST_F(ClusterLeases, LeaseErasedByRestoreIsHonored) {
  const Replica& writer = start_replica();
  const Replica& reader = start_replica({"--cluster-freshness-ms=1000"});
  create_filter(writer, "f");
  const TempDir scratch;
  run_program({"pg_dump", "--clean", "--schema=bloomsrv", "-f", scratch / "dump", url});
  ASSERT_TRUE(
      wait_until([&] { return check_item(reader, "a") == "false" && get_max_lease_ms() == 1000; }));
  run_program(
      {"psql", "--single-transaction", "-v", "ON_ERROR_STOP=1", "-f", scratch / "dump", url});
  add_items(writer, "a");
  EXPECT_NE(check_item(reader, "a"), "false");
  EXPECT_TRUE(wait_until([&] { return get_max_lease_ms() == 0; }));
}

}  // namespace
}  // namespace bloomsrv::testing
