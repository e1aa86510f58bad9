#include "support/daemon_test.hpp"

namespace bloomsrv::testing {
namespace {

using namespace std::string_literals;

class ItemCalls : public DaemonTest {
 protected:
  void SetUp() override {
    restart_daemon();
    create_filter("f");
  }

  json check_batch(std::string_view body, std::string_view headers = {}) {
    return request_json("POST", "/filters/f/check", body, headers)["contains"];
  }
};

INSTANTIATE_FOR_STORES(ItemCalls, all_stores);

TEST_P(ItemCalls, AllEncodingsDecodeToSameItem) {
  EXPECT_EQ(request_json("POST", "/filters/f/items", " a\n\0\xff"s, json_content_type)["message"],
            "Item ' a\n\0\uFFFD' inserted into filter 'f'"s);
  for (const char* query : {"item=+a%0A%00%ff", "item=20610a00FF&encoding=hex",
                            "encoding=base64&item=IGEKAP8=", "encoding=base64&item=IGEKAP8"}) {
    EXPECT_EQ(request_json("GET", "/filters/f/items?"s + query)["contains"], true) << query;
  }
  EXPECT_EQ(request_json("POST", "/filters/f/check?encoding=hex", "20610a00ff\n61")["contains"],
            json({true, false}));
  request_json("POST", "/filters/f/items", "");
  EXPECT_EQ(request_json("GET", "/filters/f/items?item=")["contains"], true);
}

TEST_P(ItemCalls, MissingOrMalformedItemIsRejected) {
  EXPECT_THAT(send_request("GET", "/filters/f/items"), IsError(400, "proxy"));
  EXPECT_THAT(send_request("GET", "/filters/f/items?item=a", "b"), IsError(400, "not both"));
  EXPECT_THAT(send_request("GET", "/filters/f/items?item=a&b=c"), IsError(400, "'b'"));
  EXPECT_THAT(send_request("GET", "/filters/f/items?item=a&item=b"), IsError(400, "twice"));
  EXPECT_THAT(send_request("GET", "/filters/f/items?item=abc&encoding=hex"), IsError(400, "hex"));
  EXPECT_THAT(send_request("GET", "/filters/f/items?item=a+b=&encoding=base64"),
              IsError(400, "%2B"));
}

TEST_P(ItemCalls, LineBodyMatchesEquivalentJsonBody) {
  EXPECT_EQ(request_json("POST", "/filters/f/add",
                         "\xef\xbb\xbf"
                         "a\r\n b \né\"\na\n123456789012345678901\n\n\r\n")["added"],
            json({true, true, true, false, true}));
  EXPECT_EQ(
      check_batch("\xef\xbb\xbf"
                  R"( { "items" : [ "a" , " b ", "\u00e9\"", 123456789012345678901 , "b", -1] } )",
                  json_content_type),
      json({true, true, true, true, false, false}));
  EXPECT_EQ(check_batch(R"(["a",""])", "Content-Type: Application/JSON; charset=utf-8\r\n"),
            json({true, false}));
  EXPECT_EQ(check_batch("[]", json_content_type), json::array());
  EXPECT_EQ(check_batch(""), json::array());
}

TEST_P(ItemCalls, InvalidLineBodyAddsNothing) {
  for (const auto& [body, cause] :
       std::map<std::string, std::string>{{make_item_lines(0, 500) + "\nb", "Line 501 is empty"},
                                          {"a\ncaf\xe9\n", "Line 2 is not UTF-8"},
                                          {"\xff\xfe"
                                           "a\0\n\0"s,
                                           "charset"},
                                          {"a\0\n\0"s, "NUL"},
                                          {"\x1f\x8b\x08", "gzip"},
                                          {"a\rb\r", "carriage return"}}) {
    EXPECT_THAT(send_request("POST", "/filters/f/add", body), IsError(400, cause));
  }
  EXPECT_EQ(get_inserted_count("f"), 0);
}

TEST_P(ItemCalls, InvalidJsonBodyAddsNothing) {
  for (const char* body : {"",
                           "[",
                           R"(["a",])",
                           R"(["a" "b"])",
                           R"(["a"]x)",
                           R"(["a"][])",
                           R"(["a",1.5])",
                           R"(["a",01])",
                           R"(["a",null])",
                           R"([["a"]])",
                           "{}",
                           R"({"items":"a"})",
                           "7",
                           R"({"items":["a"],"b":1})",
                           R"(["\ud800"])",
                           R"(["\q"])",
                           R"(["a":"b"])",
                           R"({"items":["a":"lost"],"b"]})",
                           "[1\x01]",
                           R"({"items":["a"]}})",
                           R"({"items":["a"})",
                           "[\"\xff\"]"}) {
    EXPECT_THAT(send_request("POST", "/filters/f/add", body, json_content_type), IsError(400, ""))
        << body;
  }
  EXPECT_EQ(get_inserted_count("f"), 0);
}

TEST_P(ItemCalls, UnsupportedMediaTypeAddsNothing) {
  EXPECT_THAT(send_request("POST", "/filters/f/add", "a",
                           "Content-Type: application/x-www-form-urlencoded\r\n"),
              IsError(415, "--data-binary"));
  EXPECT_THAT(send_request("POST", "/filters/f/add", "a", "Content-Encoding: gzip\r\n"),
              IsError(415, "gzip"));
  EXPECT_THAT(send_request("PUT", "/filters/f/load", "a",
                           "Content-Type: application/x-www-form-urlencoded\r\n"),
              IsError(415, "curl -T"));
  EXPECT_EQ(get_inserted_count("f"), 0);
}

