// Tokens from --access-file: their prefixes, their rights, and the audit log.

#include <boost/algorithm/string/replace.hpp>
#include <csignal>
#include <set>

#include "http/routes.hpp"
#include "resp/commands.hpp"
#include "support/resp_test.hpp"

namespace bloomsrv::testing {
namespace {

using ::testing::AllOf;
using ::testing::Not;
using ::testing::StartsWith;

constexpr const char* access_file = R"([
  {"name": "admin", "token": "all", "prefix": "", "rights": ["read", "write", "export", "manage"]},
  {"name": "ads", "token": "mine", "prefix": "ads:", "rights": ["read", "write", "export", "manage"]},
  {"name": "cafe", "token": "latte", "prefix": "café~:", "rights": ["read", "write", "manage"]},
  {"name": "r", "token": "read", "prefix": "ads:", "rights": ["read"]},
  {"name": "w", "token": "write", "prefix": "ads:", "rights": ["write"]},
  {"name": "m", "token": "manage", "prefix": "ads:", "rights": ["manage"]},
  {"name": "edge", "prefix": "ads:", "rights": ["export"],
   "token_sha256": "D46AEE08CC49F6D1EB41800C1D6BAB4506C960C700CFF0EFFFE490D7CB1DE5E3"}
])";

/// The token "mine" has the prefix "ads:". Its requests name the foreign filter "other", and never
/// name the foreign filter "hidden".
class Prefixes : public RespTest {
 protected:
  void SetUp() override {
    options.access_file = scratch / "access.json";
    write_file(options.access_file, access_file);
    RespTest::SetUp();
    EXPECT_EQ(send_command("AUTH all"), "+OK");
    for (const std::string name : {"other", "hidden", "ads"})
      send_command("BF.ADD " + name + " item");
    send_command("EXPIRE other 100000");
    initial_foreign_state = get_foreign_state();
    recreate_own_filter();
  }

  /// Reconnects with the token "mine", deletes ads:g, and recreates ads:f with one item.
  void recreate_own_filter() {
    reconnect_redis();
    expect_replies(
        {{"AUTH ads mine", "+OK"}, {"DEL ads:f ads:g", ":..."}, {"BF.ADD ads:f item", ":1"}});
  }

  Response send_request_as(const std::string& token, std::string_view method,
                           std::string_view target, std::string_view body = {}) {
    reconnect_http();
    return send_request(method, target, body, format_bearer_header(token));
  }

  /// Returns the JSON and the export ETag of every filter outside the prefix "ads:".
  std::string get_foreign_state() {
    json filters = json::parse(send_request_as("all", "GET", "/filters").body);
    std::string state;
    for (json& filter : filters) {
      const std::string name = filter["name"];
      if (name.starts_with("ads:")) continue;
      filter["ttl_seconds"] = filter["ttl_seconds"] > 90'000;
      state += filter.dump() +
               send_request_as("all", "GET", "/filters/" + name + "/export").headers["etag"];
    }
    return state;
  }

  std::string initial_foreign_state;
};

INSTANTIATE_FOR_STORES(Prefixes, all_stores);

