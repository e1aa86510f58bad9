// Tests the server process, under a memory limit, with many slow or non-reading clients.

#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <csignal>
#include <deque>
#include <iostream>

#include "support/build.hpp"
#include "support/resp_test.hpp"

namespace bloomsrv::testing {
namespace {

constexpr std::uint64_t megabyte = 1'000'000;

class Stress : public ::testing::Test {
 protected:
  void SetUp() override {
    if (is_sanitized) GTEST_SKIP() << "measures memory";
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &files), 0);
    if (files.rlim_cur < 10'100) GTEST_SKIP() << "needs 10,100 file descriptors";
    server.emplace(std::vector<std::string>{
        "prlimit", "--data=2000000000", BLOOMSRV_BINARY, "-p0", "--resp-port=0", "--threads=2",
        "--max-memory=100MB", "--snapshot-after=8MB", "--data-dir", scratch / "data"});
    probe_client.emplace(port = server->wait_for_port());
    ASSERT_EQ(
        probe_client
            ->send_request("PUT", "/filters/f", R"({"item_count":1e6,"false_positive_rate":1e-9})")
            .status,
        201);
  }

  void TearDown() override {
    if (!server) return;
    expect_responsive();
    std::cout << "peak " << server->get_memory_bytes("VmHWM") / megabyte << " MB, now "
              << get_resident_bytes() / megabyte << " MB\n";
    EXPECT_EQ(server->wait(SIGTERM), 0);
    EXPECT_THAT(server->read_stderr(), Not(HasSubstr("error")));
  }

  /// Checks that an add on an open connection and a lookup on a new connection both succeed.
  void expect_responsive() {
    const std::string item = "polite" + std::to_string(probe_count_++);
    EXPECT_THAT(probe_client->send_request("POST", "/filters/f/items", item).body,
                HasSubstr(R"("added":true)"));
    EXPECT_THAT(Client(port).send_request("GET", "/filters/f/items", item).body,
                HasSubstr(R"("contains":true)"));
  }

  [[nodiscard]] std::uint64_t get_resident_bytes() const {
    return server->get_memory_bytes("VmRSS");
  }
  void expect_memory_under(std::uint64_t bytes) {
    EXPECT_TRUE(wait_until([&] { return get_resident_bytes() < bytes; })) << get_resident_bytes();
  }

  /// Sends `bytes` on each of `sockets` without blocking, until all are done or none is writable
  /// for `timeout_ms`. Returns the number of sockets that sent all of `bytes`.
  std::size_t send_on_all_sockets(std::vector<pollfd> sockets, std::string_view bytes,
                                  int timeout_ms) {
    std::vector<std::size_t> sent(sockets.size());
    std::size_t finished_count = 0;
    for (int round = 0;
         finished_count < sockets.size() && poll(sockets.data(), sockets.size(), timeout_ms) > 0;
         ++round) {
      for (std::size_t i = 0; i < sockets.size(); ++i) {
        if (sockets[i].revents == 0) continue;
        const ssize_t size = send(sockets[i].fd, &bytes[sent[i]], bytes.size() - sent[i],
                                  MSG_DONTWAIT | MSG_NOSIGNAL);
        if (size < 0 || (sent[i] += size) == bytes.size()) sockets[i].fd = -1;
        finished_count += sent[i] == bytes.size() ? 1 : 0;
      }
      if (round % 50 == 0) expect_responsive();
    }
    return finished_count;
  }

