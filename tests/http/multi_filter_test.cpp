// /query, /batch, DELETE /filters and the error codes.

#include <random>

#include "support/daemon_test.hpp"

namespace bloomsrv::testing {
namespace {

class MultiFilter : public DaemonTest {
 protected:
  void create_with_items(const std::string& name, const std::string& lines,
                         const json& overrides = json::object()) {
    create_filter(name, overrides);
    request_json("POST", "/filters/" + name + "/add", lines);
  }

  json run_batch(const std::string& body) {
    return request_json("POST", "/batch", body)["results"];
  }
};

INSTANTIATE_FOR_STORES(MultiFilter, all_stores);

TEST_P(MultiFilter, QueryAgreesWithCheckOnEachFilter) {
  std::mt19937 random(28);
  // More filters than one word of matches has bits, and more pairs than one slice takes.
  constexpr int filter_count = 70;
  constexpr int item_count = 2500;
  json items = json::array();
  for (int i = 0; i < item_count; ++i) items.push_back("item" + std::to_string(i));
  json expected(std::vector(item_count, json::array()));
  for (int i = 0; i < filter_count; ++i) {
    const std::string name = std::format("day:{:02}", i);
    create_with_items(name, make_item_lines(random() % item_count, 50),
                      {{"false_positive_rate", 0.01},
                       {"item_count", 50},
                       {"item_type", std::array{"bytes", "text", "domain"}.at(random() % 3)},
                       {"seed", std::format("{:016x}", random() % 2)}});
    const json found = request_json("POST", "/filters/" + name + "/check",
                                    make_item_lines(0, item_count))["contains"];
    for (int item = 0; item < item_count; ++item) {
      if (found[item] == true) expected[item].push_back(name);
    }
  }
  create_with_items("other", "item0");
  const json reply =
      request_json("POST", "/query", json{{"prefix", "day:"}, {"items", items}}.dump());
  EXPECT_EQ(reply["matches"], expected);
  EXPECT_EQ(reply["filter_count"], filter_count);
  EXPECT_NEAR(reply["false_positive_rate"], 1 - std::pow(0.99, filter_count), 1e-9);
}

TEST_P(MultiFilter, QueryListsSortedDistinctNames) {
  create_with_items("b", "x\ny");
  create_filter("a\"");
  request_json("POST", "/filters/a%22/add", "x");
  const json reply =
      request_json("POST", "/query", R"({"items":["x","y",7],"filters":["b","a\"","b"]})");
  EXPECT_EQ(reply["matches"].dump(), R"([["a\"","b"],["b"],[]])");
  EXPECT_EQ(reply["filter_count"], 2);
}

TEST_P(MultiFilter, QueryRejectsOnlyItemsInvalidForEveryFilter) {
  create_with_items("ips", "10.0.0.0/8", {{"item_type", "ip"}});
  create_with_items("digests", "beef", {{"item_type", "hex"}});
  EXPECT_EQ(
      request_json("POST", "/query", R"({"prefix":"","items":["10.1.1.1","BEEF"]})")["matches"]
          .dump(),
      R"([["ips"],["digests"]])");
  const std::string body = R"({"prefix":"","items":["beef","?"]})";
  EXPECT_THAT(send_request("POST", "/query", body), IsError(400, "Item 2"));
  EXPECT_EQ(request_json("POST", "/query?skip_invalid=true", body)["matches"].dump(),
            R"([["digests"],null])");
}

TEST_P(MultiFilter, BatchRunsOperationsInOrderPastFailures) {
  create_filter("set", {{"kind", "cuckoo"}});
  create_filter("tiny", {{"item_count", 1}, {"expansion", 0}});
  const json results = run_batch(R"({"operations":[
      {"op":"add","filter":"set","items":["a","a",1]},
      {"op":"check","filter":"missing","items":["a"]},
      {"items":["a"],"filter":"set","op":"remove"},
      {"op":"add","filter":"tiny","items":["a","b"]},
      {"op":"check","filter":"set","items":["a","1"]},
      {"op":"check","filter":"set","items":[]}]})");
  EXPECT_EQ(results, json::parse(R"([
      {"added":[true,false,true]},
      {"error":"Filter 'missing' not found","code":"filter_not_found"},
      {"removed":[true]},
      {"error":"Filter 'tiny' has a fixed size and is full; 1 item went in","code":"filter_full",
       "added":[true]},
      {"contains":[false,true]},
      {"contains":[]}])"));
}

TEST_P(MultiFilter, BatchDefaultsStandForMissingFilters) {
  const json results = run_batch(R"({"operations":[
      {"op":"check","filter":"u:1","items":["a.test"]},
      {"op":"add","filter":"u:1","items":["a.test"]},
      {"op":"check","filter":"u:1","items":["www.A.test"]},
      {"op":"check","filter":"u:2","items":["a/b"]},
      {"op":"add","filter":"","items":["a"]}],
    "defaults":{"item_count":50,"false_positive_rate":1e-9,"item_type":"domain","ttl_seconds":900}})");
  EXPECT_EQ(results[0].dump() + results[1].dump() + results[2].dump(),
            R"({"contains":[false]}{"added":[true]}{"contains":[true]})");
  EXPECT_EQ(results[3]["code"], "invalid_item");
  EXPECT_EQ(results[4]["code"], "invalid_argument");
  if (!options.in_memory) restart_daemon();
  const json filters = request_json("GET", "/filters");
  ASSERT_EQ(filters.size(), 1);
  EXPECT_EQ(filters[0]["item_type"], "domain");
  EXPECT_GT(filters[0]["ttl_seconds"], 800);
}