TEST_P(Prefixes, NoRouteAccessesFilterOutsidePrefix) {
  const std::string id = json::parse(send_request_as("all", "GET", "/filters/hidden").body)["id"];
  const std::vector<std::string> bodies{"",
                                        "item2",
                                        R"({"item_count":9,"hash_count":1})",
                                        R"({"name":"other","item_count":9,"hash_count":1})",
                                        R"({"name":"fresh","item_count":9,"hash_count":1})",
                                        R"({"to":"ads:g"})",
                                        R"({"to":"other","replace":true})",
                                        R"({"from":"ads:f"})",
                                        R"({"from":"other"})",
                                        R"({"ttl_seconds":1})",
                                        send_request_as("all", "GET", "/filters/ads:f/export").body,
                                        send_request_as("all", "GET", "/backup?match=other").body};
  for (const http::Route& route : http::get_routes()) {
    const bool has_name = route.path.starts_with("/filters/{name}");
    const std::string query =
        std::ranges::contains(route.parameters, "replace") ? "?replace=true" : "";
    bool was_rejected = false;
    for (const std::string& name : {std::string("other"), id, std::string("ads:f")}) {
      const std::string path =
          boost::replace_all_copy(std::string(route.path), "{name}", name) + query;
      for (const std::string& body : bodies) {
        const Response response = send_request_as("mine", route.method, path, body);
        SCOPED_TRACE(std::string(route.method) + " " + path + " " + body.substr(0, 20));
        EXPECT_THAT(response.body, Not(HasSubstr("hidden\"")));
        was_rejected |= name == "other" && response.status == 403;
        if (has_name && name != "ads:f") {
          EXPECT_GE(response.status, 400);
        }
        // The replies of /items repeat the item, and /metrics has a route called "other".
        if (response.body.contains("other\"") && route.permission != net::Permission::none &&
            route.path != "/metrics" && !route.path.ends_with("/items")) {
          EXPECT_THAT(response.status, ::testing::AnyOf(400, 403));
        }
      }
      if (!has_name) break;
    }
    EXPECT_TRUE(was_rejected || !has_name) << route.method << " " << route.path;
    ASSERT_EQ(get_foreign_state(), initial_foreign_state) << route.method << " " << route.path;
    recreate_own_filter();
  }
}

TEST_P(Prefixes, MultiFilterCallsStayWithinPrefix) {
  for (const char* prefix : {"", "ad", "ads:f"}) {
    const json body{{"prefix", prefix}, {"items", {"item"}}};
    EXPECT_EQ(
        json::parse(send_request_as("read", "POST", "/query", body.dump()).body)["matches"].dump(),
        R"([["ads:f"]])");
  }
  for (const char* body :
       {R"({"prefix":"o","items":[]})", R"({"filters":["ads:f","other"],"items":[]})"})
    EXPECT_EQ(send_request_as("mine", "POST", "/query", body).status, 403);
  const auto get_batch_codes = [&](const std::string& token) {
    const json reply = json::parse(send_request_as(token, "POST", "/batch", R"({"operations":[
        {"op":"check","filter":"ads:f","items":["a"]}, {"op":"add","filter":"ads:f","items":["a"]},
        {"op":"check","filter":"fresh","items":["a"]}, {"op":"add","filter":"fresh","items":["a"]}],
      "defaults":{"item_count":9,"hash_count":1}})")
                                       .body);
    std::string codes;
    for (const json& result : reply["results"]) codes += result.value("code", "ok") + " ";
    return codes;
  };
  EXPECT_EQ(get_batch_codes("read"), "ok forbidden forbidden forbidden ");
  EXPECT_EQ(get_batch_codes("write"), "forbidden ok forbidden forbidden ");
  EXPECT_EQ(send_request_as("mine", "DELETE", "/filters?prefix=o").status, 403);
  EXPECT_EQ(send_request_as("mine", "DELETE", "/filters?prefix=ads:g").body, R"({"deleted":0})");
  EXPECT_EQ(send_request_as("mine", "DELETE", "/filters?all=true").body, R"({"deleted":1})");
  EXPECT_EQ(get_foreign_state(), initial_foreign_state);
}

TEST_P(Prefixes, NoCommandAccessesFilterOutsidePrefix) {
  const std::vector<std::string> arguments{"",
                                           "other",
                                           "other 0",
                                           "other 1 x",
                                           "other 100",
                                           "other 0.1 100",
                                           "other ITEMS a",
                                           "other id 1000 a",
                                           "other ads:g",
                                           "ads:f other",
                                           "USAGE other",
                                           "*",
                                           "0",
                                           "0 COUNT 1000"};
  for (const resp::Command& command : resp::get_commands()) {
    bool was_rejected = false;
    for (const bool in_transaction : {false, true}) {
      for (const std::string& rest : arguments) {
        const std::string line = std::string(command.name) + " " + rest;
        if (command.handler == nullptr || command.name == "save") continue;
        if (in_transaction) send_command("MULTI");
        std::string reply = send_command(line);
        if (in_transaction) reply += send_command("EXEC");
        EXPECT_THAT(reply, Not(HasSubstr("hidden"))) << line;
        was_rejected |= reply.starts_with("-NOPERM");
        if (command.get_key_count(2) != 0 && rest.starts_with("other")) {
          EXPECT_THAT(reply, ::testing::ContainsRegex("(^|[ D])-")) << line;
        }
      }
    }
    EXPECT_TRUE(was_rejected || command.get_key_count(2) == 0) << command.name;
    ASSERT_EQ(get_foreign_state(), initial_foreign_state) << command.name;
    recreate_own_filter();
  }
}

