// A committed value is never reported as available, however its row was written.

#include <csignal>

#include "support/source_test.hpp"

namespace bloomsrv::testing {
namespace {

using SourceFreshness = SourceTest;
using ::testing::AnyOf;

INSTANTIATE_FOR_STORES(SourceFreshness, memory_store_only);

TEST_P(SourceFreshness, ExternalWritesAreVisibleWithoutRebuild) {
  start_serving();
  const json seed = request_json("GET", "/filters/source:users.username")["seed"];
  database.execute(
      "INSERT INTO users (username) VALUES ('inserted');"
      "UPDATE users SET username = 'updated' WHERE id = 1;"
      "COPY users (username) FROM PROGRAM 'seq -f copied%g 3000';"
      "SET session_replication_role = replica; INSERT INTO users (username) VALUES ('replicated');"
      "ALTER TABLE users DROP CONSTRAINT users_username_key;"
      "INSERT INTO users (username) VALUES (repeat('long', 3000))");
  std::string long_name;
  while (long_name.size() < 12'000) long_name += "long";
  sleep_past_freshness();
  for (const char* name : {"inserted", "updated", "copied1", "copied3000", "replicated"}) {
    EXPECT_EQ(describe_check(name), "taken by database") << name;
  }
  EXPECT_EQ(request_json("GET", "/check?username=" + long_name)["available"], false);
  wait_for_filters();
  EXPECT_EQ(request_json("GET", "/filters/source:users.username")["seed"], seed);
}

TEST_P(SourceFreshness, RowsWrittenDuringBuildAreVisible) {
  database.execute("INSERT INTO users (username) SELECT 'bulk_' || generate_series(1, 150000)");
  install_trigger();
  std::atomic<int> written_count = 0;
  std::jthread writer([&](const std::stop_token& stop) {
    const auto connection = database.connect();
    for (; !stop.stop_requested(); ++written_count) {
      connection->query("INSERT INTO users (username) VALUES ($1)",
                        {"w" + std::to_string(written_count)});
      std::this_thread::sleep_for(std::chrono::microseconds(300));
    }
  });
  ASSERT_TRUE(wait_until([&] { return written_count > 0; }));
  restart_daemon();
  EXPECT_EQ(describe_check("bulk_150000"), "taken by database");
  wait_for_filters();
  writer = {};
  sleep_past_freshness();
  for (int i = 0; i < written_count; ++i)
    ASSERT_EQ(describe_check("w" + std::to_string(i)), "taken by database");
}

TEST_P(SourceFreshness, RowsThatBypassTriggerAreVisible) {
  start_serving();
  const std::string trigger = database.query_value("SELECT tgname FROM pg_trigger");
  const auto make_insert_sql = [](const std::string& name) {
    return ";INSERT INTO users (username) VALUES ('" + name + "');";
  };
  const std::vector<std::pair<std::string, std::string>> trigger_bypasses{
      {"a", "ALTER TABLE users DISABLE TRIGGER ALL" + make_insert_sql("a") +
                "ALTER TABLE users ENABLE ALWAYS TRIGGER " + trigger},
      {"b", "DROP TRIGGER " + trigger + " ON users" + make_insert_sql("b")},
      {"c", "CREATE OR REPLACE FUNCTION " + trigger +
                "() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'" +
                make_insert_sql("c")},
      {"USER_9", "ALTER TABLE users ALTER username TYPE text USING upper(username)"},
      {"d", "CREATE TABLE heir () INHERITS (users); INSERT INTO heir (username) VALUES ('d')"},
      {"e", "UPDATE users SET name = 'e' WHERE id = 1; ALTER TABLE users RENAME username TO old" +
                std::string(";INSERT INTO users (old) VALUES ('f');") +
                "ALTER TABLE users RENAME name TO username"},
      {"g", "ALTER TABLE users RENAME TO before; CREATE TABLE users (username text, name text)" +
                make_insert_sql("g")}};
  for (const auto& [name, sql] : trigger_bypasses) {
    database.execute(sql);
    sleep_past_freshness();
    EXPECT_EQ(describe_check(name), "taken by database") << sql;
    install_trigger();
    wait_for_filters();
    EXPECT_EQ(describe_check(name), "taken by database") << sql;
  }
}

TEST_P(SourceFreshness, RowsOfAttachedPartitionAreVisible) {
  database.execute(
      "CREATE TABLE parts (v int) PARTITION BY RANGE (v);"
      "CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);"
      "CREATE TABLE high (v int); INSERT INTO high VALUES (15)");
  set_source("parts", "v");
  start_serving();
  database.execute("INSERT INTO low VALUES (1)");
  sleep_past_freshness();
  EXPECT_EQ(describe_check("1"), "taken by database");
  database.execute("ALTER TABLE parts ATTACH PARTITION high FOR VALUES FROM (10) TO (20)");
  sleep_past_freshness();
  EXPECT_EQ(describe_check("15"), "taken by database");
  wait_for_filters();
  EXPECT_EQ(describe_check("15"), "taken by database");
}

TEST_P(SourceFreshness, StalledListenerFallsBackToDatabase) {
  start_serving();
  // After this delay only the listener's connection is active, with its heartbeats.
  sleep_past_freshness();
  const pid_t listener =
      std::stoi(database.query_value("SELECT pid FROM pg_stat_activity WHERE application_name = "
                                     "'bloomsrv' ORDER BY state_change DESC LIMIT 1"));
  ASSERT_EQ(kill(listener, SIGSTOP), 0);
  database.execute("INSERT INTO users (username) VALUES ('unheard')");
  sleep_past_freshness();
  EXPECT_EQ(describe_check("unheard"), "taken by database");
  EXPECT_EQ(describe_check("ann"), "free by database");
  kill(listener, SIGCONT);
  wait_for_filters();
  EXPECT_EQ(describe_check("unheard"), "taken by database");
}

TEST_P(SourceFreshness, StalenessIsLoggedOnlyWhileRoundTripIsTooLong) {
  using namespace std::chrono_literals;
  install_trigger();
  DelayProxy proxy(database.get_port());
  route_through_proxy(proxy);
  Process server({BLOOMSRV_BINARY, "-p0", "--in-memory", "--source-url", options.source.url,
                  "--source-freshness-ms=600"});
  client = std::make_unique<Client>(server.wait_for_port());
  const auto wait_for_log = [&](const char* text) {
    return wait_until([&] { return server.read_stderr().contains(text); });
  };
  ASSERT_TRUE(wait_for_log("is loaded"));
  proxy.set_round_trip(700ms);
  ASSERT_TRUE(wait_for_log("users.username is out of use"));
  // Recovery is logged only after a full second of freshness, which a heartbeat that needed two
  // round trips could not achieve.
  proxy.set_round_trip(160ms);
  ASSERT_TRUE(wait_for_log("users.username is back in use"));
  wait_for_filters();
  EXPECT_THAT(server.read_stderr(),
              Not(::testing::ContainsRegex("out of use.*out of use|loaded.*loaded")));
}

TEST_P(SourceFreshness, DatabaseRestartUnderLoadGivesNoWrongAnswer) {
  start_serving();
  std::vector<std::string> registered;
  std::atomic<std::size_t> registered_count = 0;
  std::jthread load([&](const std::stop_token& stop) {
    Client connection(daemon->get_port());
    for (int i = 0; !stop.stop_requested(); ++i) {
      const std::string name = "load" + std::to_string(i);
      const unsigned status =
          connection.send_request("POST", "/register", json{{"username", name}}.dump()).status;
      EXPECT_THAT(status, AnyOf(201, 503));
      if (status == 201) registered.push_back(name);
      registered_count = registered.size();
      const Response response = check_value(status == 201 ? name : "user_1", connection);
      if (response.status == 503) continue;
      EXPECT_EQ(json::parse(response.body)["available"], false);
    }
  });
  ASSERT_TRUE(wait_until([&] { return registered_count > 50; }));
  database.stop();
  sleep_past_freshness();
  EXPECT_THAT(check_value("ann"), IsError(503, "database"));
  EXPECT_EQ(send_request("GET", "/filters").status, 200);
  database.start();
  database.execute("INSERT INTO users (username) VALUES ('early')");
  EXPECT_EQ(describe_check("early"), "taken by database");
  wait_for_filters();
  load = {};
  EXPECT_EQ(describe_check("early"), "taken by database");
  for (const std::string& name : registered) ASSERT_EQ(describe_check(name), "taken by database");
}

TEST_P(SourceFreshness, DeletedRowsCauseRebuild) {
  start_serving();
  database.execute("DELETE FROM users WHERE id > 10");
  int next = 0;
  EXPECT_TRUE(wait_until([&] {
    for (int i = 0; i < 50; ++i) check_value("user_" + std::to_string(11 + next++ % 900));
    return get_inserted_count("source:users.username") == 10;
  }));
  EXPECT_EQ(describe_check("user_10"), "taken by database");
}

TEST_P(SourceFreshness, InsufficientMemoryFallsBackToDatabase) {
  options.max_memory = 1000;
  install_trigger();
  restart_daemon();
  sleep_past_freshness();
  EXPECT_EQ(describe_check("user_1"), "taken by database");
  EXPECT_EQ(describe_check("ann"), "free by database");
}

}  // namespace
}  // namespace bloomsrv::testing
