#include <sys/resource.h>

#include <csignal>

#include "support/build.hpp"
#include "support/daemon_test.hpp"

namespace bloomsrv::testing {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> build_durable_server_command(
    const std::string& directory, const std::string& extra_option = "--threads=2") {
  return {BLOOMSRV_BINARY, "-p0", "--data-dir", directory, "--snapshot-after=40kB", extra_option};
}

/// Runs a server on the new `directory`, creates the filter "secret", and stops the server.
void populate_data_directory(const std::string& directory) {
  Process server(build_durable_server_command(directory));
  Client(server.wait_for_port())
      .send_request("PUT", "/filters/secret", R"({"item_count":5,"hash_count":3})");
  EXPECT_THAT(server.read_stderr(), HasSubstr(directory + "/ is new"));
  EXPECT_EQ(server.wait(SIGTERM), 0);
}

TEST(Durability, SecondServerOnSameDirectoryFailsToStart) {
  const TempDir scratch;
  Process server(build_durable_server_command(scratch / "a/b"));
  server.wait_for_port();
  Process second(build_durable_server_command(scratch / "a/b"));
  EXPECT_EQ(second.wait(), 1);
  EXPECT_THAT(second.read_stderr(), HasSubstr("another --data-dir, or use --in-memory"));
}

TEST(Durability, DataDirectoryIsPrivate) {
  const TempDir scratch;
  populate_data_directory(scratch / "a/b");
  for (const auto& entry : fs::recursive_directory_iterator(scratch / "a")) {
    EXPECT_EQ(entry.status().permissions() & ~fs::perms::owner_all, fs::perms::none);
    EXPECT_EQ(entry.path().string().find("secret"), std::string::npos);
  }
}

TEST(Durability, VerifyDetectsCorruptSnapshot) {
  const TempDir scratch;
  populate_data_directory(scratch / "a/b");
  const std::vector<std::string> verify{BLOOMSRV_BINARY, "verify", "--data-dir", scratch / "a/b"};
  EXPECT_THAT(Process(verify).read_output(), HasSubstr("sound: 1 filters, 0 bytes of journal"));
  write_file(scratch / "a/b/filters-0000000001", "damaged");
  Process failed_verify(verify);
  EXPECT_EQ(failed_verify.wait(), 1);
  EXPECT_THAT(failed_verify.read_stderr(), HasSubstr("filters-0000000001"));
}

TEST(Durability, WriteFailureReturns507WithoutAffectingStoredItems) {
  const TempDir scratch;
  Process server(build_durable_server_command(scratch / "data"));
  Client client(server.wait_for_port());
  client.send_request("PUT", "/filters/f", R"({"item_count":5000,"hash_count":30})");
  client.send_request("POST", "/filters/f/add", "kept");
  const rlimit file_size_limit{4096, 4096};
  ASSERT_EQ(prlimit(server.get_pid(), RLIMIT_FSIZE, &file_size_limit, nullptr), 0);
  EXPECT_THAT(client.send_request("POST", "/filters/f/add", make_item_lines(0, 1000)),
              IsError(507, "disk is full"));
  EXPECT_THAT(client.send_request("GET", "/readyz"), IsError(503, "File too large"));
  const std::string expected = R"({"contains":[true,false]})";
  EXPECT_EQ(client.send_request("POST", "/filters/f/check", "kept\nitem0").body, expected);
  server.wait(SIGKILL);
  Process restarted(build_durable_server_command(scratch / "data"));
  EXPECT_EQ(Client(restarted.wait_for_port())
                .send_request("POST", "/filters/f/check", "kept\nitem0")
                .body,
            expected);
}

TEST(Durability, FiltersNear32BitSizeBoundariesSurviveRestart) {
  if (is_sanitized) GTEST_SKIP() << "too large";
  for (const char* capacity : {"350e6", "450e6", "3.3e9", "3.7e9"}) {
    const TempDir scratch;
    for (const char* expected : {"true,true,true,true,true", "false,false,false,false,false"}) {
      Process server(build_durable_server_command(scratch / "data", "--max-memory=5GB"));
      Client client(server.wait_for_port());
      client.send_request(
          "PUT", "/filters/f",
          std::string(R"({"false_positive_rate":0.01,"item_count":)") + capacity + "}");
      EXPECT_THAT(client.send_request("POST", "/filters/f/add", "a\nb\nc\nd\ne").body,
                  HasSubstr(expected));
      EXPECT_EQ(server.wait(SIGTERM), 0);
    }
  }
}

// Starts a server on a copy of a format 1 data directory, and compares its filters with `listing`.
// scripts/make-fixture wrote both directories, which together hold every mutation type.
struct FormatOneFixture {
  FormatOneFixture(const std::string& data_directory, const std::string& listing) {
    const std::string fixtures = BLOOMSRV_SOURCE_DIR "/tests/fixtures/format-1/";
    fs::copy(fixtures + data_directory, scratch / "data");
    client.emplace(server.emplace(build_durable_server_command(scratch / "data")).wait_for_port());
    const json filters = json::parse(client->send_request("GET", "/filters").body);
    const json expected = json::parse(read_file(fixtures + listing));
    EXPECT_EQ(filters.size(), expected.size());
    for (std::size_t i = 0; i < expected.size(); ++i) {
      for (const auto& field : expected[i].items())
        EXPECT_EQ(filters.at(i).at(field.key()), field.value());
    }
  }

  void expect_items(const std::string& name, std::size_t count) {
    const Response reply =
        client->send_request("POST", "/filters/" + name + "/check", make_item_lines(0, count));
    EXPECT_EQ(json::parse(reply.body)["contains"], json(std::vector(count, true))) << name;
  }

  TempDir scratch;
  std::optional<Process> server;
  std::optional<Client> client;
};

TEST(Durability, FormatOneFixturesLoadCompletely) {
  FormatOneFixture fixture("data", "filters.json");
  for (const char* name : {"grown", "fixed", "renamed"}) fixture.expect_items(name, 300);
  fixture.expect_items("paged", 2);
  FormatOneFixture("flushed", "flushed-filters.json").expect_items("kept", 20);
}

}  // namespace
}  // namespace bloomsrv::testing