TEST_P(Prefixes, ListingsIncludeOnlyFiltersWithinPrefix) {
  expect_replies({{"BF.ADD ads:\xff x", ":1"},
                  {"DBSIZE", ":2"},
                  {"KEYS *", "*2 $5 ads:f $5 ads:\xff"},
                  {"SCAN 0 MATCH *f", "*2 $1 0 *1 $5 ads:f"}});
  EXPECT_THAT(send_command("INFO keyspace"), HasSubstr("keys=2,expires=0"));
  for (const char* query :
       {"", "?prefix=a", "?prefix=ads:", "?contains=", "?contains=ADS&after=a"}) {
    EXPECT_EQ(
        json::parse(send_request_as("mine", "GET", std::string("/filters") + query).body).size(), 2)
        << query;
  }
  EXPECT_EQ(send_request_as("mine", "GET", "/filters?prefix=o").body, "[]");
  EXPECT_EQ(send_request_as("mine", "GET", "/filters?contains=&limit=1").headers["x-total-count"],
            "2");
  EXPECT_THAT(send_request_as("mine", "GET", "/metrics").body,
              AllOf(HasSubstr("\nbloomsrv_filters 2\n"), Not(HasSubstr(R"(filter="other")"))));
  EXPECT_THAT(send_request_as("mine", "GET", "/backup").body,
              AllOf(HasSubstr("ads:f"), Not(HasSubstr("other"))));
  EXPECT_EQ(send_request_as("mine", "GET", "/check?username=a").status, 403);
}

TEST_P(Prefixes, BulkOperationsStayWithinPrefixAcrossRestart) {
  std::string adds;
  for (int i = 0; i < 5000; ++i) adds += "BF.ADD ads:" + std::to_string(i) + " a\r\n";
  redis->send(adds);
  for (int i = 0; i < 5000; ++i) redis->receive_reply();
  EXPECT_EQ(send_command("DBSIZE"), ":5001");
  EXPECT_THAT(send_command("KEYS *"), AllOf(StartsWith("*5001 "), Not(HasSubstr("other"))));
  const Response page = send_request_as("mine", "GET", "/filters?contains=99&limit=3&after=ads:5");
  EXPECT_EQ(page.headers.at("x-total-count"), "95");
  EXPECT_EQ(json::parse(page.body).at(2)["name"], "ads:799");
  const std::string id = json::parse(send_request_as("mine", "GET", "/filters/ads:f").body)["id"];
  EXPECT_EQ(send_request_as("mine", "DELETE", "/filters/" + id).status, 200);
  expect_replies({{"FLUSHALL", "+OK"}, {"DBSIZE", ":0"}});
  if (!options.in_memory) restart_daemon();
  ASSERT_TRUE(wait_until([&] { return send_request_as("all", "GET", "/readyz").status == 200; }));
  EXPECT_EQ(get_foreign_state(), initial_foreign_state);
  EXPECT_EQ(send_request_as("mine", "GET", "/filters").body, "[]");
}

TEST_P(Prefixes, ScanSkipsFiltersOutsidePrefix) {
  const auto add = [&](const std::string& start, int count) {
    std::string adds;
    for (int i = 0; i < count; ++i) adds += "BF.ADD " + start + std::to_string(i) + " a\r\n";
    redis->send(adds);
    for (int i = 0; i < count; ++i) redis->receive_reply();
  };
  send_command("AUTH all");
  add("b", 1000);
  send_command("AUTH mine");
  EXPECT_EQ(send_command("SCAN 0"), "*2 $1 0 *1 $5 ads:f");
  send_command("AUTH all");
  // Ids are sequential, so some runs of foreign filters are shorter than the token's runs, and some
  // are longer.
  for (const int run_length : {1, 100, 1000}) {
    add(fmt::format("ads:{}:", run_length), 133);
    add(fmt::format("c{}:", run_length), run_length);
  }
  send_command("AUTH mine");
  std::set<std::string> keys;
  int page_count = 0;
  for (std::string cursor = "0"; page_count == 0 || cursor != "0"; ++page_count) {
    std::istringstream reply(send_command("SCAN " + cursor));
    std::string word;
    reply >> word >> word >> cursor >> word;
    ASSERT_EQ(word, "*10");
    while (reply >> word >> word) keys.insert(word);
  }
  EXPECT_EQ(page_count, 40);
  EXPECT_EQ(keys.size(), 400);
  EXPECT_THAT(keys, ::testing::Each(StartsWith("ads:")));
}

