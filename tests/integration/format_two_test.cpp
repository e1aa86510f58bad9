// Data that release 2.0.0 stored must stay readable.

#include "support/format_two.hpp"

#include <csignal>

namespace bloomsrv::testing {
namespace {

using format_two::Origin;

class FormatTwo : public ::testing::Test {
 protected:
  void start_server() {
    server.emplace(std::vector<std::string>{BLOOMSRV_BINARY, "-p0", "--resp-port=0", "--threads=2",
                                            "--data-dir", scratch / "data"});
    rest.emplace(server->wait_for_port());
    redis.emplace(server->get_resp_port());
  }

  TempDir scratch;
  std::optional<Process> server;
  std::optional<Client> rest;
  std::optional<Client> redis;
};

TEST_F(FormatTwo, DataDirectorySurvivesLoadSaveRoundTrip) {
  std::filesystem::copy(format_two::fixture_directory + "data", scratch / "data");
  for (int start_count = 0; start_count < 2; ++start_count) {
    start_server();
    format_two::expect_filters("filters.json", Origin::same_store, *rest, *redis);
    redis->send("SAVE\r\n");
    EXPECT_EQ(redis->receive_reply(), "+OK");
    EXPECT_EQ(server->wait(SIGTERM), 0);
  }
}

TEST_F(FormatTwo, BackupRestoresCompletely) {
  start_server();
  const Response response =
      rest->send_request("PUT", "/restore", read_file(format_two::fixture_directory + "backup"));
  ASSERT_EQ(response.status, 200) << response.body;
  format_two::expect_filters("filters.json", Origin::backup, *rest, *redis);
}

TEST_F(FormatTwo, FileOfEachKindImportsCompletely) {
  start_server();
  const json listing = json::parse(read_file(format_two::fixture_directory + "filters.json"));
  const std::string prefix = "saved-";
  int file_count = 0;
  for (json stored : listing["filters"]) {
    const std::string name = stored["name"];
    if (!name.starts_with(prefix)) continue;
    const std::string file = read_file(format_two::fixture_directory + "files/" +
                                       name.substr(prefix.size()) + ".filter");
    const Response response = rest->send_request("PUT", "/filters/" + name + "/import", file);
    ASSERT_EQ(response.status, 200) << response.body;
    // A filter file stores neither the id nor the TTL.
    stored.erase("id");
    stored["ttl_seconds"] = nullptr;
    format_two::expect_filter(
        stored, json::parse(rest->send_request("GET", "/filters/" + name).body), 0, *rest, *redis);
    ++file_count;
  }
  EXPECT_EQ(file_count, 9);
}

}  // namespace
}  // namespace bloomsrv::testing
