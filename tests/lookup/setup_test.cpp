#include <csignal>

#include "support/source_test.hpp"

namespace bloomsrv::testing {
namespace {

class SourceSetup : public SourceTest {
 protected:
  /// Runs the binary with `arguments`. Returns its exit code, a space, its stdout and its stderr.
  std::string run_bloomsrv(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"env", "BLOOMSRV_SOURCE_URL=" + database.get_url(),
                                         "BLOOMSRV_IN_MEMORY=1", BLOOMSRV_BINARY});
    Process process(arguments);
    const std::string output = process.read_output('\0');
    const int exit_code = process.wait();
    return std::to_string(exit_code) + " " + output + process.read_stderr();
  }

  std::string get_trigger_count() {
    return database.query_value("SELECT count(*) FROM pg_trigger");
  }
};

INSTANTIATE_FOR_STORES(SourceSetup, memory_store_only);

TEST_P(SourceSetup, OnlySourceCommandAltersSchema) {
  EXPECT_THAT(run_bloomsrv({"-p0"}), ::testing::ContainsRegex("^1 .*bloomsrv source install"));
  const std::string sql = run_bloomsrv({"source", "install", "--print"});
  EXPECT_EQ(get_trigger_count(), "0");
  database.execute(sql.substr(2));
  EXPECT_NO_THROW(restart_daemon());
  EXPECT_EQ(run_bloomsrv({"source", "install", "--source-table", "public.users"}),
            "0 The trigger for public.users.username is installed\n");
  EXPECT_EQ(get_trigger_count(), "1");
  EXPECT_THAT(run_bloomsrv({"source", "uninstall"}), HasSubstr("0 The trigger"));
  EXPECT_EQ(get_trigger_count(), "0");
}

TEST_P(SourceSetup, VersionOneTriggerIsAccepted) {
  database.execute(R"sql(BEGIN;
CREATE OR REPLACE FUNCTION "public".bloomsrv_4d68ce25184b1edb() RETURNS trigger LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
  value text;
BEGIN
  BEGIN
    value := NEW."username";
    IF TG_OP = 'UPDATE' AND value = OLD."username"::text THEN
      RETURN NULL;
    END IF;
  EXCEPTION WHEN undefined_column OR datatype_mismatch THEN
    -- The column was renamed, dropped or given another type, which must not fail the write.
    BEGIN
      EXECUTE 'SELECT ($1).' || '"username"' INTO value USING NEW;
    EXCEPTION WHEN undefined_column THEN
      RETURN NULL;
    END;
  END;
  IF value IS NOT NULL THEN
    PERFORM pg_notify('bloomsrv_4d68ce25184b1edb', left(encode(sha256(convert_to((value)::text, 'UTF8')), 'hex'), 32));
  END IF;
  RETURN NULL;
END
$body$;
CREATE OR REPLACE TRIGGER bloomsrv_4d68ce25184b1edb AFTER INSERT OR UPDATE ON "public"."users"
FOR EACH ROW EXECUTE FUNCTION "public".bloomsrv_4d68ce25184b1edb();
ALTER TABLE "public"."users" ENABLE ALWAYS TRIGGER bloomsrv_4d68ce25184b1edb;
COMMIT;
)sql");
  restart_daemon();
  wait_for_filters();
  database.execute("INSERT INTO users (username) VALUES ('ann')");
  sleep_past_freshness();
  EXPECT_EQ(describe_check("ann"), "taken by database");
}

TEST_P(SourceSetup, InstallIsAtomicAcrossColumns) {
  database.execute("ALTER TABLE users OWNER TO app; GRANT CREATE ON SCHEMA public TO app");
  const auto run_source_command = [&](const char* action, const char* second) {
    return run_bloomsrv({"source", action, "--source-url", database.get_url("app"),
                         "--source-column=username", "--source-column", second});
  };
  EXPECT_THAT(run_source_command("install", "lower(id)"), HasSubstr("lower() takes text"));
  EXPECT_THAT(run_source_command("install", "lower(username)"), HasSubstr("each column once"));
  EXPECT_EQ(get_trigger_count(), "0");
  EXPECT_THAT(run_source_command("install", "name,id"), HasSubstr("no column 'name,id'"));
  EXPECT_THAT(run_program({"env", "BLOOMSRV_SOURCE_COLUMN=username,name,id", BLOOMSRV_BINARY,
                           "source", "install", "--source-url", database.get_url("app")}),
              HasSubstr("users.id is installed"));
  EXPECT_THAT(run_source_command("install", "lower(name)"), HasSubstr("users.name is installed"));
  EXPECT_EQ(get_trigger_count(), "4");
  database.execute("ALTER TABLE users RENAME name TO other");
  EXPECT_THAT(run_source_command("uninstall", "id"), HasSubstr("users.id is removed"));
  EXPECT_EQ(get_trigger_count(), "0");
}