TEST_P(Prefixes, NonAsciiPrefixCoversBinaryKeys) {
  expect_replies({{"AUTH latte", "+OK"},
                  {"BF.ADD café~:\xff x", ":1"},
                  {"KEYS *", "*1 $8 café~:\xff"},
                  {"FLUSHALL", "+OK"},
                  {"EXISTS café~:\xff", ":0"}});
}

TEST_P(Prefixes, PipelinedRequestDoesNotInheritPreviousToken) {
  reconnect_http();
  client->send(
      format_request("GET", "/filters/other/items?item=item", {}, format_bearer_header("all")) +
      format_request("GET", "/filters/other/items?item=item", {}, format_bearer_header("mine")));
  EXPECT_EQ(client->receive_response().status, 200);
  EXPECT_THAT(client->receive_response(), IsError(403, "outside this token's prefix"));
}

TEST_P(Prefixes, EachRightAllowsOnlyItsOwnCalls) {
  const std::map<std::string, std::array<std::string, 3>> calls{
      {"read", {"GET", "/filters/ads:f", "BF.EXISTS ads:f a"}},
      {"write", {"POST", "/filters/ads:f/items?item=a", "BF.ADD ads:new a"}},
      {"export", {"GET", "/filters/ads:f/export", "BF.SCANDUMP ads:f 0"}},
      {"manage", {"PUT", "/filters/ads:f/clear", "EXPIRE ads:f 1000"}}};
  for (const auto& granted : calls) {
    const std::string& token = granted.first;
    EXPECT_EQ(json::parse(send_request_as(token, "GET", "/access").body)["rights"], json({token}));
    EXPECT_EQ(send_command("AUTH default " + token), "+OK");
    for (const auto& [right, words] : calls) {
      EXPECT_EQ(send_request_as(token, words[0], words[1]).status, right == token ? 200 : 403)
          << token << right;
      EXPECT_EQ(send_command(words[2]).starts_with("-NOPERM"), right != token) << token << right;
    }
  }
  expect_replies({{"AUTH edge export", "+OK"}, {"AUTH admin export", "-WRONGPASS..."}});
}

TEST_P(Prefixes, ReloadAppliesOnlyValidAccessFile) {
  const std::string start = R"([{"name":"a","token":"hunter2",)";
  const std::map<std::string, std::string> invalid_files{
      {"", "not valid JSON"},
      {"{}", "JSON array"},
      {start + "\n\"rights\":[],}]", "line 2"},
      {start + R"("rights":["admin"]}])", "entry 1: rights must be"},
      {start + R"("rights":[],"prefx":"a"}])", "a field other than"},
      {start + R"("rights":[],"prefix":"a*"}])", "not a pattern"},
      {start + R"("rights":[],"prefix":"a","prefix":""}])", "twice"},
      {start + R"("rights":[],"token_sha256":"0"}])", "either token or token_sha256"},
      {start + R"("rights":[]},{"name":"b","token":"hunter2","rights":[]}])", "same token"}};
  for (const auto& [text, cause] : invalid_files) {
    write_file(options.access_file, text);
    daemon->reload_secrets();
    EXPECT_EQ(send_command("BF.EXISTS ads:f item"), ":1");
    EXPECT_THAT([&] { net::Tokens({}, {}, options.access_file); },
                ::testing::ThrowsMessage<std::runtime_error>(
                    AllOf(HasSubstr(cause), Not(HasSubstr("hunter2")))));
  }
  write_file(options.access_file,
             "\xef\xbb\xbf[{\"name\":\"ads\",\"token\":\"mine\",\r\n\"prefix\":\"new:\",\"rights\":"
             "[\"read\"]}]\r\n");
  daemon->reload_secrets();
  EXPECT_THAT(send_command("BF.EXISTS ads:f item"), StartsWith("-NOPERM"));
  EXPECT_EQ(send_request_as("all", "GET", "/filters").status, 401);
}