TEST_P(MultiFilter, DeleteCountsTheFiltersUnderItsPrefix) {
  // Enough for a bulk mutation.
  json operations = json::array();
  for (int i = 0; i < 2100; ++i)
    operations.push_back({{"op", "add"}, {"filter", "u:" + std::to_string(i)}, {"items", {"a"}}});
  run_batch(json{{"operations", operations}, {"defaults", {{"item_count", 9}, {"hash_count", 5}}}}
                .dump());
  create_filter("other");
  for (const auto& [query, expected_count] :
       {std::pair("prefix=u:209", 11), {"prefix=v", 0}, {"prefix=u:", 2089}, {"all=true", 1}}) {
    EXPECT_EQ(request_json("DELETE", std::string("/filters?") + query)["deleted"], expected_count);
  }
  if (!options.in_memory) restart_daemon();
  EXPECT_EQ(send_request("GET", "/filters").body, "[]");
}

class ErrorCodes : public MultiFilter {};

INSTANTIATE_FOR_STORES(ErrorCodes, memory_store_only);

TEST_P(ErrorCodes, EachErrorHasItsCodeAndCause) {
  create_filter("f");
  create_filter("tiny", {{"item_count", 1}, {"expansion", 0}});
  const auto repeat = [](const std::string& element, int count) {
    std::string list = "[" + element;
    while (--count != 0) list += "," + element;
    return list + "]";
  };
  const std::string add = R"({"op":"add","filter":"f","items":["a"]})";
  struct Case {
    std::string method, target, body;
    int status;
    std::string code, cause;
  };
  for (const Case& test : std::vector<Case>{
           {"GET", "/filters/g", "", 404, "filter_not_found", "'g'"},
           {"GET", "/nothing", "", 404, "route_not_found", "No such route"},
           {"PUT", "/query", "", 405, "method_not_allowed", "POST"},
           {"POST", "/filters", R"({"name":"f","item_count":9,"hash_count":1})", 400, "name_in_use",
            "in use"},
           {"PUT", "/filters/f", R"({"item_count":9,"hash_count":1})", 409, "name_in_use",
            "other settings"},
           {"PUT", "/filters/g", R"({"item_count":1e12,"hash_count":9})", 507, "memory_limit",
            "memory"},
           {"PUT", "/filters/g", R"({"item_count":9,"hash_count":1,"item_type":"url"})", 400,
            "invalid_argument", "item_type"},
           {"POST", "/filters/tiny/add", "a\nb", 409, "filter_full", "1 item went in"},
           {"POST", "/filters/f/remove", "a", 409, "wrong_kind", "cuckoo"},
           {"POST", "/filters/f/add?encoding=hex", "x", 400, "invalid_item", "Line 1"},
           {"DELETE", "/filters", "", 400, "invalid_argument", "prefix or all=true"},
           {"DELETE", "/filters?all=false", "", 400, "invalid_argument", "prefix or all=true"},
           {"DELETE", "/filters?prefix=", "", 400, "invalid_argument", "prefix is empty"},
           {"POST", "/query", R"({"filters":["f","g"],"items":[]})", 404, "filter_not_found",
            "'g'"},
           {"POST", "/query", R"({"prefix":"g","items":["a"]})", 404, "filter_not_found",
            "prefix 'g'"},
           {"POST", "/query", R"({"items":["a"]})", 400, "invalid_argument", "filters or prefix"},
           {"POST", "/query", R"({"filters":[],"items":["a"]})", 400, "invalid_argument", "empty"},
           {"POST", "/query", R"({"prefix":"f","item":["a"]})", 400, "invalid_argument",
            "are filters, prefix, items"},
           {"POST", "/query", R"({"prefix":"f","items":[]}x)", 400, "invalid_argument", "JSON"},
           {"POST", "/query", "[]", 400, "invalid_argument", "object"},
           {"POST", "/query", R"({"items":[],"filters":)" + repeat("\"f\"", 1001) + "}", 400,
            "invalid_argument", "1,000"},
           {"POST", "/query", R"({"prefix":"f","items":)" + repeat("1", 100'001) + "}", 400,
            "invalid_argument", "100000 items"},
           {"POST", "/batch", R"({"operations":)" + repeat(add, 10'001) + "}", 400,
            "invalid_argument", "10,000"},
           {"POST", "/batch", R"({"operations":[)" + add + R"(,{"op":"put"}]})", 400,
            "invalid_argument", "Operation 2: op"},
           {"POST", "/batch", R"({"operations":[{"op":"add","items":[]}]})", 400,
            "invalid_argument", "filter is missing"},
           {"POST", "/batch", R"({"operations":[)" + add + R"(],"defaults":{"name":"x"}})", 400,
            "invalid_argument", "In defaults"},
       }) {
    SCOPED_TRACE(test.target + " " + test.body.substr(0, 60));
    Response response = send_request(test.method, test.target, test.body);
    EXPECT_THAT(response, IsError(test.status, test.cause));
    EXPECT_EQ(response.headers["x-error-code"], test.code);
  }
  EXPECT_EQ(get_inserted_count("f"), 0);
}

}  // namespace
}  // namespace bloomsrv::testing