TEST_P(SourceSetup, WritesAreVisibleAfterCollationChange) {
  database.execute(R"(CREATE SCHEMA own; CREATE COLLATION own.turkish FROM "tr-x-icu";
      CREATE TABLE t (v text COLLATE own.turkish); CREATE ROLE guest; GRANT INSERT ON t TO guest)");
  set_source("t", {{"v", true}});
  start_serving();
  const auto writer = database.connect();
  writer->execute("SET ROLE guest; INSERT INTO t VALUES ('AİA'); RESET ROLE");
  sleep_past_freshness();
  EXPECT_EQ(describe_check("aia"), "taken by database");
  database.execute("ALTER COLLATION own.turkish RENAME TO other");
  writer->execute("INSERT INTO t VALUES ('BI')");
  database.execute(R"(ALTER TABLE t ALTER v TYPE text COLLATE "C")");
  install_trigger();
  sleep_past_freshness();
  wait_for_filters();
  writer->execute("INSERT INTO t VALUES ('CI')");
  sleep_past_freshness();
  for (const char* value : {"bi", "ci"}) EXPECT_EQ(describe_check(value), "taken by database");
}

TEST_P(SourceSetup, ChildTableKeepsParentTrigger) {
  database.execute("CREATE TABLE heir () INHERITS (users)");
  install_trigger();
  for (const char* action : {"install", "uninstall"}) {
    EXPECT_THAT(run_bloomsrv({"source", action, "--source-table=heir"}),
                HasSubstr("0 The trigger"));
    EXPECT_NO_THROW(restart_daemon()) << action;
  }
}

TEST_P(SourceSetup, WritesSucceedAfterColumnIsRetypedOrRenamed) {
  database.execute("CREATE TABLE t (v varchar(20), j json)");
  set_source("t", "v");
  start_serving();
  const auto writer = database.connect();
  const auto insert = [&](const std::string& value) {
    writer->execute("INSERT INTO t VALUES ('" + value + R"(', '"\u0000"'))");
  };
  insert("a");
  database.execute("ALTER TABLE t ALTER v TYPE text");
  sleep_past_freshness();
  wait_for_filters();
  insert("b");
  sleep_past_freshness();
  EXPECT_EQ(describe_check("b"), "taken by database");
  database.execute("ALTER TABLE t RENAME v TO w");
  insert("c");
  EXPECT_THAT(run_bloomsrv({"source", "uninstall", "--source-table=t", "--source-column=w"}),
              HasSubstr("removed"));
  EXPECT_EQ(get_trigger_count(), "0");
}

TEST_P(SourceSetup, UnsupportedSourceIsRejectedWithReason) {
  database.execute(
      "CREATE VIEW seen AS TABLE users;"
      "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);"
      "CREATE DOMAIN amount AS numeric;"
      "CREATE TABLE odd (a numeric, b char(5), c text COLLATE loose, d amount)");
  for (const char* column : {"a", "b", "c", "lower(c)", "d"}) {
    EXPECT_THAT(
        run_bloomsrv({"source", "install", "--source-table=odd", "--source-column", column}),
        ::testing::ContainsRegex("^1 .*may have different bytes"));
  }
  EXPECT_THAT(run_bloomsrv({"--source-table=Users"}), HasSubstr("no table 'Users'"));
  EXPECT_THAT(run_bloomsrv({"--source-table=seen"}), HasSubstr("a view"));
  EXPECT_THAT(run_bloomsrv({"--source-column=x"}), HasSubstr("no column 'x'"));
  install_trigger();
  EXPECT_THAT(run_bloomsrv({"--register-columns=name"}), HasSubstr("--source-column among"));
  EXPECT_THAT(run_bloomsrv({"--register-columns=username,x"}), HasSubstr("no column 'x'"));
  database.execute(
      "CREATE ROLE guest LOGIN; GRANT SELECT ON users TO guest;"
      "ALTER TABLE users ENABLE ROW LEVEL SECURITY");
  EXPECT_THAT(run_bloomsrv({"--source-url", database.get_url("guest")}),
              HasSubstr("row-level security"));
}

