#include "support/daemon_test.hpp"

namespace bloomsrv::testing {
namespace {

using Filters = DaemonTest;

INSTANTIATE_FOR_STORES(Filters, all_stores);

TEST_P(Filters, BasicRoutesReturnExactBodies) {
  const Response created = send_request(
      "POST", "/filters", R"({"name":"users","item_count":1e3,"false_positive_rate":0.01})");
  const std::string id = json::parse(created.body)["id"];
  EXPECT_EQ(created.status, 200);
  EXPECT_THAT(id, ::testing::MatchesRegex("[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab].{16}"));
  EXPECT_EQ(created.body, R"({"id":")" + id + R"(","name":"users","message":"Filter created"})");
  EXPECT_EQ(send_request("POST", "/filters/users/items", "ann").body,
            R"({"message":"Item 'ann' inserted into filter 'users'","added":true})");
  EXPECT_EQ(request_json("POST", "/filters/users/items?item=ann")["added"], false);
  EXPECT_EQ(send_request("GET", "/filters/users/items", "ann").body,
            R"({"contains":true,"message":"Item 'ann' may have been seen by filter 'users'"})");
  EXPECT_EQ(send_request("PUT", "/filters/users/clear").body,
            R"({"message":"Filter 'users' has been cleared"})");
  EXPECT_EQ(send_request("GET", "/filters/users/items?item=ann").body,
            R"({"contains":false,"message":"Item 'ann' cannot have been seen by filter 'users'"})");
  const json listed = request_json("GET", "/filters").at(0);
  EXPECT_EQ(listed, request_json("GET", "/filters/users"));
  EXPECT_EQ(listed["id"], id);
  EXPECT_EQ(listed["config"], "False positive rate: 0.01");
  EXPECT_EQ(listed.size(), 16);
  EXPECT_EQ(send_request("DELETE", "/filters/" + id).body,
            R"({"message":"Filter 'users' has been deleted"})");
  EXPECT_EQ(send_request("GET", "/filters").body, "[]");
}

TEST_P(Filters, MissingFilterReturnsSame404OnEveryRoute) {
  for (const auto& [method, path_suffix] : {std::pair{"GET", ""},
                                            {"DELETE", ""},
                                            {"PUT", "/clear"},
                                            {"PUT", "/watch"},
                                            {"GET", "/items"},
                                            {"POST", "/items"},
                                            {"POST", "/add"},
                                            {"POST", "/check"},
                                            {"PUT", "/load"}}) {
    reconnect_http();
    const Response response = send_request(method, std::string("/filters/no") + path_suffix, "x");
    EXPECT_EQ(response.status, 404);
    EXPECT_EQ(response.body, R"({"error":"Filter 'no' not found"})");
  }
}

TEST_P(Filters, CompatRepliesMatchRustServer) {
  const std::string body = R"({"name":"f","item_count":9,"hash_count":5})";
  request_json("POST", "/filters", body);
  EXPECT_THAT(send_request("POST", "/filters", body), IsError(400, "'f', name is already in use"));
  request_json("DELETE", "/filters/f");
  options.compat_replies = true;
  restart_daemon();
  const Response created = send_request("POST", "/filters", body);
  EXPECT_EQ(created.status, 201);
  EXPECT_EQ(json::parse(created.body)["message"], "Filter 'f' created");
  EXPECT_EQ(send_request("POST", "/filters", body).status, 409);
  EXPECT_EQ(request_json("POST", "/filters/f/items", "x")["response"],
            "Item 'x' inserted into filter 'f'");
}

TEST_P(Filters, DescriptionReportsEffectiveSettings) {
  create_filter(
      "a", {{"false_positive_rate", 1.5e-15}, {"hash_count", 3}, {"seed", "00000000000000Ff"}});
  create_filter("b", {{"false_positive_rate", nullptr}, {"hash_count", 5}});
  EXPECT_EQ(request_json("GET", "/filters/a")["config"], "False positive rate: 0.0000000000000015");
  EXPECT_EQ(request_json("GET", "/filters/a")["seed"], "00000000000000ff");
  EXPECT_EQ(request_json("GET", "/filters/b")["config"], "Hash count: 5");
  EXPECT_EQ(request_json("GET", "/filters/b")["false_positive_rate"], 0.03125);
}

TEST_P(Filters, CreateRejectsInvalidFieldByName) {
  const std::map<std::string, json> bad_values{
      {"item_count", {0, -1, 1.9, true, "5", 1e18, nullptr, (1ULL << 40) + 1}},
      {"false_positive_rate", {2, 1, 0, -1, "0.1", 1e-16, nullptr}},
      {"hash_count", {0, 51, 4294967295U}},
      {"expansion", {-1, 32769, 0.5}},
      {"seed", {7, "12", "-000000000000001", "0x00000000000001"}},
      {"name", {"", ".", "..", "a\nb", "a\u0085", std::string(257, 'n'), 5, nullptr}},
      {"colour", json::array({"red"})}};
  for (const auto& [field, values] : bad_values) {
    for (const json& value : values) {
      json fields{{"name", "f"}, {"item_count", 10}, {"false_positive_rate", 0.1}};
      fields[field] = value;
      EXPECT_THAT(send_request("POST", "/filters", fields.dump()), IsError(400, field)) << value;
    }
  }
  EXPECT_EQ(request_json("GET", "/filters").size(), 0);
}

TEST_P(Filters, CreateRejectsMalformedBody) {
  using namespace std::string_literals;
  for (const auto& [body, cause] :
       std::map<std::string, std::string>{{"{}\0junk"s, "NUL"},
                                          {"{\"name\":\"\xe9\"}", "not UTF-8"},
                                          {"[]", "object"},
                                          {"{", "JSON"},
                                          {R"({"item_count":1e999})", "item_count"},
                                          {R"({"name":"a","name":"b"})", "twice"},
                                          {std::string(60'000, '['), "16 levels"}}) {
    EXPECT_THAT(send_request("POST", "/filters", body), IsError(400, cause));
  }
  EXPECT_THAT(send_request("POST", "/filters", std::string(65537, ' ')), IsError(413, "64 KiB"));
  EXPECT_EQ(request_json("GET", "/filters").size(), 0);
}

TEST_P(Filters, NamesAreDecodedFromThePath) {
  for (const auto& [name, path] : {std::pair{"events:seen", "events:seen"},
                                   {"a/b", "a%2Fb"},
                                   {"a+\"b\" é", "a+%22b%22%20%C3%A9"}}) {
    create_filter(name);
    EXPECT_THAT(request_json("GET", std::string("/filters/") + path + "/items?item=x")["message"]
                    .get<std::string>(),
                HasSubstr(name));
  }
  EXPECT_THAT(send_request("GET", "/filters/100%"), IsError(400, "%25"));
}

TEST_P(Filters, PutIsIdempotent) {
  const std::string body = R"({"item_count":10,"false_positive_rate":0.1})";
  EXPECT_EQ(send_request("PUT", "/filters/f", body).status, 201);
  EXPECT_EQ(send_request("PUT", "/filters/f", body).status, 200);
  EXPECT_THAT(send_request("PUT", "/filters/f", R"({"item_count":11,"false_positive_rate":0.1})"),
              IsError(409, "other settings"));
  EXPECT_THAT(send_request("PUT", "/filters/f", R"({"name":"g"})"), IsError(400, "path"));
}

TEST_P(Filters, ListReturnsFiltersInNameOrder) {
  for (int i = 1599; i >= 1000; --i) create_filter("f" + std::to_string(i));
  const json all = request_json("GET", "/filters");
  ASSERT_EQ(all.size(), 600);
  for (int i = 0; i < 600; ++i) EXPECT_EQ(all[i]["name"], "f" + std::to_string(1000 + i));
  EXPECT_EQ(request_json("GET", "/filters?limit=2&after=f1006"), json::array({all[7], all[8]}));
  EXPECT_EQ(send_request("HEAD", "/filters").status, 200);
  EXPECT_THAT(send_request("GET", "/filters?limit=0"), IsError(400, "limit"));
  client->send("GET /filters HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
  EXPECT_EQ(json::parse(client->receive_response().body), all);
}

TEST_P(Filters, PlanMatchesCreatedFilter) {
  create_filter("f", {{"item_count", 123456}, {"false_positive_rate", 0.003}});
  EXPECT_EQ(request_json("GET", "/plan?item_count=123456&false_positive_rate=3e-3")["size_bytes"],
            request_json("GET", "/filters/f")["size_bytes"]);
  EXPECT_EQ(request_json("GET", "/plan?item_count=1e6&hash_count=4&expansion=0")["hash_count"], 4);
}

TEST_P(Filters, PlanRejectsNan) {
  EXPECT_THAT(send_request("GET", "/plan?item_count=1&false_positive_rate=nan"),
              IsError(400, "rate"));
  EXPECT_THAT(send_request("GET", "/plan?item_count=nan&hash_count=1"), IsError(400, "item_count"));
}

TEST_P(Filters, MaxMemoryRejectsAllocationsUntilDelete) {
  options.max_memory = 100'000;
  restart_daemon();
  create_filter("f");
  const Response filled = send_request("POST", "/filters/f/add", make_item_lines(0, 50'000));
  EXPECT_THAT(filled,
              IsError(507, "--max-memory leaves; " + get_inserted_count("f").dump() + " items"));
  const std::string large = R"({"item_count":60000,"false_positive_rate":0.01})";
  EXPECT_THAT(send_request("PUT", "/filters/g", large), IsError(507, "--max-memory"));
  request_json("DELETE", "/filters/f");
  request_json("PUT", "/filters/g", large);
}

}  // namespace
}  // namespace bloomsrv::testing
