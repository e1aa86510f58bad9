// Tests that the server process stays within limits on mappings, address space and memory.

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>
#include <deque>

#include "support/build.hpp"
#include "support/daemon_test.hpp"

namespace bloomsrv::testing {
namespace {

using Words = std::vector<std::string>;

class Resources : public ::testing::Test {
 protected:
  void SetUp() override {
    if (is_sanitized) GTEST_SKIP() << "measures memory";
  }

  void start_server(const Words& options, Words command = {}) {
    command.insert(command.end(), {BLOOMSRV_BINARY, "-p0", "--resp-port=0", "--threads=2",
                                   "--data-dir", scratch / "data"});
    command.insert(command.end(), options.begin(), options.end());
    port = server.emplace(command).wait_for_port();
    redis.emplace(server->get_resp_port());
  }

  std::string send_command(const std::string& line) {
    redis->send(line + "\r\n");
    return redis->receive_reply();
  }

  /// Sends `command` `count` times, with its # replaced by the index. Returns the number of
  /// non-error replies.
  std::size_t send_numbered_commands(std::size_t count, const std::string& command) {
    std::size_t success_count = 0;
    for (std::size_t first = 0; first < count; first += 1000) {
      const std::size_t end = std::min(count, first + 1000);
      std::string lines;
      for (std::size_t i = first; i < end; ++i) {
        lines += std::string(command).replace(command.find('#'), 1, std::to_string(i)) + "\r\n";
      }
      redis->send(lines);
      for (std::size_t i = first; i < end; ++i)
        success_count += redis->receive_reply().starts_with('-') ? 0 : 1;
    }
    return success_count;
  }

  std::size_t count_mappings() {
    return std::ranges::count(read_file("/proc/" + std::to_string(server->get_pid()) + "/maps"),
                              '\n');
  }