TEST_P(ItemCalls, SizeLimitsAreExact) {
  std::string item(2 << 20, 'x');
  request_json("POST", "/filters/f/items", item);
  EXPECT_EQ(check_batch(item + "\r\n"), json({true}));
  item += 'x';
  EXPECT_THAT(send_request("POST", "/filters/f/items", item), IsError(413, "2 MiB"));
  const std::string hex(4 << 20, 'a');
  request_json("POST", "/filters/f/items?encoding=hex", hex);
  EXPECT_THAT(
      Client(daemon->get_port()).send_request("POST", "/filters/f/items?encoding=hex", hex + "aa"),
      IsError(413, "2 MiB"));
  EXPECT_THAT(send_request("POST", "/filters/f/add", "a\n" + item + "\n" + make_item_lines(0, 500)),
              IsError(413, "Line 2 exceeds"));
  std::string batch;
  for (int i = 0; i < 32; ++i) batch += std::string((1 << 20) - 1, 'y') + '\n';
  EXPECT_EQ(check_batch(batch).size(), 32);
  EXPECT_THAT(send_request("POST", "/filters/f/check", batch + 'y'), IsError(413, "32 MiB"));
  reconnect_http();
  EXPECT_THAT(send_request("PUT", "/filters/f/load", "a\n" + item + item),
              IsError(413, "1 item went in"));
}

TEST_P(ItemCalls, FullFilterErrorReportsAddedCount) {
  create_filter("fixed", {{"item_count", 3}, {"expansion", 0}});
  EXPECT_THAT(send_request("POST", "/filters/fixed/add", "a\nb\na\nc\nd"),
              IsError(409, "4 items went in"));
  client->send(format_request("POST", "/filters/fixed/items?item=e") +
               format_request("POST", "/filters/fixed/items?item=c"));
  EXPECT_THAT(client->receive_response(), IsError(409, "full"));
  EXPECT_THAT(client->receive_response().body, HasSubstr(R"("added":false)"));
}

TEST_P(ItemCalls, LoadRequiresColumnForCsv) {
  const std::string table = "Rank,Site\r\n1,a.example\r\n2,b.example\r\n";
  EXPECT_THAT(Client(daemon->get_port()).send_request("PUT", "/filters/f/load", table),
              IsError(400, "column=NAME"));
  EXPECT_THAT(Client(daemon->get_port())
                  .send_request("PUT", "/filters/f/load", table, "Content-Type: text/csv\r\n"),
              IsError(400, "1 'Rank', 2 'Site'"));
  EXPECT_THAT(send_request("PUT", "/filters/f/load?charset=klingon", table),
              IsError(400, "charset"));
  EXPECT_EQ(get_inserted_count("f"), 0);
  EXPECT_EQ(request_json("PUT", "/filters/f/load?column=site", table),
            json({{"items", 2},
                  {"added", 2},
                  {"skipped", 1},
                  {"first", "a.example"},
                  {"skipped_by_reason", {{"header", 1}}}}));
  EXPECT_EQ(
      request_json("PUT", "/filters/f/load", R"(["a.example",7])", json_content_type)["added"], 1);

  // A small compressed body that expands to many batches of lines.
  const std::string compressed =
      compress_with("gzip", make_item_lines(0, 150'000) + std::string(3'000'000, '\n') + "last");
  for (const char* headers : {"", "Content-Encoding: gzip\r\n"}) {
    EXPECT_EQ(request_json("PUT", "/filters/f/load", compressed, headers)["items"], 150'001);
  }
  EXPECT_EQ(check_batch("b.example\n7\nitem149999\nlast\nSite"),
            json({true, true, true, true, false}));
  EXPECT_THAT(
      Client(daemon->get_port())
          .send_request("PUT", "/filters/f/load", compressed.substr(0, compressed.size() - 1)),
      IsError(400, "truncated"));
  EXPECT_THAT(send_request("PUT", "/filters/f/load", compress_with("zstd", table)),
              IsError(400, "zstd; the server unpacks only gzip, so send it with: bloomsrv load"));
}

TEST_P(ItemCalls, LoadAddsItemsUpToFirstInvalidLine) {
  const std::string lines = make_item_lines(0, 200'000);
  EXPECT_EQ(request_json("PUT", "/filters/f/load", lines + "\n\nitem7\r\nlast"),
            json({{"items", 200'002},
                  {"added", 200'001},
                  {"skipped", 2},
                  {"first", "item0"},
                  {"skipped_by_reason", {{"blank", 2}}}}));
  EXPECT_EQ(check_batch(lines), json(std::vector(200'000, true)));
  const Response rejected =
      send_request("POST", "/filters/f/load", lines + "good\n\xe9\nnever\n" + lines);
  EXPECT_THAT(rejected, IsError(400, "Line 200002 "));
  EXPECT_THAT(rejected, IsError(400, "200001 items went in"));
  reconnect_http();
  EXPECT_EQ(check_batch("good\nnever"), json({true, false}));
  client->send(format_request("PUT", "/filters/f/load", {}, "Transfer-Encoding: chunked\r\n") +
               "zz\r\n\r\n");
  EXPECT_THAT(client->receive_response(), IsError(400, "bad chunk; 0 items went in"));
}

}  // namespace
}  // namespace bloomsrv::testing
