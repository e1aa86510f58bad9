#include <future>

#include "support/daemon_test.hpp"

namespace bloomsrv::testing {
namespace {

using namespace std::chrono_literals;
using Connections = DaemonTest;

INSTANTIATE_FOR_STORES(Connections, local_stores);

TEST_P(Connections, StallTimeoutAppliesOnlyToPartialRequest) {
  options.limits.stall_timeout = 300ms;
  restart_daemon();
  request_json("GET", "/healthz");
  Client stalled(daemon->get_port());
  stalled.send("POST /filters HTTP/1.1\r\nHost: localhost\r\nContent-Length: 5\r\n\r\n{");
  EXPECT_THAT(stalled.receive_response(), IsError(408, "no progress"));
  request_json("GET", "/healthz");
}

TEST_P(Connections, ExhaustedInputBudgetBlocksOnlyLargeRequests) {
  options.limits.max_total_input_bytes = 1 << 20;
  restart_daemon();
  create_filter("f");
  const std::string request = format_request("POST", "/filters/f/items", std::string(2 << 20, 'x'));
  Client blocking_client(daemon->get_port());
  blocking_client.send(std::string_view(request).substr(0, request.size() - 1));
  for (int i = 0; i < 100; ++i) request_json("GET", "/healthz");
  std::vector<std::future<unsigned>> others(6);
  for (auto& other : others) {
    other = std::async(std::launch::async, [&] {
      Client waiting_client(daemon->get_port());
      waiting_client.send(request);
      return waiting_client.receive_response().status;
    });
  }
  for (int i = 0; i < 100; ++i) request_json("POST", "/filters/f/add", "small");
  EXPECT_EQ(others.back().wait_for(std::chrono::milliseconds(200)), std::future_status::timeout);
  blocking_client.send("x");
  EXPECT_EQ(blocking_client.receive_response().status, 200);
  for (auto& other : others) EXPECT_EQ(other.get(), 200);
}

TEST_P(Connections, ExceedingUnreadLimitReturns429) {
  options.limits.max_client_unread_bytes = 1 << 20;
  restart_daemon();
  create_filter("f");
  const std::string request = format_request("GET", "/filters/f/items", std::string(1 << 20, 'x'));
  for (int i = 0; i < 60; ++i) client->send(request);
  Response response;
  do {
    response = client->receive_response();
  } while (response.status == 200);
  EXPECT_THAT(response, IsError(429, "1 MiB of replies"));
}

TEST_P(Connections, SlowSenderHoldingReservationTimesOut) {
  options.limits.stall_timeout = 300ms;
  restart_daemon();
  const std::string request = format_request("POST", "/filters/f/add", std::string(1 << 20, 'x'));
  client->send(std::string_view(request).substr(0, request.size() - 20));
  [[maybe_unused]] const auto slow_sender = std::async(std::launch::async, [&] {
    for (int i = 0; i < 20; ++i, std::this_thread::sleep_for(50ms)) client->send("x");
  });
  EXPECT_THAT(client->receive_response(), IsError(408, "no progress"));
}

TEST_P(Connections, HalfClosedClientReceivesReplies) {
  create_filter("f");
  client->send(format_request("POST", "/filters/f/check", make_item_lines(0, 1'000'000)));
  client->shutdown_write();
  EXPECT_EQ(client->receive_response().body.size(), 6'000'014);
}

TEST_P(Connections, ShutdownCompletesInFlightRequest) {
  create_filter("f");
  Client idle(daemon->get_port());
  idle.send_request("GET", "/healthz");
  send_request("POST", "/filters/f/add", {}, "Expect: 100-continue\r\nContent-Length: 1\r\n");
  daemon->get_server().stop();
  EXPECT_EQ(idle.receive_until_close(), "");
  client->send("x");
  EXPECT_EQ(client->receive_response().body, R"({"added":[true]})");
}

TEST_P(Connections, ChurnOfFiltersUnderLoadReturnsValidResponses) {
  std::atomic<bool> is_done = false;
  std::vector<std::jthread> users;
  for (const char* target : {"/filters/f/add", "/filters/f/add", "/filters/f/check"}) {
    users.emplace_back([&, target] {
      Client user(daemon->get_port());
      while (!is_done) {
        EXPECT_THAT(user.send_request("POST", target, make_item_lines(0, 600)).status,
                    ::testing::AnyOf(200, 404));
      }
    });
  }
  for (int i = 0; i < 200; ++i) {
    create_filter(
        "f", {{"item_count", i % 2 == 0 ? 10 : 200'000}, {"seed", std::string(16, '0' + i % 10)}});
    request_json("PUT", "/filters/f/clear");
    request_json("POST", "/filters/f/items", "mine");
    EXPECT_EQ(request_json("GET", "/filters/f/items", "mine")["contains"], true);
    request_json("DELETE", "/filters/f");
  }
  is_done = true;
}

}  // namespace
}  // namespace bloomsrv::testing
