#include <deque>

#include "support/source_test.hpp"

namespace bloomsrv::testing {
namespace {

using SourceCalls = SourceTest;
using ::testing::Each;

INSTANTIATE_FOR_STORES(SourceCalls, memory_store_only);

TEST_P(SourceCalls, CheckReportsAvailability) {
  options.source.freshness = std::chrono::seconds(3);
  start_serving();
  const Response taken = check_value("user_7");
  json reply = json::parse(taken.body);
  EXPECT_LE(reply["bloom_latency_ms"].get<double>(), reply["total_latency_ms"].get<double>());
  EXPECT_EQ(std::stod(taken.headers.at("x-response-time")), reply["total_latency_ms"]);
  reply.erase("bloom_latency_ms");
  reply.erase("total_latency_ms");
  EXPECT_EQ(reply, json({{"available", false},
                         {"message", "Username is already taken"},
                         {"source", "database"},
                         {"username", "user_7"}}));
  EXPECT_EQ(json::parse(check_value("ann").body)["message"], "Username is available");
  for (int i = 1; i <= 1000; ++i)
    ASSERT_EQ(describe_check("user_" + std::to_string(i)), "taken by database");
}

TEST_P(SourceCalls, CheckRejectsInvalidRequest) {
  start_serving();
  EXPECT_THAT(send_request("GET", "/check"), IsError(400, "?username="));
  EXPECT_THAT(send_request("GET", "/check?username="), IsError(400, "?username="));
  EXPECT_THAT(send_request("GET", "/check?user=a"), IsError(400, "Unknown parameter"));
  EXPECT_THAT(send_request("GET", "/check?username=a%00b"), IsError(400, "NUL"));
  EXPECT_THAT(send_request("GET", "/check?username=%e9"), IsError(400, "UTF-8"));
  EXPECT_THAT(send_request("POST", "/check?username=a"), IsError(405, "GET"));
}

TEST_P(SourceCalls, FilterNegativeNeedsNoQuery) {
  options.source.freshness = std::chrono::seconds(3);
  start_serving();
  // Any query of the table would wait for this lock, and fail.
  const auto locker = database.connect();
  locker->execute("BEGIN; LOCK TABLE users");
  EXPECT_EQ(describe_check("ann"), "free by bloom");
}

TEST_P(SourceCalls, FalsePositiveIsReportedAvailable) {
  start_serving();
  database.execute("DELETE FROM users WHERE username = 'user_5'");
  EXPECT_EQ(describe_check("user_5"), "free by database");
  EXPECT_EQ(register_row({{"username", "user_5"}}).status, 201);
}

TEST_P(SourceCalls, RegisterInsertsOnlyValidRows) {
  start_serving();
  const Response created = register_row({{"username", "ann"}, {"name", "Ann"}});
  EXPECT_EQ(created.status, 201);
  EXPECT_EQ(created.body, R"({"id":1001,"username":"ann","name":"Ann"})");
  EXPECT_THAT(register_row({{"username", "ann"}}), IsError(409, "already taken"));
  EXPECT_THAT(register_row({{"username", "bob"}, {"id", 1}}), IsError(400, "'id'"));
  EXPECT_THAT(register_row({{"name", "Bob"}}), IsError(400, "username is missing"));
  EXPECT_THAT(register_row({{"username", {1, 2}}}), IsError(400, "string"));
  EXPECT_THAT(register_row({{"username", std::string("a\0b", 3)}}), IsError(400, "NUL"));
  const json exact = request_json("POST", "/register",
                                  R"({"username":100000000000000000001 ,"name":{"x":[1.50]} })");
  EXPECT_EQ(exact["username"], "100000000000000000001");
  EXPECT_EQ(exact["name"], R"({"x":[1.50]})");
}

TEST_P(SourceCalls, RegisteredValueIsTakenImmediately) {
  start_serving();
  for (int i = 0; i < 50; ++i) {
    const std::string name = "new" + std::to_string(i);
    client->send(format_request("POST", "/register", json{{"username", name}}.dump()) +
                 format_request("GET", "/check?username=" + name));
    ASSERT_EQ(client->receive_response().status, 201);
    ASSERT_EQ(json::parse(client->receive_response().body)["available"], false);
  }
}

class Registrations : public SourceCalls {
 protected:
  void expect_one_successful_insert(const std::string& constraint);
};
INSTANTIATE_FOR_STORES(Registrations, memory_store_only);

TEST_P(Registrations, OneConcurrentInsertSucceedsWithoutConstraint) {
  expect_one_successful_insert("CHECK (true)");
}
TEST_P(Registrations, OneConcurrentInsertSucceedsWithUniqueConstraint) {
  expect_one_successful_insert("UNIQUE (username)");
}
TEST_P(Registrations, OneConcurrentInsertSucceedsWithDeferredConstraint) {
  expect_one_successful_insert("UNIQUE (username) INITIALLY DEFERRED");
}

void Registrations::expect_one_successful_insert(const std::string& constraint) {
  database.execute("ALTER TABLE users DROP CONSTRAINT users_username_key, ADD " + constraint);
  set_source("users", {{"username"}, {"name", true}});
  start_serving();
  std::vector<std::atomic<int>> success_counts(60);
  std::vector<std::jthread> threads(8);
  for (std::size_t thread_index = 0; thread_index < threads.size(); ++thread_index) {
    threads[thread_index] = std::jthread([&, thread_index] {
      Client connection(daemon->get_port());
      for (std::size_t i = 0; i < success_counts.size(); ++i) {
        // The threads conflict on `username` for even i, and on `name`, in mixed case, for odd i.
        const std::string shared = std::to_string(i);
        const std::string unique = shared + "-" + std::to_string(thread_index);
        const json row{
            {"username", i % 2 == 0 ? shared : unique},
            {"name", (thread_index % 2 == 0 ? "n" : "N") + (i % 2 == 0 ? unique : shared)}};
        const unsigned status = connection.send_request("POST", "/register", row.dump()).status;
        EXPECT_THAT(status, ::testing::AnyOf(201, 409));
        success_counts[i] += status == 201 ? 1 : 0;
      }
    });
  }
  threads.clear();
  EXPECT_THAT(std::vector<int>(success_counts.begin(), success_counts.end()), Each(1));
  EXPECT_EQ(database.query_value("SELECT count(*) FROM users"), "1060");
}

TEST_P(SourceCalls, BlockedRegistrationsDoNotBlockLookups) {
  start_serving();
  const auto other = database.connect();
  other->execute("BEGIN; INSERT INTO users (username) VALUES ('held')");
  std::deque<Client> waiting;
  while (waiting.size() < 6) {
    waiting.emplace_back(daemon->get_port())
        .send(format_request("POST", "/register", R"({"username":"held"})"));
  }
  const auto get_blocked_count = [&] {
    return database.query_value("SELECT count(*) FROM pg_locks WHERE NOT granted");
  };
  ASSERT_TRUE(wait_until([&] { return get_blocked_count() == "3"; }));
  // The registrations must keep waiting beyond the role's 300 ms timeouts.
  std::this_thread::sleep_for(std::chrono::milliseconds(400));
  EXPECT_EQ(describe_check("user_1"), "taken by database");
  EXPECT_EQ(get_blocked_count(), "3");
  other->execute("COMMIT");
  for (Client& connection : waiting)
    EXPECT_THAT(connection.receive_response(), IsError(409, "already taken"));
  EXPECT_EQ(register_row({{"username", "ann"}}).status, 201);
}

TEST_P(SourceCalls, UniquenessAppliesToEachSourceColumn) {
  database.execute(
      "CREATE TABLE t (id int DEFAULT 1, nick text UNIQUE, email varchar(50), area text, line text,"
      "                phone text GENERATED ALWAYS AS (area || '-' || line) STORED);"
      "CREATE UNIQUE INDEX ON t (lower(email));"
      "INSERT INTO t VALUES (0, 'ann', 'Ann@Example.com', '1', '2')");
  set_source("t", {{"nick"}, {"email", true}, {"phone"}});
  options.source.freshness = std::chrono::seconds(3);
  start_serving();
  EXPECT_EQ(describe_check("ann", "nick"), "taken by database");
  EXPECT_EQ(describe_check("Ann", "nick"), "free by bloom");
  EXPECT_EQ(describe_check("ann", "email"), "free by bloom");
  EXPECT_EQ(describe_check("aNN@example.COM", "email"), "taken by database");
  EXPECT_EQ(describe_check("1-2", "phone"), "taken by database");
  EXPECT_THAT(send_request("GET", "/check"), IsError(400, "?nick= or ?email= or ?phone="));
  EXPECT_THAT(send_request("GET", "/check?nick=a&email="), IsError(400, "only one"));

  const json bob{{"nick", "bob"}, {"email", "Bob@X"}, {"area", "1"}, {"line", "3"}};
  const auto register_with = [&](const json& changes) {
    json row = bob;
    row.update(changes);
    return register_row(row);
  };
  EXPECT_THAT(register_with({{"nick", "ann"}}), IsError(409, "taken: nick"));
  EXPECT_THAT(register_with({{"email", "ANN@example.com"}}), IsError(409, "taken: email"));
  EXPECT_THAT(register_with({{"line", "2"}}), IsError(409, "taken: phone"));
  EXPECT_THAT(register_with({{"email", nullptr}}), IsError(400, "email is missing"));
  EXPECT_THAT(register_with({{"line", nullptr}}), IsError(400, "phone would be missing"));
  EXPECT_THAT(register_with({{"phone", "1-3"}}), IsError(400, "'phone'"));
  EXPECT_EQ(json::parse(register_row(bob).body), bob);
  EXPECT_EQ(describe_check("bob@x", "email"), "taken by database");
  EXPECT_EQ(describe_check("1-3", "phone"), "taken by database");

  EXPECT_EQ(request_json("GET", "/filters?after=source:t.email&limit=1")[0]["name"],
            "source:t.nick");
  EXPECT_EQ(request_json("GET", "/filters").size(), 3);
  EXPECT_THAT(send_request("DELETE", "/filters/source:t.phone"),
              IsError(409, "follows a database table"));

  set_source("t", "phone");
  options.source.register_columns = {"phone", "area", "line"};
  restart_daemon();
  EXPECT_THAT(register_row(json::object()), IsError(400, "phone would be missing"));
  EXPECT_EQ(register_row({{"area", 4}, {"line", 5}}).body,
            R"({"phone":"4-5","area":"4","line":"5"})");
}

TEST_P(SourceCalls, CaseFoldingMatchesDatabase) {
  if (database.query_value("current_setting('server_version_num')::int < 150000") == "true") {
    GTEST_SKIP() << "a database cannot have an ICU locale before PostgreSQL 15";
  }
  // citext folds under the database's own collation, and its operators are off the search path.
  database.execute(
      "CREATE DATABASE turkish TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'tr'");
  const std::string path = "?dbname=turkish";
  postgres::Connection owner(database.get_url() + path, std::chrono::minutes(1));
  owner.execute(R"(CREATE SCHEMA hidden; CREATE EXTENSION citext SCHEMA hidden;
      CREATE DOMAIN address AS hidden.citext;
      CREATE TABLE t (tr text COLLATE "tr-x-icu", root text COLLATE "und-x-icu",
                      c text COLLATE "C", ci address COLLATE "C"))");
  set_source("t", {{"tr", true}, {"root", true}, {"c", true}, {"ci"}});
  options.source.url += path;
  const auto insert = [&](const std::string& value) {
    owner.query("INSERT INTO t SELECT v, v, v, v FROM (SELECT $1::text) given (v)", {value});
  };
  // Values with the prefix 1 are in the initial copy, and those with 2 arrive through the trigger.
  const std::vector<std::string> stored{"ISIK", "İz", "\u212Aey", "Élan", "ΟΔΟΣ", "Ann"};
  for (const std::string& value : stored) insert("1" + value);
  start_serving();
  for (const std::string& value : stored) insert("2" + value);
  sleep_past_freshness();

  const std::map<std::string, std::string> equality{
      {"tr", R"(lower(tr) = lower($1 COLLATE "tr-x-icu"))"},
      {"root", R"(lower(root) = lower($1 COLLATE "und-x-icu"))"},
      {"c", R"(lower(c) = lower($1 COLLATE "C"))"},
      {"ci", "ci OPERATOR(hidden.=) $1"}};
  for (const auto& [column, predicate] : equality) {
    for (const char* word : {"ISIK", "isik", "ısık", "IsI\u212A", "iz", "Iz", "İZ", "i\u0307z",
                             "key", "KEY", "élan", "ÉLAN", "οδος", "οδοσ", "aNN"}) {
      for (const std::string& value : {std::string("1") + word, std::string("2") + word}) {
        const bool is_taken =
            owner.query("SELECT FROM t WHERE " + predicate, {value}).get_row_count() != 0;
        EXPECT_THAT(describe_check(value, column), HasSubstr(is_taken ? "taken" : "free"))
            << column << " " << value;
      }
    }
  }
  EXPECT_EQ(describe_check("2ısık", "ci"), "taken by database");
  EXPECT_EQ(describe_check("2key", "root"), "taken by database");
  EXPECT_TRUE(wait_until([&] { return describe_check("ILSE", "root") == "free by bloom"; }));
  EXPECT_EQ(describe_check("ILSE", "tr"), "free by database");
  EXPECT_THAT(register_row({{"tr", "a"}, {"root", "a"}, {"c", "a"}, {"ci", "1ANN"}}),
              IsError(409, "taken: ci"));
}

TEST_P(SourceCalls, SqlMetacharactersAreTreatedAsText) {
  database.execute(R"(CREATE SCHEMA "s'""; --"; CREATE TABLE "s'""; --"."t$body$\.x"
                      ("k"" --" serial PRIMARY KEY, "c'""$body$\{}" text, "n);" text))");
  const std::string column = R"(c'"$body$\{})";
  set_source(R"(s'"; --.t$body$\.x)", column);
  options.source.register_columns = {column, "n);"};
  start_serving();
  const std::vector<std::string> values{"'); DROP TABLE users; --", "a\tb\\n\n\\.", "$1 %s {} \"",
                                        "é😀"};
  for (const std::string& value : values) {
    EXPECT_THAT(describe_check(value), HasSubstr("free"));
    const json row = json::parse(register_row({{column, value}, {"n);", value}}).body);
    EXPECT_EQ(row[column], value);
    EXPECT_EQ(row["n);"], value);
    EXPECT_TRUE(row.contains("k\" --"));
  }
  database.execute(R"(INSERT INTO "s'""; --"."t$body$\.x" VALUES (DEFAULT, 'outside'))");
  sleep_past_freshness();
  EXPECT_EQ(describe_check("outside"), "taken by database");
  start_serving();
  for (const std::string& value : values)
    EXPECT_EQ(json::parse(check_value(value).body)["available"], false);
  EXPECT_EQ(database.query_value("SELECT count(*) FROM users"), "1000");
}

TEST_P(SourceCalls, UniquenessUsesStoredValue) {
  database.execute("CREATE TABLE short (v varchar(3) CHECK (v <> 'bad'))");
  set_source("short", "v");
  start_serving();
  EXPECT_EQ(register_row({{"v", "abc   "}}).body, R"({"v":"abc"})");
  EXPECT_EQ(describe_check("abc"), "taken by database");
  EXPECT_THAT(register_row({{"v", "abc "}}), IsError(409, "taken"));
  EXPECT_THAT(register_row({{"v", "abcd"}}), IsError(400, "too long"));
  EXPECT_THAT(register_row({{"v", "bad"}}), IsError(400, "check constraint"));
}

TEST_P(SourceCalls, RegisterReturnsExactValuesAfterTypeChange) {
  database.execute(
      "CREATE TABLE t (v int, zip int, secret text DEFAULT 'x', PRIMARY KEY (v) INCLUDE (secret))");
  set_source("t", "v");
  options.source.register_columns = {"v", "zip"};
  start_serving();
  for (int i = 0; i < 8; ++i) ASSERT_EQ(register_row({{"v", i}, {"zip", 1}}).status, 201);
  database.execute("ALTER TABLE t ALTER zip TYPE text, ALTER v TYPE bigint");
  sleep_past_freshness();
  wait_for_filters();
  EXPECT_EQ(register_row({{"v", 5'000'000'000}, {"zip", "00123"}}).body,
            R"({"v":5000000000,"zip":"00123"})");
  for (int i = 0; i < 8; ++i) EXPECT_EQ(describe_check("5000000000"), "taken by database");
}

TEST_P(SourceCalls, SourceFilterExposesOnlyItsStats) {
  start_serving();
  create_filter("a");
  create_filter("z");
  const std::string name = "source:users.username";
  const std::string path = "/filters/" + name;
  const json info = request_json("GET", path);
  EXPECT_NEAR(info["inserted"], 1000, 3);
  EXPECT_EQ(info["false_positive_rate"], 0.01);
  EXPECT_EQ(request_json("GET", "/filters")[1], info);
  EXPECT_EQ(request_json("GET", "/filters?limit=1&after=a"), json::array({info}));
  EXPECT_EQ(request_json("GET", "/filters?limit=1").size(), 1);
  for (const Response& response :
       {send_request("GET", path + "/items?item=a"), send_request("POST", path + "/items", "a"),
        send_request("POST", path + "/check", "a"), send_request("PUT", path + "/clear"),
        send_request("DELETE", path),
        send_request("DELETE", "/filters/" + info["id"].get<std::string>()),
        send_request("GET", path + "/export"),
        send_request("PUT", path, R"({"item_count":1,"hash_count":1})"),
        send_request("POST", "/filters/a/merge", json{{"from", name}}.dump()),
        send_request("POST", "/filters/a/rename", json{{"to", name}, {"replace", true}}.dump()),
        send_request("PUT", path + "/load", "a\n")}) {
    EXPECT_THAT(response, IsError(409, "follows a database table"));
  }
  reconnect_http();
  const std::string error_reply = "-ERR Filter '" + name + "' follows...";
  expect_replies({{"BF.EXISTS " + name + " a", error_reply},
                  {"BF.MEXISTS " + name + " a b", error_reply},
                  {"BF.ADD " + name + " a", error_reply},
                  {"DEL " + name, error_reply},
                  {"EXPIRE " + name + " 1", error_reply},
                  {"BF.SCANDUMP " + name + " 0", error_reply},
                  {"BF.CARD " + name, ":" + info["inserted"].dump()},
                  {"FLUSHALL", "+OK"},
                  {"KEYS *", "*1 $21 " + name},
                  {"SCAN 0", "*2 $1 0 *1 $21 " + name},
                  {"DBSIZE", ":1"}});
  EXPECT_EQ(describe_check("user_1"), "taken by database");
}

using NoSource = DaemonTest;

INSTANTIATE_FOR_STORES(NoSource, memory_store_only);

TEST_P(NoSource, RoutesReturn404NamingSourceUrl) {
  EXPECT_THAT(send_request("GET", "/check?username=a"), IsError(404, "--source-url"));
  EXPECT_THAT(send_request("POST", "/register", "{}"), IsError(404, "--source-url"));
}

}  // namespace
}  // namespace bloomsrv::testing
