// Cuckoo filters through both protocols.

#include "support/resp_test.hpp"

namespace bloomsrv::testing {
namespace {

class Removals : public RespTest {
 protected:
  void restart_if_durable() {
    if (!options.in_memory) SetUp();
  }
};

constexpr const char* wrong_type_reply = "-WRONGTYPE Operation against...";

INSTANTIATE_FOR_STORES(Removals, all_stores);

TEST_P(Removals, CuckooSetSupportsRemovalOverHttp) {
  request_json("PUT", "/filters/f",
               R"({"kind":"cuckoo","item_count":100,"false_positive_rate":0.01})");
  EXPECT_EQ(request_json("PUT", "/filters/f", R"({"kind":"cuckoo","item_count":100})")["message"],
            "Filter already exists");
  EXPECT_EQ(request_json("POST", "/filters/f/add", "a\nb\na\nc")["added"],
            json({true, true, false, true}));
  EXPECT_EQ(request_json("POST", "/filters/f/remove", R"(["a","a","x"])", json_content_type),
            json({{"removed", {true, false, false}}}));
  EXPECT_EQ(request_json("DELETE", "/filters/f/items", "b"),
            json({{"removed", true}, {"message", "Item 'b' removed from filter 'f'"}}));
  EXPECT_EQ(request_json("DELETE", "/filters/f/items?item=b")["removed"], false);
  restart_if_durable();
  EXPECT_EQ(request_json("POST", "/filters/f/check", "a\nb\nc")["contains"],
            json({false, false, true}));
  const json filter = request_json("GET", "/filters/f");
  EXPECT_EQ(filter["kind"], "cuckoo");
  EXPECT_EQ(filter["counting"], false);
  EXPECT_EQ(filter["false_positive_rate"], 1e-15);
  EXPECT_EQ(filter["inserted"], 1);
  EXPECT_EQ(filter["size_bytes"],
            request_json("GET", "/plan?kind=cuckoo&item_count=100")["size_bytes"]);
  const std::string metrics = send_request("GET", "/metrics").body;
  EXPECT_THAT(metrics, HasSubstr(R"(bloomsrv_filter_info{filter="f",kind="cuckoo"} 1)"));
  EXPECT_THAT(metrics, HasSubstr(R"(bloomsrv_filter_removed_items{filter="f"} 2)"));
}

TEST_P(Removals, PutAcceptsASetWithTheFormerDefaultRate) {
  const auto put_set = [&](const std::string& name, const std::string& rate_field) {
    return send_request("PUT", "/filters/" + name,
                        R"({"kind":"cuckoo","item_count":9)" + rate_field + "}")
        .status;
  };
  ASSERT_EQ(put_set("old", R"(,"false_positive_rate":1e-8)"), 201);
  restart_if_durable();
  for (const char* field : {"", R"(,"false_positive_rate":0.01)", R"(,"hash_count":7)"})
    EXPECT_EQ(put_set("old", field), 200) << field;
  EXPECT_EQ(put_set("old", R"(,"false_positive_rate":1e-15)"), 409);
  EXPECT_EQ(request_json("GET", "/filters/old")["false_positive_rate"], 1e-8);
  ASSERT_EQ(put_set("other", R"(,"false_positive_rate":1e-9)"), 201);
  EXPECT_EQ(put_set("other", ""), 409);
}

TEST_P(Removals, SmallFixedFilterInRedisBloomLayoutKeepsItsCapacity) {
  options.redisbloom_layout = true;
  SetUp();
  expect_replies(
      {{"CF.RESERVE k 4 EXPANSION 0", "+OK"}, {"CF.INSERT k ITEMS 1 2 3 4", "*4 :1 :1 :1 :1"}});
  restart_if_durable();
  expect_replies({{"CF.INSERT k ITEMS 5 6", "*2 :-1 :-1"}, {"CF.MEXISTS k 1 4 5", "*3 :1 :1 :0"}});
}

TEST_P(Removals, GrownFilterShrinksToOneLayerAfterRemovals) {
  constexpr std::size_t count = 150'000;
  create_filter("f", {{"kind", "cuckoo"}, {"counting", true}, {"false_positive_rate", 0.1}});
  request_json("POST", "/filters/f/add", make_item_lines(0, count));
  EXPECT_EQ(request_json("POST", "/filters/f/remove", make_item_lines(500, count - 500))["removed"],
            std::vector(count - 500, true));
  request_json("PUT", "/filters/copy/import", send_request("GET", "/filters/f/export").body);
  restart_if_durable();
  for (const std::string name : {"f", "copy"}) {
    EXPECT_EQ(get_inserted_count(name), 500);
    EXPECT_EQ(
        request_json("POST", "/filters/" + name + "/remove", make_item_lines(0, 500))["removed"],
        std::vector(500, true));
    EXPECT_EQ(request_json("GET", "/filters/" + name)["layers"], 1);
  }
}

TEST_P(Removals, UnsupportedOperationErrorNamesSupportingKind) {
  create_filter("plain");
  create_filter("f", {{"kind", "cuckoo"}});
  EXPECT_THAT(send_request("POST", "/filters/plain/remove", "a"), IsError(409, "kind cuckoo"));
  EXPECT_THAT(send_request("DELETE", "/filters/plain/items", "a"), IsError(409, "kind cuckoo"));
  EXPECT_THAT(send_request("POST", "/filters/none/remove", "a"), IsError(404, "not found"));
  EXPECT_THAT(send_request("POST", "/filters/f/merge", R"({"from":"f"})"),
              IsError(409, "kind cuckoo must both be in RedisBloom's layout"));
  EXPECT_THAT(send_request("POST", "/filters/plain/merge", R"({"from":"f"})"),
              IsError(409, "kind bloom"));
}

TEST_P(Removals, CreateRejectsSettingsInvalidForKind) {
  for (const auto& [fields, cause] : std::map<std::string, std::string>{
           {R"("kind":"Cuckoo")", "kind must be"},
           {R"("kind":"bloom")", "false_positive_rate or hash_count"},
           {R"("kind":"window","hash_count":5)", "window_seconds"},
           {R"("kind":"cuckoo","window_seconds":5)", "window_seconds"},
           {R"("kind":"cuckoo","false_positive_rate":0)", "false_positive_rate"},
           {R"("kind":"cuckoo","hash_count":50)", "hash_count must be from 1 to 49"},
           {R"("kind":"cuckoo","counting":1)", "counting must be true or false"},
           {R"("counting":true,"hash_count":5)", "counting goes with"},
           {R"("renew":false,"hash_count":5)", "renew goes with"}}) {
    EXPECT_THAT(send_request("PUT", "/filters/x", R"({"item_count":9,)" + fields + "}"),
                IsError(400, cause))
        << fields;
  }
}

TEST_P(Removals, RedisCommandsCountCopies) {
  expect_replies({{"CF.DEL f a", "-Not found"},
                  {"CF.COUNT f a", ":0"},
                  {"CF.INSERT f NOCREATE ITEMS a", "-ERR not found"},
                  {"CF.COMPACT f", "-Cuckoo filter was not found"},
                  {"CF.ADD f a", ":1"},
                  {"CF.ADD f a", ":1"},
                  {"CF.ADDNX f a", ":0"},
                  {"CF.INSERT f CAPACITY 9 ITEMS a b", "*2 :1 :1"},
                  {"CF.INSERTNX f ITEMS b c c", "*3 :0 :1 :0"},
                  {"CF.COUNT f a", ":3"},
                  {"CF.DEL f a", ":1"},
                  {"CF.DEL f b", ":1"},
                  {"CF.DEL f b", ":0"},
                  {"CF.COMPACT f", "+OK"},
                  {"CF.RESERVE f 100", "-ERR item exists"}});
  restart_if_durable();
  expect_replies({{"CF.MEXISTS f a b c", "*3 :1 :0 :1"},
                  {"CF.EXISTS f a", ":1"},
                  {"CF.COUNT f a", ":2"},
                  {"TYPE f", "+MBbloomCF"},
                  {"SCAN 0 TYPE MBbloomCF", "*2 $1 0 *1 $1 f"},
                  {"SCAN 0 TYPE MBbloom--", "*2 $1 0 *0"}});
  EXPECT_THAT(
      send_command("CF.INFO f"),
      HasSubstr("+Number of filters :1 +Number of items inserted :3 +Number of items deleted :2"));
}

TEST_P(Removals, FullFilterRejectsItemsIndividually) {
  expect_replies(
      {{"CF.RESERVE f 4 EXPANSION 0 BUCKETSIZE 1 MAXITERATIONS 9 ERROR 1e-9", "+OK"},
       {"CF.INSERTNX f ITEMS a b c d e a", "*6 :1 :1 :1 :1 :-1 :0"},
       {"CF.ADD f e", "-Filter is full"},
       {"CF.INSERT f ITEMS a e", "*2 :1 :-1"},
       {"CF.MEXISTS f a b c d e", "*5 :1 :1 :1 :1 :0"},
       {"CF.RESERVE g 3", "-Capacity must be in the range..."},
       {"CF.RESERVE g x", "-Bad capacity"},
       {"CF.RESERVE g 9 BUCKETSIZE", "-ERR wrong number of arguments..."},
       {"CF.RESERVE g 999 BUCKETSIZE 256", "-BUCKETSIZE: value must be in the range [1, 255]"},
       {"CF.RESERVE g 9 MAXITERATIONS x", "-Couldn't parse MAXITERATIONS"},
       {"CF.INSERT g CAPACITY 9 ITEMS", "-ERR wrong number of arguments..."}});
  send_command("HELLO 3");
  expect_replies({{"CF.INSERT f ITEMS a e", "*2 #t #f"},
                  {"CF.INSERTNX f ITEMS a e", "*2 :0 :-1"},
                  {"CF.DEL f d", "#t"},
                  {"CF.ADDNX f e", "#t"}});
}

TEST_P(Removals, BloomCommandsOnCuckooFilterReturnWrongType) {
  expect_replies({{"CF.ADD c x", ":1"},
                  {"BF.ADD c y", wrong_type_reply},
                  {"BF.MADD c y", wrong_type_reply},
                  {"BF.INSERT c NOCREATE ITEMS y", wrong_type_reply},
                  {"BF.RESERVE c 0.1 9", wrong_type_reply},
                  {"BF.INFO c", wrong_type_reply},
                  {"BF.CARD c", wrong_type_reply},
                  {"BF.SCANDUMP c 0", wrong_type_reply}});
  restart_if_durable();
  expect_replies({{"BF.MEXISTS c x y", "*2 :1 :0"}});
}

TEST_P(Removals, CuckooCommandsOnBloomFilterReturnWrongType) {
  expect_replies({{"BF.ADD b x", ":1"},
                  {"CF.ADD b y", wrong_type_reply},
                  {"CF.INSERTNX b ITEMS y", wrong_type_reply},
                  {"CF.RESERVE b 9", wrong_type_reply},
                  {"CF.INFO b", wrong_type_reply},
                  {"CF.SCANDUMP b 0", wrong_type_reply},
                  {"CF.DEL b x", "-Not found"}});
  restart_if_durable();
  expect_replies({{"CF.MEXISTS b x y", "*2 :1 :0"}});
}

}  // namespace
}  // namespace bloomsrv::testing