  std::vector<pollfd> open_connections(std::size_t count, std::uint16_t target_port) {
    std::vector<pollfd> sockets(count);
    for (pollfd& socket : sockets) {
      socket = {clients.emplace_back(target_port).get_descriptor(), POLLOUT, 0};
      const int size = 64 << 10;
      setsockopt(socket.fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
    }
    return sockets;
  }

  TempDir scratch;
  std::optional<Process> server;
  std::uint16_t port = 0;
  std::optional<Client> probe_client;
  std::deque<Client> clients;

 private:
  int probe_count_ = 0;
};

TEST_F(Stress, TenThousandIdleConnectionsUseBoundedMemory) {
  open_connections(10'000, port);
  const std::string batch = format_request("POST", "/filters/f/check", make_item_lines(0, 3000));
  for (Client& client : clients) client.send(batch);
  for (Client& client : clients) ASSERT_EQ(client.receive_response().status, 200);
  expect_memory_under(120 * megabyte);
  for (Client& client : clients)
    ASSERT_EQ(client.send_request("GET", "/filters/f/items?item=a").status, 200);
  clients.clear();
  // Asio retains a record per socket up to the peak socket count, and each record pins a page.
  expect_memory_under(70 * megabyte);
}

TEST_F(Stress, SlowSendersDoNotBlockOtherClients) {
  open_connections(2000, port);
  for (const char byte : format_request("POST", "/filters/f/check", "a\nb\n")) {
    for (const Client& client : clients) client.send({&byte, 1});
    expect_responsive();
  }
  for (Client& client : clients)
    ASSERT_EQ(client.receive_response().body, R"({"contains":[false,false]})");
}

TEST_F(Stress, ThousandLargeBodiesCompleteInBoundedMemory) {
  std::string lines;
  while (lines.size() < 4 * megabyte) lines += std::string(200, 'x') + "\n";
  EXPECT_EQ(send_on_all_sockets(open_connections(1000, port),
                                format_request("POST", "/filters/f/check", lines), 20'000),
            1000);
  for (Client& client : clients) ASSERT_EQ(client.receive_response().status, 200);
  EXPECT_LT(server->get_memory_bytes("VmHWM"), 600 * megabyte);
  clients.clear();
  expect_memory_under(40 * megabyte);
}

TEST_F(Stress, NonReadingClientsGetBackpressure) {
  std::string pipeline;
  while (pipeline.size() < 60 * megabyte)
    pipeline += format_command({"ECHO", std::string(50'000, 'x')});
  EXPECT_LT(send_on_all_sockets(open_connections(40, server->get_resp_port()), pipeline, 1000), 40);
  expect_responsive();
  EXPECT_LT(server->get_memory_bytes("VmHWM"), 900 * megabyte);
  clients.clear();
  expect_memory_under(40 * megabyte);
}

/// Set BLOOMSRV_TEST_SECONDS for a soak test.
TEST_F(Stress, MemoryStaysFlatUnderChurn) {
  const std::string lines = make_item_lines(0, 20'000);
  const std::chrono::seconds duration(get_env_number("BLOOMSRV_TEST_SECONDS", 4));
  std::vector<std::uint64_t> quarter_medians;
  std::uint64_t round_count = 0;
  while (quarter_medians.size() < 4) {
    std::vector<std::uint64_t> readings;
    for (const auto end = std::chrono::steady_clock::now() + duration / 4;
         std::chrono::steady_clock::now() < end; ++round_count) {
      Client rest(port);
      Client redis(server->get_resp_port());
      const std::string name = "c" + std::to_string(round_count);
      rest.send_request("PUT", "/filters/" + name,
                        R"({"item_count":1000,"false_positive_rate":0.01,"window_seconds":1})");
      ASSERT_EQ(rest.send_request("PUT", "/filters/" + name + "/load", lines).status, 200);
      ASSERT_EQ(rest.send_request("PUT", "/filters/copy/import?replace=true",
                                  rest.send_request("GET", "/filters/" + name + "/export").body)
                    .status,
                200);
      for (const char* path : {"/metrics", "/filters", "/filters/none"})
        rest.send_request("GET", path);
      redis.send(fmt::format("MULTI\r\nBF.ADD {0} a\r\nPEXPIRE {0} 50\r\nEXEC\r\nQUIT\r\n", name));
      ASSERT_THAT(redis.receive_until_close(), Not(HasSubstr("-")));
      readings.push_back(get_resident_bytes());
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    std::ranges::sort(readings);
    quarter_medians.push_back(readings[readings.size() / 2]);
  }
  std::cout << round_count << " rounds; median bytes in each quarter: "
            << ::testing::PrintToString(quarter_medians) << "\n";
  EXPECT_LT(quarter_medians[3], quarter_medians[1] + 8 * megabyte);
}

}  // namespace
}  // namespace bloomsrv::testing
