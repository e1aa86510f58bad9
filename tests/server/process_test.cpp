#include "support/process.hpp"

#include <csignal>
#include <list>

#include "support/build.hpp"
#include "support/daemon_test.hpp"

namespace bloomsrv::testing {
namespace {

const std::vector<std::string> in_memory_command{BLOOMSRV_BINARY, "--in-memory", "-p", "0"};

/// Runs `command` in bash, with $b set to the bloomsrv program, and returns its stdout.
std::string run_shell_script(const std::string& command) {
  return Process({"bash", "-c", "b=" BLOOMSRV_BINARY "; " + command}).read_output('\0');
}

TEST(Binary, ExitsCleanlyOnSigtermOrSigint) {
  for (const int signal : {SIGTERM, SIGINT}) {
    Process server({"env", "BLOOMSRV_PORT=tcp://10.0.0.1:3000", "BLOOMSRV_THREADS=bad",
                    "BLOOMSRV_IN_MEMORY=true", "BLOOMSRV_DATA_DIR=/data", BLOOMSRV_BINARY,
                    "--threads=3", "--port=0", "--host=localhost"});
    Client client(server.wait_for_port());
    EXPECT_EQ(client.send_request("GET", "/healthz").status, 200);
    EXPECT_EQ(server.wait(signal), 0);
  }
}

TEST(Stopping, SigtermDrainsConnectionsGracefully) {
  Process server(
      {BLOOMSRV_BINARY, "-p0", "--in-memory", "--stop-delay-ms=60000", "--log-level=warning"});
  const std::uint16_t port = server.wait_for_port();
  const std::vector<std::string> health{"env",
                                        "http_proxy=http://127.0.0.1:1",
                                        BLOOMSRV_BINARY,
                                        "health",
                                        "-p",
                                        std::to_string(port)};
  EXPECT_EQ(Process(health).wait(), 0);
  Client idle(port);
  idle.send_request("GET", "/healthz");
  Client slow(port);
  const std::string request =
      format_request("PUT", "/filters/f", R"({"item_count":1,"hash_count":1})");
  slow.send(request.substr(0, request.size() - 1));
  kill(server.get_pid(), SIGTERM);
  ASSERT_TRUE(
      wait_until([&] { return Client(port).send_request("GET", "/readyz").status == 503; }));
  EXPECT_EQ(Client(port).send_request("GET", "/filters").headers["connection"], "close");
  EXPECT_EQ(Process(health).wait(), 1);
  kill(server.get_pid(), SIGTERM);
  EXPECT_EQ(idle.receive_until_close(), "");
  slow.send("}");
  EXPECT_EQ(slow.receive_response().status, 201);
  EXPECT_EQ(server.wait(), 0);
  EXPECT_EQ(server.read_stderr(), "");
}

TEST(Binary, InvalidValueErrorNamesItsSourceInOneLine) {
  for (const auto& [command, source] : std::map<std::string, std::string>{
           {"$b --port 70000", "--port"},
           {"$b --threads=-1", "--threads"},
           {"BLOOMSRV_MAX_MEMORY=lots $b", "BLOOMSRV_MAX_MEMORY"},
           {"BLOOMSRV_PORT=tcp://x BLOOMSRV_IN_MEMORY=maybe $b", "BLOOMSRV_IN_MEMORY"},
           {"$b --allow-origin example.com/x", "--allow-origin"},
           {"$b --allow-host example.com:80", "--allow-host"},
           {"$b --in-memory --data-dir d", "--data-dir"},
           {"BLOOMSRV_IN_MEMORY=1 $b --sync always", "BLOOMSRV_IN_MEMORY"},
           {"$b --token a --token b", "--token is given twice"},
           {"$b -p 1 --port 2", "--port is given twice"},
           {"$b --what", "--what"},
           {"BLOOMSRV_TOKEN_FILE=/nowhere $b", "BLOOMSRV_TOKEN_FILE"},
           {"BLOOMSRV_TLS_KEY=key $b", "BLOOMSRV_TLS_KEY"},
           {"$b --token --in-memory", "--token"},
           {"$b --token=--taken --port=x", "--port"},
           {"$b plan --item-count 0 --hash-count 1", "--item-count"}}) {
    EXPECT_THAT(run_shell_script(command + " 2>&1; echo $?"),
                ::testing::MatchesRegex("[^\n]*" + source + "[^\n]*\n1\n"));
  }
}

TEST(Binary, HelpIgnoresInvalidEnvironment) {
  EXPECT_THAT(run_shell_script("BLOOMSRV_PORT=bad $b --help"), HasSubstr("--max-memory"));
}

TEST(Binary, VersionFlagPrintsVersion) {
  EXPECT_EQ(run_shell_script("$b --version"), "bloomsrv " BLOOMSRV_VERSION "\n");
}

TEST(Binary, PlanCommandPrintsFilterSize) {
  EXPECT_EQ(json::parse(run_shell_script(
                "$b plan --item-count 1e6 --false-positive-rate 0.001"))["size_bytes"],
            plan({1'000'000, 0.001}).size_bytes());
}

TEST(Binary, WordListLoadedByCurlMeetsAccuracyBounds) {
  Process server(in_memory_command);
  const std::string url =
      " http://127.0.0.1:" + std::to_string(server.wait_for_port()) + "/filters/w";
  const std::string words = " /usr/share/dict/american-english-insane";
  const std::string check =
      "| curl -s -H Content-Type:text/plain --data-binary @-" + url + "/check";
  run_shell_script(R"(curl -s -X PUT -d '{"item_count":663473,"false_positive_rate":0.01}')" + url);
  const json items = json::parse(run_shell_script("curl -s -T" + words + url + "/load"))["items"];
  ASSERT_GT(items, 600'000);
  EXPECT_EQ(std::stoi(run_shell_script("cat" + words + check + "| grep -o true | wc -l")), items);
  EXPECT_LE(std::stoi(run_shell_script("sed 's/$/#/'" + words + check + "| grep -o true | wc -l")),
            0.01 * items.get<double>());
}

TEST(Binary, HundredThousandSmallFiltersFitIn100MB) {
  if (is_sanitized) GTEST_SKIP() << "measures memory";
  Process server(in_memory_command);
  Client client(server.wait_for_port());
  for (int i = 0; i < 100'000; ++i) {
    const std::string path = "/filters/customer:" + std::to_string(i);
    client.send(format_request("PUT", path, R"({"item_count":100,"false_positive_rate":0.01})") +
                format_request("POST", path + "/items", "x"));
    ASSERT_EQ(client.receive_response().status, 201);
    ASSERT_EQ(client.receive_response().status, 200);
  }
  EXPECT_GT(client.send_request("GET", "/filters").body.size(), 30'000'000);
  RecordProperty("peak_bytes", std::to_string(server.get_memory_bytes("VmHWM")));
  EXPECT_LT(server.get_memory_bytes("VmHWM"), 100'000'000);
}

TEST(Binary, KeepsListeningAfterRunningOutOfFileDescriptors) {
  if (is_sanitized) GTEST_SKIP() << "the sanitizers need descriptors of their own";
  Process server({"prlimit", "--nofile=32", BLOOMSRV_BINARY, "--in-memory", "-p0", "--threads=1"});
  const std::uint16_t port = server.wait_for_port();
  std::list<Client> clients;
  for (int i = 0; i < 60; ++i) clients.emplace_back(port);
  ASSERT_TRUE(wait_until([&] { return server.read_stderr().contains("cannot accept"); }));
  EXPECT_EQ(clients.front().send_request("GET", "/healthz").status, 200);
  clients.clear();
  EXPECT_EQ(Client(port).send_request("GET", "/healthz").status, 200);
}

TEST(SystemLimits, LowestCgroupLimitAppliesInEitherVersion) {
  const TempDir v2;
  write_file(v2 / "proc/self/cgroup", "0::/pod/box\n");
  write_file(v2 / "sys/fs/cgroup/pod/box/memory.max", "max\n");
  write_file(v2 / "sys/fs/cgroup/pod/memory.max", "5000000\n");
  write_file(v2 / "sys/fs/cgroup/pod/box/cpu.max", "50000 100000\n");
  const TempDir v1;
  write_file(v1 / "proc/self/cgroup", "4:memory:/docker/x\n2:cpu,cpuacct:/docker/x\n");
  write_file(v1 / "sys/fs/cgroup/memory/memory.limit_in_bytes", "5000000\n");
  write_file(v1 / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000\n");
  write_file(v1 / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  for (const std::string& root : {v1 / "", v2 / ""}) {
    EXPECT_EQ(cli::get_usable_memory(root), 5'000'000);
    EXPECT_EQ(cli::get_usable_cpu_count(root), 1);
  }
}

TEST(Binary, KeepaliveStartsAfterFiveMinutes) {
  Process server(in_memory_command);
  const std::uint16_t port = server.wait_for_port();
  Client client(port);
  client.send_request("GET", "/healthz");
  EXPECT_TRUE(wait_until([&] {
    const std::string timer =
        run_shell_script("ss -Hnto state established sport " + std::to_string(port));
    return timer.contains("keepalive,4min");
  }));
}

TEST(Binary, KillDuringUnframedReplyResetsConnection) {
  Process server(in_memory_command);
  const std::uint16_t port = server.wait_for_port();
  Client client(port);
  // The listing is 13 MB, which exceeds the socket buffers.
  for (int i = 0; i < 25'000; ++i) {
    client.send_request("PUT", "/filters/" + std::string(200, 'n') + std::to_string(i),
                        R"({"item_count":1,"hash_count":1})");
  }
  const Channel reader(port);
  reader.send("GET /filters HTTP/1.0\r\n\r\n");
  std::array<char, 4096> bytes{};
  ASSERT_GT(reader.receive_some(bytes), 0);
  server.wait(SIGKILL);
  ssize_t size = 0;
  while ((size = reader.receive_some(bytes)) > 0) {
  }
  EXPECT_EQ(size < 0 ? errno : 0, ECONNRESET);
}

}  // namespace
}  // namespace bloomsrv::testing
