#include "support/format_two.hpp"

#include "support/database.hpp"
#include "support/replica.hpp"

namespace bloomsrv::testing {
namespace {

TEST(ClusterOfFormatTwo, FiltersSurviveUpgradeThenSnapshot) {
  const Database database;
  const std::string url = database.get_application_url();
  run_program(
      {"psql", "-v", "ON_ERROR_STOP=1", "-f", format_two::fixture_directory + "cluster.sql", url});
  for (int start_index = 0; start_index < 2; ++start_index) {
    const Replica replica(url);
    ASSERT_TRUE(replica.wait_for_readiness_status(200)) << replica.process->read_stderr();
    Client rest(replica.port);
    Client redis(replica.resp_port);
    format_two::expect_filters("cluster-filters.json", format_two::Origin::same_store, rest, redis);
    redis.send("SAVE\r\n");
    EXPECT_EQ(redis.receive_reply(), "+OK");
  }
}

}  // namespace
}  // namespace bloomsrv::testing
