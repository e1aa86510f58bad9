// Requests that are too long for one slice, over both protocols.

#include "support/compare_bytes.hpp"
#include "support/resp_test.hpp"

namespace bloomsrv::testing {
namespace {

constexpr std::size_t long_item_count = 150'000;

class LongBatches : public RespTest {
 protected:
  /// Returns `size` JSON strings that start at "item<first>", each followed by a comma.
  static std::string make_json_elements(std::size_t first, std::size_t size) {
    std::string text;
    for (std::size_t i = first; i < first + size; ++i) text += "\"item" + std::to_string(i) + "\",";
    return text;
  }

  static std::string repeat_text(std::string_view text, std::size_t repeat_count) {
    std::string all;
    while (repeat_count-- != 0) all += text;
    return all;
  }

  std::string send_with_items(std::vector<std::string> arguments, std::size_t first) {
    for (std::size_t i = first; i < first + long_item_count; ++i)
      arguments.push_back("item" + std::to_string(i));
    redis->send(format_command(arguments));
    return redis->receive_reply();
  }
};

INSTANTIATE_FOR_STORES(LongBatches, all_stores);

TEST_P(LongBatches, AnswersPreserveItemOrder) {
  create_filter("f", {{"false_positive_rate", 1e-12}});
  EXPECT_TRUE(compare_bytes(
      send_request("POST", "/filters/f/add", make_item_lines(0, long_item_count) + "item0").body,
      R"({"added":[)" + repeat_text("true,", long_item_count) + "false]}"));
  const std::string special_elements = R"("a,\"]",17)";
  const std::string expected = R"({"contains":[)" + repeat_text("true,", long_item_count / 2) +
                               repeat_text("false,", long_item_count / 2 + 1) + "false]}";
  for (const std::string& body :
       {"[" + make_json_elements(long_item_count / 2, long_item_count) + special_elements + "]",
        "\xef\xbb\xbf{ \"items\":[" + make_json_elements(long_item_count / 2, long_item_count) +
            special_elements + "] }\n"}) {
    const Response response = send_request("POST", "/filters/f/check", body, json_content_type);
    EXPECT_TRUE(compare_bytes(response.body, expected));
    EXPECT_EQ(response.headers.at("content-length"), std::to_string(expected.size()));
  }
  EXPECT_EQ(send_request("POST", "/filters/f/check", "[" + std::string(2 << 20, ' ') + "]",
                         json_content_type)
                .body,
            R"({"contains":[]})");
}

TEST_P(LongBatches, ParseErrorAtEndOfBodyAddsNothing) {
  create_filter("f");
  EXPECT_THAT(send_request("POST", "/filters/f/add", make_item_lines(0, long_item_count) + "\xff"),
              IsError(400, "Line 150001"));
  const std::string start = make_json_elements(0, long_item_count);
  for (const auto& [body, cause] : std::map<std::string, std::string>{
           {"[" + start + "null]", "Item 150001"},
           {"[" + start + "]", "Item 150001"},
           {"[" + start + "1", "not valid JSON"},
           {"[" + start + "1}", "not valid JSON"},
           {"[" + start + "1]]", "not valid JSON"},
           {R"({"items":[)" + start + R"(1],"more":1})", "Unknown field 'more'"}}) {
    EXPECT_THAT(send_request("POST", "/filters/f/add", body, json_content_type),
                IsError(400, cause))
        << cause;
  }
  EXPECT_EQ(get_inserted_count("f"), 0);
}

TEST_P(LongBatches, FullFilterErrorReportsAddedCount) {
  create_filter("f", {{"item_count", 100'000}, {"false_positive_rate", 1e-12}, {"expansion", 0}});
  EXPECT_THAT(send_request("POST", "/filters/f/add", make_item_lines(0, long_item_count)),
              IsError(409, "100000 items went in"));
  EXPECT_TRUE(
      compare_bytes(send_with_items({"BF.MADD", "f"}, 0),
                    "*100001" + repeat_text(" :0", 100'000) + " -ERR non scaling filter is full"));
  EXPECT_THAT(send_request("POST", "/filters/none/check", make_item_lines(0, long_item_count)),
              IsError(404, "not found"));
}

TEST_P(LongBatches, TransactionDoesNotChangeRedisReplies) {
  const std::string all_new = "*150000" + repeat_text(" :1", long_item_count);
  const std::string half_present =
      "*150000" + repeat_text(" :1", long_item_count / 2) + repeat_text(" :0", long_item_count / 2);
  EXPECT_TRUE(compare_bytes(send_with_items({"BF.MEXISTS", "f"}, 0),
                            "*150000" + repeat_text(" :0", long_item_count)));
  EXPECT_TRUE(
      compare_bytes(send_with_items({"BF.INSERT", "f", "ERROR", "1e-12", "ITEMS"}, 0), all_new));
  EXPECT_TRUE(
      compare_bytes(send_with_items({"BF.MEXISTS", "f"}, long_item_count / 2), half_present));
  send_command("MULTI");
  send_with_items({"BF.INSERT", "g", "ERROR", "1e-12", "ITEMS"}, 0);
  send_with_items({"BF.MEXISTS", "g"}, long_item_count / 2);
  EXPECT_TRUE(compare_bytes(send_command("EXEC"), "*2 " + all_new + " " + half_present));
  EXPECT_THAT(send_with_items({"DEL"}, 0), HasSubstr("100,000 keys"));
}

TEST_P(LongBatches, KeyEnumerationListsEveryFilterOnce) {
  constexpr int filter_count = 10'000;
  std::string commands;
  for (int i = 0; i < filter_count; ++i) commands += "BF.ADD k" + std::to_string(i) + " x\r\n";
  redis->send(commands + "KEYS k*\r\nMULTI\r\nKEYS k*\r\nEXEC\r\n");
  redis->receive_bytes(4 * filter_count);
  const std::string listed = redis->receive_reply();
  EXPECT_THAT(listed, ::testing::StartsWith("*10000 $2 k0 $2 k1 $3 k10 "));
  redis->receive_bytes(std::string_view("+OK\r\n+QUEUED\r\n").size());
  EXPECT_TRUE(compare_bytes(redis->receive_reply(), "*1 " + listed));
  std::size_t scanned_count = 0;
  std::string cursor = "0";
  do {
    std::istringstream reply(send_command("SCAN " + cursor + " COUNT 1000000"));
    std::string ignored;
    reply >> ignored >> ignored >> cursor;
    scanned_count += std::ranges::count(reply.str(), 'k');
  } while (cursor != "0");
  EXPECT_EQ(scanned_count, filter_count);
}

}  // namespace
}  // namespace bloomsrv::testing
