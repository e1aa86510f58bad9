#include "support/client.hpp"
#include "support/database.hpp"
#include "support/replica.hpp"
#include "support/system_shim.hpp"

namespace bloomsrv::testing {
namespace {

using ReplicaWithShim = SystemShimTest;

TEST_F(ReplicaWithShim, IdleReplicaCatchesUpAfterABackwardClockStep) {
  const Database database;
  const std::string url = database.get_application_url();
  const Replica writer(url);
  ASSERT_TRUE(writer.wait_for_readiness_status(200));
  Process idle_replica(build_command(set_clock_ahead(), {"-p0", "--cluster-url", url}));
  Client client(idle_replica.wait_for_port());
  ASSERT_TRUE(wait_until([&] { return client.send_request("GET", "/readyz").status == 200; }));
  for (const std::string filter_count : {"1", "2", "3"}) {
    if (filter_count == "2") step_clock_back();
    ASSERT_EQ(
        writer
            .send_request("PUT", "/filters/f" + filter_count, R"({"item_count":1,"hash_count":1})")
            .status,
        201);
    // Unlike a lookup, /metrics does not make the replica catch up.
    ASSERT_TRUE(wait_until([&] {
      return client.send_request("GET", "/metrics")
          .body.contains("\nbloomsrv_filters " + filter_count);
    }));
  }
  EXPECT_EQ(client.send_request("GET", "/readyz").status, 200);
}

}  // namespace
}  // namespace bloomsrv::testing
