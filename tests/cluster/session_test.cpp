// PostgreSQL sessions: poolers, timeouts and warnings.

#include <fmt/format.h>

#include "cluster/cluster_test.hpp"
#include "cluster/heartbeat.hpp"
#include "support/delay_proxy.hpp"

namespace bloomsrv::testing {
namespace {

using namespace std::chrono_literals;

using ClusterSession = ClusterTest;

TEST_F(ClusterSession, PoolerIsRejectedInEitherMode) {
  for (const std::string mode : {"transaction", "session"}) {
    const TempDir directory;
    const std::uint16_t port = find_free_port();
    write_file(directory / "users", R"("admin" "")");
    write_file(
        directory / "pooler.ini",
        "[databases]\npostgres = host=127.0.0.1 port=" + std::to_string(database.get_port()) +
            "\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = " + std::to_string(port) +
            "\nunix_socket_dir =\nauth_type = trust\nauth_file = users\npool_mode = " + mode +
            "\n");
    const Process pooler({BLOOMSRV_SOURCE_DIR "/scripts/lib/pg", directory / "",
                          "/usr/sbin/pgbouncer", "pooler.ini"});
    const std::string pooled = "postgresql://admin@127.0.0.1:" + std::to_string(port) + "/postgres";
    ASSERT_TRUE(wait_until([&] { return Process({"psql", pooled, "-c", "SELECT"}).wait() == 0; }))
        << pooler.read_stderr();
    for (const char* option : {"--cluster-url", "--source-url"}) {
      Process server({BLOOMSRV_BINARY, "-p0", "--data-dir", directory / "data", option, pooled});
      EXPECT_EQ(server.wait(), 1);
      EXPECT_THAT(server.read_stderr(), HasSubstr("a pooler is in the way"));
    }
  }
}

TEST_F(ClusterSession, HeartbeatKeepsASessionAliveBeyondItsTimeout) {
  const auto connection = database.connect();
  cluster::set_session_timeout(*connection, 1s);
  cluster::run_with_heartbeat(*connection, [&] { database.execute("SELECT pg_sleep(1.5)"); });
  EXPECT_NO_THROW(connection->execute("SELECT"));
}

TEST_F(ClusterSession, RepeatedDatabaseWarningIsLoggedOnce) {
  const Replica& replica = start_replica();
  database.execute(
      "CREATE FUNCTION nag() RETURNS trigger LANGUAGE plpgsql AS "
      "$$BEGIN RAISE WARNING 'must be vacuumed within % transactions', NEW.position; RETURN NEW; "
      "END$$;"
      "CREATE TRIGGER nag BEFORE INSERT ON bloomsrv.journal FOR EACH ROW EXECUTE FUNCTION nag()");
  create_filter(replica, "f");
  add_items(replica, "a");
  EXPECT_EQ(check_item(replica, "a"), "true");
  const std::string log = replica.process->read_stderr();
  EXPECT_THAT(log,
              AllOf(HasSubstr("the database warns: must be vacuumed"), Not(HasSubstr("standby"))));
  EXPECT_EQ(log.find("vacuumed"), log.rfind("vacuumed"));
}

TEST_F(ClusterSession, RoleTimeoutsDoNotAbortLoad) {
  const Replica& first = start_replica();
  create_filter(first, "f");
  add_items(first, "a");
  EXPECT_EQ(send_command(first, "SAVE"), "+OK");
  database.execute(
      "DO $$DECLARE n text; BEGIN FOR n IN SELECT name FROM pg_settings WHERE name IN "
      "('transaction_timeout', 'idle_in_transaction_session_timeout') LOOP "
      "EXECUTE format('ALTER ROLE app SET %I = 40', n); END LOOP; END$$");
  DelayProxy proxy(database.get_port());
  proxy.set_round_trip(60ms);
  Replica far(fmt::format("postgresql://app@127.0.0.1:{}/postgres", proxy.get_port()));
  ASSERT_TRUE(far.wait_for_readiness_status(200)) << far.process->read_stderr();
  EXPECT_EQ(check_item(far, "a"), "true");
}

}  // namespace
}  // namespace bloomsrv::testing
