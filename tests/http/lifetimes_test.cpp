#include "support/resp_test.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

class Lifetimes : public RespTest {
 protected:
  Lifetimes() { options.clock = clock.make_engine_clock(); }

  /// Advances the clock. With a durable store, the daemon is stopped meanwhile and then restarted.
  void advance_clock(Time milliseconds) {
    if (!options.in_memory) stop_daemon();
    clock.advance(milliseconds);
    if (!options.in_memory) SetUp();
  }

  TestClock clock;
};

INSTANTIATE_FOR_STORES(Lifetimes, local_stores);

TEST_P(Lifetimes, WindowItemExpiresUnlessRenewed) {
  create_filter("w", {{"window_seconds", 100}});
  EXPECT_EQ(send_command("BF.RESERVE r 1e-9 1000 WINDOW 100"), "+OK");
  EXPECT_EQ(request_json("GET", "/filters/r")["window_seconds"], 100);
  request_json("POST", "/filters/w/add", "once\ntwice");
  send_command("BF.ADD r once");
  advance_clock(100'000);
  EXPECT_EQ(request_json("POST", "/filters/w/add", "twice")["added"], json::array({false}));
  EXPECT_EQ(send_command("BF.EXISTS r once"), ":1");
  advance_clock(30'000);
  EXPECT_EQ(send_command("BF.MEXISTS w once twice"), "*2 :0 :1");
  EXPECT_EQ(request_json("GET", "/filters/r")["inserted"], 0);
  clock.wall -= 500'000;
  send_command("BF.ADD r back");
  advance_clock(70'000);
  EXPECT_EQ(send_command("BF.EXISTS w twice"), ":1");
  EXPECT_EQ(send_command("BF.EXISTS r back"), ":1");
}

TEST_P(Lifetimes, InvalidWindowSettingsAreRejected) {
  EXPECT_THAT(send_request("PUT", "/filters/x",
                           R"({"item_count":9,"hash_count":9,"window_seconds":5,"expansion":0})"),
              IsError(400, "expansion"));
  EXPECT_THAT(send_request("PUT", "/filters/x",
                           R"({"item_count":1e12,"hash_count":40,"window_seconds":5})"),
              IsError(507, "--max-memory"));
}

TEST_P(Lifetimes, RepeatedItemIsNewOncePerWindowWithoutRenewal) {
  create_filter("w", {{"window_seconds", 100}, {"renew", false}});
  expect_replies({{"BF.RESERVE r 1e-9 1000 WINDOW 100 NORENEW", "+OK"},
                  {"BF.RESERVE x 0.1 9 NORENEW", "-ERR NORENEW goes with WINDOW"}});
  EXPECT_EQ(request_json("GET", "/filters/r")["renew"], false);
  for (int step = 0; step < 7; ++step, advance_clock(45'000)) {
    EXPECT_EQ(request_json("POST", "/filters/w/items", "page")["added"], step % 3 == 0) << step;
    EXPECT_EQ(send_command("BF.ADD r page"), step % 3 == 0 ? ":1" : ":0") << step;
  }
}

TEST_P(Lifetimes, FilterExpiresAtItsDeadline) {
  create_filter("f", {{"ttl_seconds", 10}});
  create_filter("kept");
  advance_clock(9999);
  EXPECT_EQ(request_json("GET", "/filters/f")["ttl_seconds"], 1);
  expect_replies({{"PTTL f", ":1"},
                  {"TTL kept", ":-1"},
                  {"TTL none", ":-2"},
                  {"PERSIST kept", ":0"},
                  {"EXPIRE none 5", ":0"},
                  {"EXPIRE kept 5 XX", ":0"},
                  {"EXPIRE kept 5", ":1"},
                  {"PEXPIRE kept 4000 GT", ":0"},
                  {"TTL kept", ":5"},
                  {"PERSIST kept", ":1"},
                  {"EXPIRE kept x", "-ERR value is not..."},
                  {"EXPIRE kept 9223372036854775807", "-ERR invalid expire time"},
                  {"RENAME f g", "+OK"}});
  advance_clock(1);
  EXPECT_EQ(request_json("GET", "/filters").size(), 1);
  advance_clock(60'000);
  expect_replies(
      {{"BF.ADD g x", ":1"}, {"TTL g", ":-1"}, {"EXPIRE kept -1", ":1"}, {"EXISTS kept", ":0"}});
}

TEST_P(Lifetimes, ExpiryFreesMemoryWithoutRequests) {
  create_filter("w", {{"window_seconds", 1}, {"item_count", 10}});
  const std::uint64_t initial_bytes = daemon->get_store().get_catalog().get_used_bytes();
  create_filter("f", {{"ttl_seconds", 1}, {"item_count", 100'000}});
  request_json("POST", "/filters/w/add", make_item_lines(0, 1000));
  clock.advance(1300);
  ASSERT_TRUE(wait_until(
      [&] { return daemon->get_store().get_catalog().get_used_bytes() == initial_bytes; }));
  EXPECT_EQ(send_command("DBSIZE"), ":1");
}

}  // namespace
}  // namespace bloomsrv::testing
