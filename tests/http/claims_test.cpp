// Claims through the REST API and the Redis protocol.

#include "support/resp_test.hpp"

namespace bloomsrv::testing {
namespace {

class ClaimCalls : public RespTest {
 protected:
  void SetUp() override {
    RespTest::SetUp();
    create_filter("f");
  }

  /// Returns the statuses, separated by spaces. `target` is the id with any query.
  std::string claim_lines(const std::string& target, const std::string& lines,
                          const std::string& name = "f") {
    const std::vector<std::string> statuses =
        request_json("PUT", "/filters/" + name + "/claims/" + target, lines)["status"];
    return fmt::to_string(fmt::join(statuses, " "));
  }

  std::uint64_t get_metric(const std::string& name) {
    const std::string page = send_request("GET", "/metrics").body;
    const std::string prefix = "\nbloomsrv_" + name + " ";
    return std::stoull(page.substr(page.find(prefix) + prefix.size()));
  }
};

using ClaimArguments = ClaimCalls;

INSTANTIATE_FOR_STORES(ClaimCalls, all_stores);
INSTANTIATE_FOR_STORES(ClaimArguments, memory_store_only);

TEST_P(ClaimCalls, BothProtocolsShareClaims) {
  request_json("POST", "/filters/f/add", "old");
  EXPECT_EQ(claim_lines("one%2F1", "old\na\nb\na\nold"),
            "seen claimed claimed duplicate duplicate");
  expect_replies({{"BF.CLAIM f two 60000 a old c c", "*4 +busy +seen +claimed +duplicate"},
                  {"BF.CLAIM f one/1 60000 a c", "*2 +claimed +busy"},
                  {"BF.EXISTS f a", ":0"},
                  {"BF.ADD f a", ":1"},
                  {"BF.RELEASE f one/1", ":1"},
                  {"BF.RELEASE f one/1", ":0"}});
  EXPECT_EQ(request_json("PUT", "/filters/f/claims/two", R"({"items":["a","b"]})",
                         json_content_type)["status"],
            json({"seen", "claimed"}));
  EXPECT_EQ(claim_lines("two", ""), "");
  EXPECT_EQ(send_request("DELETE", "/filters/f/claims/two").body, R"({"released":2})");
}

TEST_P(ClaimCalls, MetricsCountEachEndOfAClaim) {
  const std::uint64_t filter_bytes = get_metric("memory_used_bytes");
  claim_lines("added", "a\nb");
  claim_lines("released", "c");
  EXPECT_EQ(get_metric("claims_open"), 2);
  EXPECT_EQ(get_metric("claimed_items"), 3);
  EXPECT_EQ(get_metric(R"(adds_total{result="repeated"})"), 0);
  expect_replies({{"BF.MADD f a b", "*2 :1 :1"}, {"BF.RELEASE f released", ":1"}});
  claim_lines("expired?lease_seconds=0.01", "d");
  // No other request arrives, so the server must expire the claim by itself.
  EXPECT_TRUE(wait_until([&] { return get_metric("claims_open") == 0; }));
  for (const std::string end : {"completed", "released", "expired"})
    EXPECT_EQ(get_metric("claims_" + end + "_total"), 1) << end;
  EXPECT_EQ(get_metric("memory_used_bytes"), filter_bytes);
}

TEST_P(ClaimCalls, TransactionClaimsAndAddsInOrder) {
  expect_replies({{"MULTI", "+OK"},
                  {"BF.CLAIM f one 60000 a b", "+QUEUED"},
                  {"BF.ADD f a", "+QUEUED"},
                  {"RENAME f g", "+QUEUED"},
                  {"BF.CLAIM g two 60000 a b", "+QUEUED"},
                  {"BF.RELEASE g one", "+QUEUED"},
                  {"EXEC", "*5 *2 +claimed +claimed :1 +OK *2 +seen +busy :1"}});
}

TEST_P(ClaimCalls, LargestClaimIsAtomicAndSurvivesRestart) {
  const std::string lines = make_item_lines(0, 100'000);
  EXPECT_THAT(send_request("PUT", "/filters/f/claims/one", lines + "extra"),
              IsError(413, "at most 100,000 items"));
  EXPECT_THAT(claim_lines("one", lines), ::testing::EndsWith("claimed claimed"));
  EXPECT_THAT(send_request("PUT", "/filters/f/claims/one", "extra"), IsError(413, "100,000"));
  if (!options.in_memory) {
    EXPECT_EQ(send_command("SAVE"), "+OK");
    restart_daemon();
  }
  EXPECT_EQ(claim_lines("two", "item0\nitem99999\nextra"), "busy busy claimed");
  EXPECT_EQ(get_metric("claimed_items"), 100'001);
}

TEST_P(ClaimCalls, ConcurrentConsumersHandleEachItemOnce) {
  constexpr std::size_t item_count = 1000;
  std::vector<std::atomic<int>> handled_counts(item_count);
  const auto consume = [&](const std::string& id) {
    Client consumer(daemon->get_port());
    for (std::size_t first = 0; first < item_count; first += 50) {
      const json statuses = json::parse(
          consumer.send_request("PUT", "/filters/f/claims/" + id, make_item_lines(first, 50))
              .body)["status"];
      std::string handled_lines;
      for (std::size_t i = 0; i < statuses.size(); ++i) {
        if (statuses[i] != "claimed") continue;
        ++handled_counts[first + i];
        handled_lines += make_item_lines(first + i, 1);
      }
      consumer.send_request("POST", "/filters/f/add", handled_lines);
    }
  };
  std::vector<std::jthread> threads;
  for (const char* id : {"a", "b", "c", "d"}) threads.emplace_back(consume, id);
  EXPECT_EQ(send_command("SAVE") == "+OK", !options.in_memory);
  threads.clear();
  EXPECT_EQ(std::count(handled_counts.begin(), handled_counts.end(), 1), item_count);
  EXPECT_EQ(get_metric("claims_open"), 0);
}

TEST_P(ClaimArguments, LongRedisCommandIsLimitedTo100000Items) {
  std::vector<std::string> words{"BF.CLAIM", "f", "one", "60000"};
  for (int i = 0; i < 100'000; ++i) words.push_back(std::to_string(i));
  redis->send(format_command(words));
  EXPECT_THAT(redis->receive_reply(), ::testing::StartsWith("*100000 +claimed"));
  words.emplace_back("0");
  redis->send(format_command(words));
  EXPECT_THAT(redis->receive_reply(), HasSubstr("at most 100,000 items"));
  EXPECT_EQ(send_command("BF.RELEASE f one"), ":100000");
}

TEST_P(ClaimArguments, InvalidArgumentsAreRefused) {
  for (const std::string lease : {"0", "0.0009", "-1", "86400.1", "nan", "inf", "1s", ""}) {
    EXPECT_THAT(send_request("PUT", "/filters/f/claims/a?lease_seconds=" + lease, "x"),
                IsError(400, "from 0.001 to 86400"))
        << lease;
  }
  const std::string long_id(129, 'i');
  for (const char* method : {"PUT", "DELETE"}) {
    for (const std::string& id : {long_id, std::string()})
      EXPECT_THAT(send_request(method, "/filters/f/claims/" + id), IsError(400, "1 to 128 bytes"));
    EXPECT_THAT(send_request(method, "/filters/none/claims/a"), IsError(404, "'none' not found"));
    EXPECT_THAT(send_request(method, "/filters/f/claims/a/b"), IsError(404, "No such route"));
  }
  EXPECT_THAT(send_request("POST", "/filters/f/claims/a", "x"), IsError(405, "PUT, DELETE"));
  expect_replies({{"BF.CLAIM f a 0 x", "-ERR lease_ms must be..."},
                  {"BF.CLAIM f a 86400001 x", "-ERR lease_ms must be..."},
                  {"BF.CLAIM f a 1000", "-ERR wrong number..."},
                  {"BF.CLAIM f " + long_id + " 1000 x", "-ERR a claim id must be..."},
                  {"BF.CLAIM none a 1000 x", "-ERR not found; create the filter with..."},
                  {"BF.RELEASE none a", "-ERR not found"},
                  {"DBSIZE", ":1"}});
  EXPECT_EQ(claim_lines(long_id.substr(1) + "?lease_seconds=86400", "x"), "claimed");
}

TEST_P(ClaimArguments, ItemTypeDecidesWhichItemsAreEqual) {
  create_filter("hosts", {{"item_type", "domain"}});
  request_json("POST", "/filters/hosts/add", "example.com");
  EXPECT_THAT(send_request("PUT", "/filters/hosts/claims/one", "free.org\na..b"),
              IsError(400, "Item 2, "));
  EXPECT_EQ(claim_lines("two", "EXAMPLE.com.\na.example.com\nA.example.com\nfree.org", "hosts"),
            "seen claimed duplicate claimed");
  create_filter("digests", {{"item_type", "hex"}});
  EXPECT_EQ(claim_lines("one", "AB12", "digests"), "claimed");
  EXPECT_EQ(claim_lines("two?encoding=hex", "ab12", "digests"), "busy");
}

}  // namespace
}  // namespace bloomsrv::testing
