// Item types over both protocols. tests/core has their matching rules and their accuracy.

#include "support/resp_test.hpp"

namespace bloomsrv::testing {
namespace {

class TypedFilters : public RespTest {
 protected:
  json post_json(const std::string& target, const json& items) {
    return request_json("POST", target, items.dump(), json_content_type);
  }
};

INSTANTIATE_FOR_STORES(TypedFilters, all_stores);

TEST_P(TypedFilters, MatchingSurvivesRestartAndExport) {
  struct Case {
    std::string type, entry, covered, other;
  };
  const std::vector<Case> cases{
      {"text", "Straße", "STRASSE", "strase"},
      {"hex", "00ff", "00FF", "00fe"},
      {"hostname", "*.Bücher.example", "a.xn--bcher-kva.example.", "b.example"},
      {"domain", "malware.test", "WWW.malware.test", "notmalware.test"},
      {"ip", "198.51.100.0/24", "::ffff:198.51.100.9", "198.51.101.9"}};
  const std::vector<json> kinds{
      {{"kind", "bloom"}}, {{"kind", "cuckoo"}}, {{"window_seconds", 900}}};
  for (const Case& test : cases) {
    for (std::size_t i = 0; i < kinds.size(); ++i) {
      create_filter(test.type + std::to_string(i), [&] {
        json fields = kinds[i];
        fields["item_type"] = test.type;
        return fields;
      }());
      post_json(std::format("/filters/{}{}/add", test.type, i), {test.entry});
    }
    request_json("PUT", std::format("/filters/{}{}/import", test.type, kinds.size()),
                 send_request("GET", "/filters/" + test.type + "0/export").body);
  }
  if (!options.in_memory) restart_daemon();
  for (const Case& test : cases) {
    for (std::size_t i = 0; i <= kinds.size(); ++i) {
      const std::string path = std::format("/filters/{}{}", test.type, i);
      EXPECT_EQ(request_json("GET", path)["item_type"], test.type);
      EXPECT_EQ(post_json(path + "/check", {test.entry, test.covered, test.other})["contains"],
                json({true, true, false}))
          << path;
    }
  }
}

TEST_P(TypedFilters, SubdomainSurvivesRemovalOfItsParent) {
  create_filter("f", {{"kind", "cuckoo"}, {"item_type", "domain"}});
  EXPECT_EQ(send_request("POST", "/filters/f/add", "example.com\na.example.com").body,
            R"({"added":[true,true]})");
  EXPECT_EQ(send_request("POST", "/filters/f/remove", "b.example.com\nExample.com").body,
            R"({"removed":[false,true]})");
  EXPECT_EQ(send_request("POST", "/filters/f/check", "x.a.example.com\nb.example.com").body,
            R"({"contains":[true,false]})");
}

TEST_P(TypedFilters, BatchStopsAtInvalidItem) {
  create_filter("f", {{"kind", "cuckoo"}, {"item_type", "ip"}});
  for (const auto& [call, field] : {std::pair("add", "added"), {"remove", "removed"}}) {
    Response response =
        send_request("POST", std::string("/filters/f/") + call, "10.0.0.1\nlocalhost\n10.0.0.2");
    EXPECT_THAT(response, IsError(400, "Item 2, 'localhost', is not an IP address"));
    EXPECT_EQ(response.headers["x-error-code"], "invalid_item");
    EXPECT_EQ(json::parse(response.body)[field], json({true}));
    if (!options.in_memory) restart_daemon();
    EXPECT_EQ(get_inserted_count("f"), call == std::string("add") ? 1 : 0);
  }
  // This remove would otherwise be answered without the journal.
  EXPECT_THAT(send_request("POST", "/filters/f/remove", "x"), IsError(400, "Item 1"));
  EXPECT_THAT(send_request("POST", "/filters/f/check", "::1\n::1/129"), IsError(400, "Item 2"));
}

TEST_P(TypedFilters, LongBatchReportsInvalidItemByItsOverallIndex) {
  create_filter("f", {{"item_type", "hostname"}, {"item_count", 50'000}});
  const std::string lines = make_item_lines(0, 40'000) + "a..b\nitem0\n";
  const Response response = send_request("POST", "/filters/f/add", lines);
  EXPECT_THAT(response, IsError(400, "Item 40001, 'a..b', is not a DNS name"));
  EXPECT_EQ(json::parse(response.body)["added"], json(std::vector(40'000, true)));
  EXPECT_THAT(send_request("POST", "/filters/f/check", lines), IsError(400, "Item 40001"));
  json expected(std::vector(40'002, true));
  expected[40'000] = nullptr;
  EXPECT_EQ(request_json("POST", "/filters/f/check?skip_invalid=true", lines)["contains"],
            expected);
}

TEST_P(TypedFilters, InvalidItemFailsOnlyItsOwnPipelinedRequest) {
  create_filter("f", {{"item_type", "hex"}});
  for (const char* method : {"POST", "GET"}) {
    client->send(format_request(method, "/filters/f/items?item=aa") +
                 format_request(method, "/filters/f/items?item=abc") +
                 format_request(method, "/filters/f/items?item=bb"));
    EXPECT_THAT(client->receive_response().body, HasSubstr("true"));
    EXPECT_THAT(client->receive_response(), IsError(400, "3 hex digits are not a whole digest"));
    EXPECT_THAT(client->receive_response().body, HasSubstr("true"));
    if (!options.in_memory) restart_daemon();
  }
}

TEST_P(TypedFilters, EncodedItemsOfHexFilterAreTheDigest) {
  create_filter("f", {{"item_type", "hex"}});
  send_request("POST", "/filters/f/add?encoding=hex", "6162");
  for (const auto& [query, body] : {std::pair("", "6162\nab"),
                                    {"?encoding=hex", "6162\nab"},
                                    {"?encoding=base64", "YWI=\nqw"}}) {
    EXPECT_EQ(send_request("POST", std::string("/filters/f/check") + query, body).body,
              R"({"contains":[true,false]})");
  }
  EXPECT_EQ(
      send_request("POST", "/filters/f/check?encoding=hex&skip_invalid=true", "zz\n6162").body,
      R"({"contains":[null,true]})");
  client->send(format_request("GET", "/filters/f/items?item=6162") +
               format_request("GET", "/filters/f/items?item=6162&encoding=hex"));
  for (int i = 0; i < 2; ++i) EXPECT_THAT(client->receive_response().body, HasSubstr("true"));
}

TEST_P(TypedFilters, RedisCommandsApplyTheItemType) {
  expect_replies(
      {{"BF.RESERVE b 1e-9 100 ITEMTYPE Domain", "+OK"},
       {"BF.ADD b Example.com", ":1"},
       {"BF.ADD b a..b", "-ERR The item, 'a..b', is not a DNS name..."},
       {"BF.ADD b example.org", ":1"},
       {"BF.EXISTS b www.example.com", ":1"},
       {"BF.EXISTS b a/b", "-ERR The item..."},
       {"BF.EXISTS b example.net", ":0"},
       {"BF.MEXISTS b a.example.org a/b", "-ERR Item 2..."},
       {"BF.MADD b c.test a/b d.test", "*2 :1 -ERR Item 2..."},
       {"BF.MEXISTS b x.c.test d.test", "*2 :1 :0"},
       {"CF.RESERVE c 100 ITEMTYPE ip", "+OK"},
       {"CF.INSERT c ITEMS 10.0.0.0/8 x ::1", "*2 :1 -ERR Item 2..."},
       {"CF.ADD c x", "-ERR The item..."},
       {"CF.EXISTS c 10.1.2.3", ":1"},
       {"CF.COUNT c x", "-ERR Item 1..."},
       {"CF.DEL c x", "-ERR The item..."},
       {"CF.DEL c 10.0.0.0/8", ":1"},
       {"BF.RESERVE x 0.1 9 ITEMTYPE url", "-ERR ITEMTYPE must be..."},
       {"BF.RESERVE x 1e-13 9 ITEMTYPE ip", "-ERR error rate must be at least 1e-12..."}});
}

TEST_P(TypedFilters, TransactionHashesItemsForTheFilterThatItRenames) {
  expect_replies({{"BF.RESERVE typed 1e-9 100 ITEMTYPE text", "+OK"},
                  {"MULTI", "+OK"},
                  {"BF.ADD f Ann", "+QUEUED"},
                  {"RENAME typed f", "+QUEUED"},
                  {"BF.ADD f Bob", "+QUEUED"},
                  {"EXEC", "*3 :1 +OK :1"}});
  if (!options.in_memory) restart_daemon();
  EXPECT_EQ(send_request("POST", "/filters/f/check", "ANN\nBOB").body,
            R"({"contains":[false,true]})");
}

TEST_P(TypedFilters, MergeErrorNamesOnlyWhatDiffers) {
  create_filter("bloom");
  create_filter("text", {{"item_type", "text"}});
  create_filter("cuckoo", {{"kind", "cuckoo"}});
  const auto get_merge_error = [&](const std::string& source) {
    return json::parse(
        send_request("POST", "/filters/bloom/merge", json{{"from", source}}.dump()).body)["error"];
  };
  EXPECT_EQ(get_merge_error("text"),
            "Cannot merge: the target has the item type bytes, and the source the item type text");
  EXPECT_EQ(get_merge_error("cuckoo"),
            "Cannot merge: the target is of the kind bloom, and the source of the kind cuckoo");
}

}  // namespace
}  // namespace bloomsrv::testing