  TempDir scratch;
  std::optional<Process> server;
  std::uint16_t port = 0;
  std::optional<Client> redis;
};

TEST_F(Resources, MappingCountDoesNotGrowWithLayerCount) {
  start_server({"--max-memory=2GB"});
  const std::size_t initial_mapping_count = count_mappings();
  ASSERT_EQ(send_numbered_commands(3000, "BF.INSERT f# CAPACITY 285000 ERROR 0.001 ITEMS x"), 3000);
  ASSERT_EQ(send_numbered_commands(300, "DEL f#0"), 300);
  EXPECT_EQ(send_command("SAVE"), "+OK");
  EXPECT_LT(count_mappings(), initial_mapping_count + 100);
  server->wait(SIGKILL);
  start_server({"--max-memory=2GB"});
  EXPECT_EQ(send_command("BF.EXISTS f2999 x"), ":1");
  EXPECT_LT(count_mappings(), initial_mapping_count + 100);
}

TEST_F(Resources, AcceptedFiltersReloadUnderSameAddressSpaceLimit) {
  const Words limited{"prlimit", "--as=2147483648"};
  start_server({}, limited);
  const std::size_t accepted_count =
      send_numbered_commands(1500, "BF.INSERT f# CAPACITY 500000 ERROR 0.01 ITEMS x");
  EXPECT_GT(accepted_count, 1200);
  EXPECT_THAT(send_command("BF.RESERVE more 0.01 500000"), HasSubstr("--max-memory"));
  for (const int signal : {SIGKILL, SIGTERM}) {
    server->wait(signal);
    start_server({}, limited);
    EXPECT_EQ(send_command("DBSIZE"), ":" + std::to_string(accepted_count));
    EXPECT_EQ(send_command("SAVE"), "+OK");
  }
  server->wait(SIGTERM);
  Process limited_server(
      {"prlimit", "--as=400000000", BLOOMSRV_BINARY, "-p0", "--data-dir", scratch / "data"});
  EXPECT_EQ(limited_server.wait(), 1);
  EXPECT_THAT(limited_server.read_stderr(), HasSubstr("more memory than the system gives"));
}

TEST_F(Resources, SnapshotOfExpiringSmallFiltersStaysWithinMemoryLimit) {
  start_server({"--max-memory=96MiB"});
  const std::uint64_t baseline_bytes = server->get_memory_bytes("VmRSS");
  const std::size_t accepted_count = send_numbered_commands(150'000, "BF.ADD customer:# x");
  EXPECT_GT(accepted_count, 140'000);
  send_numbered_commands(accepted_count, "EXPIRE customer:# 1000");
  for (int round = 0; round < 2; ++round) {
    send_numbered_commands(accepted_count, "BF.ADD customer:# " + std::to_string(round));
    EXPECT_EQ(send_command("SAVE"), "+OK");
  }
  EXPECT_LT(server->get_memory_bytes("VmHWM") - baseline_bytes, 96 << 20);
}

TEST_F(Resources, LargeBatchesOfShortItemsStayWithinWorkingMemoryLimit) {
  start_server({"--max-memory=64MiB"});
  send_command("BF.ADD f x");
  std::string body;
  for (int i = 0; i < 15'000'000; ++i) body.append(1, static_cast<char>('a' + i % 26)) += '\n';
  {
    std::vector<std::jthread> clients(4);
    for (std::jthread& client : clients) {
      client = std::jthread([&] {
        EXPECT_EQ(Client(port).send_request("POST", "/filters/f/add", body).status, 200);
      });
    }
  }
  EXPECT_LT(server->get_memory_bytes("VmHWM"),
            engine::WorkingMemoryLimits::fixed_bytes + (64 << 20) / 4);
}

TEST_F(Resources, ConcurrentKeysCommandsStayWithinWorkingMemoryLimit) {
  start_server({"--max-memory=32MiB"});
  constexpr std::size_t key_count = 6000;
  ASSERT_EQ(send_numbered_commands(key_count, "BF.ADD " + std::string(1000, 'k') + "# x"),
            key_count);
  std::deque<Client> connections;
  for (int i = 0; i < 30; ++i) connections.emplace_back(server->get_resp_port());
  for (Client& connection : connections) connection.send("KEYS *\r\nQUIT\r\n");
  std::vector<std::jthread> readers;
  readers.reserve(connections.size());
  for (Client& connection : connections)
    readers.emplace_back(
        [&] { EXPECT_GT(connection.receive_until_close().size(), 1000 * key_count); });
  readers.clear();
  EXPECT_LT(server->get_memory_bytes("VmHWM"),
            engine::WorkingMemoryLimits::fixed_bytes + (32 << 20) / 4 * 5);
}

TEST_F(Resources, AbandonedCountingFilterDumpsStayWithinWorkingMemoryLimit) {
  start_server({"--max-memory=32MiB"});
  send_command("CF.RESERVE f 300000");
  const std::string items = make_item_lines(0, 300'000);
  Client rest(port);
  for (int round = 0; round < 24; ++round) {
    // The first two rounds give every item a count. A few adds then change every group of counts.
    const std::string body = round < 2 ? items : make_item_lines(0, 2000);
    ASSERT_EQ(rest.send_request("PUT", "/filters/f/load", body).status, 200);
    ASSERT_TRUE(send_command("CF.SCANDUMP f 0").starts_with("*2 :"));
  }
  EXPECT_LT(server->get_memory_bytes("VmHWM"),
            engine::WorkingMemoryLimits::fixed_bytes + (32 << 20) / 4 * 5);
}

TEST_F(Resources, ShutdownDoesNotRewriteLargeFilterForOneItem) {
  start_server({"--max-memory=1GB"});
  send_command("BF.RESERVE f 0.01 50000000");
  Client(port).send_request("PUT", "/filters/f/load", make_item_lines(0, 100'000));
  EXPECT_EQ(send_command("SAVE"), "+OK");
  send_command("BF.ADD f late");
  EXPECT_EQ(server->wait(SIGTERM), 0);
  EXPECT_TRUE(std::filesystem::exists(scratch / "data/filters-0000000001"));
  start_server({"--max-memory=1GB"});
  EXPECT_EQ(send_command("BF.MEXISTS f item0 late"), "*2 :1 :1");
}

TEST_F(Resources, NonReadingClientsDoNotBlockOtherBatches) {
  start_server({"--max-memory=64MiB"});
  std::string lookups = "*1002\r\n$10\r\nBF.MEXISTS\r\n$1\r\nf\r\n";
  for (int i = 0; i < 1000; ++i) lookups += "$1\r\nx\r\n";
  std::string pipelined_lookups;
  for (int i = 0; i < 200; ++i) pipelined_lookups += lookups;
  // Each client sends until the server stops reading from its socket.
  std::deque<Client> stalled;
  for (int i = 0; i < 6; ++i) {
    Client& client = stalled.emplace_back(server->get_resp_port());
    std::string_view rest;
    for (pollfd writable{client.get_descriptor(), POLLOUT, 0}; poll(&writable, 1, 200) == 1;) {
      if (rest.empty()) rest = pipelined_lookups;
      const ssize_t sent =
          ::send(writable.fd, rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (sent < 0) break;
      rest.remove_prefix(sent);
    }
  }
  // If the command had waited for the stalled clients' memory, they would have timed out by now.
  EXPECT_EQ(send_command("BF.EXISTS f " + std::string(5000, 'x')), ":0");
  const std::string page = Client(port).send_request("GET", "/metrics").body;
  EXPECT_THAT(page, ::testing::Not(::testing::HasSubstr("bloomsrv_connections 2\n")));
}

TEST_F(Resources, HeapMemoryOfDeletedFiltersIsReleased) {
  start_server({"--max-memory=128MiB"});
  ASSERT_GT(send_numbered_commands(230'000, "BF.ADD u:# x"), 150'000);
  ASSERT_EQ(send_command("FLUSHALL"), "+OK");
  ASSERT_TRUE(wait_until([&] { return server->get_memory_bytes("VmRSS") < 50 << 20; }));
  ASSERT_EQ(send_command("BF.RESERVE large 0.001 68000000"), "+OK");
  Client(port).send_request("PUT", "/filters/large/load", make_item_lines(0, 300'000));
  const std::string body = make_item_lines(0, 2'500'000);
  std::vector<std::jthread> clients;
  clients.reserve(4);
  for (int i = 0; i < 4; ++i) {
    clients.emplace_back([&] {
      EXPECT_EQ(Client(port).send_request("POST", "/filters/large/check", body).status, 200);
    });
  }
  clients.clear();
  EXPECT_LT(server->get_memory_bytes("VmHWM"), (128 + 32 + 64) << 20);
}

}  // namespace
}  // namespace bloomsrv::testing