TEST_P(SourceSetup, ErrorsOmitPassword) {
  const std::string closed_address = "@127.0.0.1:" + std::to_string(find_free_port()) + "/x";
  for (const std::string& url :
       {"postgresql://u:hunter2" + closed_address, "postgresql://u:hunter2%zz" + closed_address,
        "postgresql://u:a@hunter2" + closed_address, "postgresql://u:hunter2/" + closed_address,
        std::string("hunter2")}) {
    const std::string output = run_bloomsrv({"--source-url", url});
    EXPECT_THAT(output, ::testing::ContainsRegex("^1 .*--source-url"));
    EXPECT_THAT(output, Not(HasSubstr("hunter2")));
  }
}

TEST_P(SourceSetup, NonTextValuesAreCanonicalized) {
  database.execute(
      "CREATE DOMAIN tiny AS smallint; CREATE TABLE typed (n tiny, u uuid);"
      "INSERT INTO typed VALUES (7, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'), (0, NULL), (-3, "
      "NULL)");
  set_source("typed", "n");
  start_serving();
  for (const char* text : {"7", "007", " +007", "7 ", "-0", "-3"}) {
    EXPECT_EQ(describe_check(text), "taken by database") << text;
  }
  EXPECT_THAT(check_value("7.0"), IsError(400, "invalid input"));
  EXPECT_THAT(check_value("70000"), IsError(400, "out of range"));
  EXPECT_EQ(register_row({{"n", "0012"}}).body, R"({"n":12})");
  EXPECT_THAT(register_row({{"n", 12}}), IsError(409, "taken"));

  set_source("typed", "u");
  install_trigger();
  restart_daemon();
  ASSERT_TRUE(wait_until(
      [&] { return describe_check("B0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11") == "free by bloom"; }));
  for (const char* text :
       {"A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}",
        "a0eebc999c0b4ef8bb6d6bb9bd380a11", "a0ee-bc99-9c0b-4ef8-bb6d-6bb9-bd38-0a11"}) {
    EXPECT_EQ(describe_check(text), "taken by database") << text;
  }
  EXPECT_THAT(check_value("nonsense"), IsError(400, "uuid"));
}

TEST_P(SourceSetup, NonUtf8DatabasesAreSupported) {
  for (const std::string encoding : {"LATIN1", "SQL_ASCII"}) {
    database.execute(
        fmt::format("CREATE DATABASE \"{0}\" TEMPLATE template0 ENCODING {0}", encoding));
    set_source("t", "v");
    options.source.url += "?dbname=" + encoding;
    postgres::Connection writer(database.get_url() + "?dbname=" + encoding,
                                std::chrono::minutes(1));
    writer.execute("CREATE TABLE t (v text); INSERT INTO t VALUES ('é1'), (E'\\xe9')");
    start_serving();
    writer.execute("INSERT INTO t VALUES ('é2'), (E'\\xe8')");
    sleep_past_freshness();
    EXPECT_EQ(describe_check("é1"), "taken by database");
    EXPECT_EQ(describe_check("é2"), "taken by database");
  }
}

TEST(SourceDemo, PrintedCommandsSucceed) {
  Process demo({"env", "DEMO_BINARY=" BLOOMSRV_BINARY, BLOOMSRV_SOURCE_DIR "/scripts/demo", "-p0"});
  demo.wait_for_port();
  std::string script;
  for (std::string line; !(line = demo.read_output()).starts_with("Ctrl-C");) {
    if (line.starts_with("  ")) script += line + "; sleep 0.11\n";
  }
  EXPECT_THAT(run_program({"bash", "-ec", script}),
              ::testing::ContainsRegex(
                  "false.*user_42.*true.*ann.*1000001.*false.*ann.*false.*bob.*source:users"));
  EXPECT_EQ(demo.wait(SIGTERM), 0) << demo.read_stderr();
}

}  // namespace
}  // namespace bloomsrv::testing