TEST(Audit, DestructiveMutationsAreLoggedWithPrincipal) {
  const TempDir scratch;
  write_file(scratch / "access.json", access_file);
  Process server({BLOOMSRV_BINARY, "-p0", "--resp-port=0", "--in-memory", "--access-file",
                  scratch / "access.json"});
  Client rest(server.wait_for_port());
  Client redis(server.get_resp_port());
  const auto send_command = [&](const std::vector<std::string>& words) {
    redis.send(format_command(words));
    return redis.receive_reply();
  };
  send_command({"AUTH", "mine"});
  const std::string unsafe_name = "ads:\" token=\"x\n";
  for (const std::string& name : std::vector<std::string>{unsafe_name, "ads:a", "ads:b", "ads:c"})
    send_command({"BF.ADD", name, "x"});
  const std::string file =
      rest.send_request("GET", "/filters/ads:a/export", {}, format_bearer_header("all")).body;
  const std::string backup =
      rest.send_request("GET", "/backup", {}, format_bearer_header("all")).body;
  rest.send_request("PUT", "/filters/ads:a/clear", {}, format_bearer_header("all"));
  rest.send_request("PUT", "/filters/ads:a/import?replace=true", file, format_bearer_header("all"));
  send_command({"DEL", unsafe_name, "ads:missing"});
  send_command({"RENAME", "ads:a", "ads:free"});
  send_command({"RENAME", "ads:free", "ads:b"});
  for (int i = 0; i < 3; ++i) send_command({"EXPIRE", "ads:b", "100"});
  send_command({"EXPIRE", "ads:b", "200", "GT"});
  send_command({"EXPIRE", "ads:b", "300", "NX"});
  send_command({"PERSIST", "ads:b"});
  send_command({"EXPIREAT", "ads:b", "9000000000"});
  rest.send_request("PATCH", "/filters/ads:b", R"({"ttl_seconds":1})", format_bearer_header("all"));
  send_command({"EXPIREAT", "ads:c", "1"});
  send_command({"FLUSHALL"});
  rest.send_request("PUT", "/restore", backup, format_bearer_header("all"));
  EXPECT_EQ(server.wait(SIGTERM), 0);

  std::vector<std::string> audit_lines;
  std::istringstream log(server.read_stderr());
  for (std::string line; std::getline(log, line);) {
    if (const std::size_t offset = line.find("audit: "); offset != std::string::npos)
      audit_lines.push_back(line.substr(offset + 7, line.rfind(" client=127.0.0.1:") - offset - 7));
  }
  EXPECT_THAT(audit_lines,
              ::testing::ElementsAre(R"(clear filter="ads:a" token="admin")",
                                     R"(replace filter="ads:a" token="admin")",
                                     R"(delete filter="ads:\" token=\"x~x0a" token="ads")",
                                     R"(replace filter="ads:b" from="ads:free" token="ads")",
                                     R"(expire filter="ads:b" in_ms=100000 token="ads")",
                                     R"(expire filter="ads:b" at_ms=9000000000000 token="ads")",
                                     R"(expire filter="ads:b" in_ms=1000 token="admin")",
                                     R"(delete filter="ads:c" token="ads")",
                                     R"(flush prefix="ads:" token="ads")",
                                     R"(restore filters=4 if_present=refuse token="admin")"));
}

TEST(Audit, OnlyLogLevelOffDisablesAuditLog) {
  for (const std::string level : {"error", "off"}) {
    Process server({BLOOMSRV_BINARY, "-p0", "--in-memory", "--log-level", level});
    Client rest(server.wait_for_port());
    rest.send_request("PUT", "/filters/f", R"({"item_count":9,"hash_count":1})");
    rest.send_request("DELETE", "/filters/f");
    EXPECT_EQ(server.wait(SIGTERM), 0);
    EXPECT_EQ(server.read_stderr().contains("Z info audit: delete"), level != "off");
  }
}

}  // namespace
}  // namespace bloomsrv::testing
