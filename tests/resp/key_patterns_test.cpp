// KEYS and SCAN over many or long keys, and the pattern matcher behind them.

#include <fnmatch.h>

#include <ctime>
#include <random>
#include <set>
#include <sstream>

#include "operations/key_pattern.hpp"
#include "support/resp_test.hpp"

namespace bloomsrv::testing {
namespace {

TEST(KeyPattern, AgreesWithFnmatch) {
  const std::pair<const char*, const char*> tokens[] = {
      {"a", "a"},    {"b", "b"},     {"?", "c"}, {"[ab]", "b"},
      {"[^a]", "c"}, {"[a-c]", "b"}, {"*", ""},  {"*", "ab"}};
  std::mt19937 random(1);
  std::size_t match_count = 0;
  constexpr std::size_t round_count = 2000;
  for (std::size_t round = 0; round < round_count; ++round) {
    std::string pattern;
    std::string key;
    // Up to four words of states.
    for (std::size_t length = random() % (round % 2 == 0 ? 8 : 280); length != 0; --length) {
      const auto& [token, text] = tokens[random() % std::size(tokens)];
      pattern += token;
      key += text;
    }
    if (!key.empty() && random() % 4 != 0) key.replace(random() % key.size(), 1, random() % 2, 'a');
    const bool expected = fnmatch(pattern.c_str(), key.c_str(), 0) == 0;
    ASSERT_EQ(engine::KeyPattern(pattern).matches(key), expected) << pattern << " on " << key;
    match_count += expected ? 1 : 0;
  }
  EXPECT_GT(match_count, round_count / 10);
  EXPECT_LT(match_count, round_count * 9 / 10);
}

TEST(KeyPattern, NearMatchesDoNotTakeQuadraticTime) {
  const std::string key(200'000, '0');
  const auto measure_cpu_time = [&](const std::string& pattern) {
    const std::clock_t start = std::clock();
    EXPECT_FALSE(engine::KeyPattern(pattern).matches(key));
    return std::clock() - start;
  };
  // With backtracking the ratio is about 500, and with 8 words of states it is at most 8.
  EXPECT_LT(measure_cpu_time("*" + std::string(500, '0') + "z*"), 60 * measure_cpu_time("*z*"));
}

class RespLongKeys : public RespTest {
 protected:
  static constexpr std::size_t key_count = 600;

  void SetUp() override {
    RespTest::SetUp();
    std::vector<std::pair<std::string, std::string>> adds;
    for (std::size_t i = 0; i < key_count; ++i) {
      const std::string key = fmt::format("{:01000}", i);
      adds.emplace_back("BF.ADD " + key + " x", ":1");
      all_keys_reply += " $1000 " + key;
    }
    expect_replies(adds);
  }

  std::string all_keys_reply = fmt::format("*{}", key_count);
};

INSTANTIATE_FOR_STORES(RespLongKeys, local_stores);

TEST_P(RespLongKeys, ScanSplitsAPageWithoutLosingKeys) {
  std::multiset<std::string> keys;
  std::size_t page_count = 0;
  for (std::string cursor = "0"; page_count == 0 || cursor != "0"; ++page_count) {
    std::istringstream reply(send_command("SCAN " + cursor + " COUNT 4096"));
    std::string header;
    reply >> header >> header >> cursor >> header;
    for (std::string key; reply >> header >> key;) keys.insert(key);
  }
  EXPECT_GT(page_count, 1);
  EXPECT_EQ(keys.size(), key_count);
  EXPECT_EQ(std::set(keys.begin(), keys.end()).size(), key_count);
}

TEST_P(RespLongKeys, ConcurrentKeysRepliesAreComplete) {
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      Client connection(daemon->get_resp_port());
      connection.send("KEYS *\r\nMULTI\r\nKEYS *\r\nEXEC\r\n");
      EXPECT_TRUE(connection.receive_reply() == all_keys_reply);
      EXPECT_EQ(connection.receive_reply(), "+OK");
      EXPECT_EQ(connection.receive_reply(), "+QUEUED");
      EXPECT_TRUE(connection.receive_reply() == "*1 " + all_keys_reply);
    });
  }
}

TEST_P(RespLongKeys, DisconnectedClientsReleaseTheListingBudget) {
  for (int i = 0; i < 20; ++i) Client(daemon->get_resp_port()).send("KEYS *\r\n");
  EXPECT_TRUE(send_command("KEYS *") == all_keys_reply);
}

}  // namespace
}  // namespace bloomsrv::testing
