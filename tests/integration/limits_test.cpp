// Tests documented limits at the boundary and one past it. The other limits are tested with the
// calls that they apply to.

#include "support/resp_test.hpp"

namespace bloomsrv::testing {
namespace {

using StatedLimits = RespTest;

INSTANTIATE_FOR_STORES(StatedLimits, memory_store_only);

TEST_P(StatedLimits, CreateBodyIsLimitedTo64KiB) {
  std::string body = R"({"item_count":1,"hash_count":1})";
  body.resize(64 << 10, ' ');
  EXPECT_EQ(send_request("PUT", "/filters/f", body).status, 201);
  EXPECT_THAT(send_request("PUT", "/filters/f", body + " "), IsError(413, "64 KiB"));
}

TEST_P(StatedLimits, CreateBodyIsLimitedTo16NestingLevels) {
  const auto make_nested_json = [](int depth) {
    return R"({"seed":)" + std::string(depth - 1, '[') + std::string(depth - 1, ']') + "}";
  };
  EXPECT_THAT(send_request("PUT", "/filters/f", make_nested_json(16)), IsError(400, "item_count"));
  EXPECT_THAT(send_request("PUT", "/filters/f", make_nested_json(17)), IsError(400, "16 levels"));
}

TEST_P(StatedLimits, SettingsOutsideTheirRangeAreRejected) {
  const std::vector<std::tuple<std::string, std::string, std::string>> boundaries{
      {"hash_count=1&item_count=", "1", "0"},
      {"hash_count=1&item_count=", "1099511627776", "1099511627777"},
      {"item_count=9&false_positive_rate=", "1e-15", "0.99e-15"},
      {"item_count=9&false_positive_rate=", "0.999999", "1"},
      {"item_count=9&hash_count=", "1", "0"},
      {"item_count=9&hash_count=", "50", "51"},
      {"item_count=9&hash_count=1&expansion=", "0", "-1"},
      {"item_count=9&hash_count=1&expansion=", "32768", "32769"}};
  for (const auto& [query_prefix, valid_value, invalid_value] : boundaries) {
    EXPECT_EQ(send_request("GET", fmt::format("/plan?{}{}", query_prefix, valid_value)).status, 200)
        << query_prefix << valid_value;
    const std::size_t field_offset = query_prefix.rfind('&') + 1;
    EXPECT_THAT(
        send_request("GET", fmt::format("/plan?{}{}", query_prefix, invalid_value)),
        IsError(400, query_prefix.substr(field_offset, query_prefix.size() - field_offset - 1)));
  }
}

TEST_P(StatedLimits, ChunkedMetadataIsLimitedTo16KiB) {
  create_filter("f");
  const auto send_chunked_request = [&](std::size_t extension, std::size_t trailers) {
    reconnect_http();
    client->send(format_request("POST", "/filters/f/items", {}, "Transfer-Encoding: chunked\r\n") +
                 "1;" + std::string(extension - 1, 'e') +
                 "\r\na\r\n0\r\nT: " + std::string(trailers - 7, 't') + "\r\n\r\n");
    return client->receive_response();
  };
  EXPECT_EQ(send_chunked_request(16 << 10, 16 << 10).status, 200);
  EXPECT_THAT(send_chunked_request((16 << 10) + 1, 8), IsError(413, "extensions"));
  EXPECT_THAT(send_chunked_request(2, (16 << 10) + 1), IsError(431, "trailers"));
}

TEST_P(StatedLimits, RedisCommandIsLimitedTo32MiB) {
  const auto format_echo_command = [](std::size_t size) {
    return format_command(
        {"ECHO",
         std::string(size - std::string_view("*2\r\n$4\r\nECHO\r\n$12345678\r\n\r\n").size(),
                     'x')});
  };
  redis->send(format_echo_command(32 << 20));
  EXPECT_EQ(redis->receive_reply()[0], '$');
  redis->send(format_echo_command((32 << 20) + 1).substr(0, 100));
  EXPECT_THAT(redis->receive_reply(), HasSubstr("32 MiB"));
}

}  // namespace
}  // namespace bloomsrv::testing
