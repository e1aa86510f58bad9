#include <boost/algorithm/string.hpp>
#include <nlohmann/json.hpp>
#include <set>

// Without these, nlohmann/json asks for the iterators of valijson's classes before they are
// defined.
namespace valijson::adapters {
class NlohmannJsonArray;
class NlohmannJsonObject;
}  // namespace valijson::adapters
template <>
struct nlohmann::adl_serializer<valijson::adapters::NlohmannJsonArray> {};
template <>
struct nlohmann::adl_serializer<valijson::adapters::NlohmannJsonObject> {};

#include <valijson/adapters/nlohmann_json_adapter.hpp>
#include <valijson/schema.hpp>
#include <valijson/schema_parser.hpp>
#include <valijson/validator.hpp>

#include "http/routes.hpp"
#include "support/redisbloom.hpp"
#include "support/source_test.hpp"

namespace bloomsrv::testing {
namespace {

class OpenApi : public SourceTest {
 protected:
  void SetUp() override {
    SourceTest::SetUp();
    start_serving();
    document = request_json("GET", "/openapi.json");
  }

  [[nodiscard]] json resolve_reference(const json& node) const {
    if (!node.contains("$ref")) return node;
    return document.at(json::json_pointer(node["$ref"].get<std::string>().substr(1)));
  }

  [[nodiscard]] json get_operation(std::string_view method, std::string_view path) const {
    return document["paths"].at(std::string(path)).at(boost::to_lower_copy(std::string(method)));
  }

  [[nodiscard]] bool matches_schema(const json& value, const json& schema) const {
    using Adapter = valijson::adapters::NlohmannJsonAdapter;
    const json root{{"allOf", {schema}}, {"components", document["components"]}};
    valijson::Schema parsed;
    valijson::SchemaParser().populateSchema(Adapter(root), parsed);
    return valijson::Validator().validate(parsed, Adapter(value), nullptr);
  }

  /// Sends the request for the filter "f", and validates both bodies against the OpenAPI document.
  Response expect_documented_response(const std::string& method, const std::string& target,
                                      const std::string& body, unsigned status) {
    const std::string path = target.substr(0, target.find('?'));
    SCOPED_TRACE(method + " " + path);
    const json operation_spec = get_operation(method, path);
    const bool is_json = body.starts_with('{') || body.starts_with('[');
    if (is_json) {
      EXPECT_EQ(matches_schema(json::parse(body), operation_spec.at("requestBody")["content"].at(
                                                      "application/json")["schema"]),
                status != 400);
    }
    const char* const name = path.starts_with("/console/") ? "main.js" : "f";
    Response response = send_request(method, boost::replace_all_copy(target, "{name}", name), body,
                                     is_json ? json_content_type : "");
    EXPECT_EQ(response.status, status) << response.body;
    const std::string& type = response.headers["content-type"];
    const json& responses = operation_spec["responses"];
    const std::string code = std::to_string(status);
    const json schema = resolve_reference(responses.at(
        status < 400 || responses.contains(code) ? code : "default"))["content"]
                            .at(type.substr(0, type.find(';')))["schema"];
    EXPECT_TRUE(type != "application/json" || matches_schema(json::parse(response.body), schema))
        << response.body;
    exercised.insert(method + path);
    return response;
  }

  json document;
  std::set<std::string> exercised;
};

INSTANTIATE_FOR_STORES(OpenApi, memory_store_only);

TEST_P(OpenApi, MatchesTheRouteTable) {
  EXPECT_EQ(document["info"]["version"], BLOOMSRV_VERSION);
  std::size_t operation_count = 0;
  for (const json& path : document["paths"]) operation_count += path.size();
  EXPECT_EQ(operation_count, http::get_routes().size());
  for (const http::Route& route : http::get_routes()) {
    SCOPED_TRACE(route.path);
    const json operation_spec = get_operation(route.method, route.path);
    std::set<std::string> parameters{""};
    for (const json& parameter : operation_spec.value("parameters", json::array())) {
      if (resolve_reference(parameter)["in"] == "query")
        parameters.insert(resolve_reference(parameter)["name"]);
    }
    std::set<std::string> accepted{""};
    for (const std::string_view name : route.parameters)
      accepted.emplace(name == "*" ? "username" : name);
    EXPECT_EQ(parameters, accepted);
    const json security = operation_spec.value("security", document["security"]);
    EXPECT_EQ(security.empty(), route.permission == net::Permission::none);
    EXPECT_EQ(security.dump().contains("readToken"),
              route.permission == net::Permission::read ||
                  route.permission == net::Permission::authenticated);
  }
}

TEST_P(OpenApi, SchemasMatchRealTraffic) {
  const std::string filter = "/filters/{name}";
  expect_documented_response("GET", filter, "", 404);
  expect_documented_response("POST", "/filters", R"({"name":"f","item_count":10})", 400);
  expect_documented_response(
      "POST", "/filters", R"({"name":"g","item_count":99,"hash_count":9,"ttl_seconds":999})", 200);
  expect_documented_response(
      "POST", "/filters",
      R"({"name":"w","item_count":9,"false_positive_rate":0.1,"window_seconds":9,"seed":"00000000000000fF"})",
      200);
  for (const unsigned status : {201, 200})
    expect_documented_response("PUT", filter, R"({"item_count":99,"hash_count":9})", status);
  for (const char* method : {"POST", "GET"})
    expect_documented_response(method, filter + "/items?item=a", "", 200);
  expect_documented_response("POST", filter + "/add", R"({"items":["a",1]})", 200);
  expect_documented_response("POST", filter + "/check", R"(["a",2])", 200);
  expect_documented_response("POST", filter + "/check", "[1.5]", 400);
  expect_documented_response("PUT", filter + "/claims/{id}?lease_seconds=0.5", R"(["a","c","c"])",
                             200);
  expect_documented_response("DELETE", filter + "/claims/{id}", "", 200);
  for (const char* method : {"POST", "PUT"})
    expect_documented_response(method, filter + "/load", "b\n", 200);
  expect_documented_response("POST", filter + "/merge", R"({"from":"g"})", 200);
  expect_documented_response("PUT", filter + "/import?replace=true",
                             expect_documented_response("GET", filter + "/export", "", 200).body,
                             200);
  expect_documented_response("POST", filter + "/remove", R"(["a"])", 409);
  for (const char* body : {R"({"ttl_seconds":999})", R"({"ttl_seconds":null})"})
    expect_documented_response("PATCH", filter, body, 200);
  for (const char* body : {R"({"ttl_seconds":0})", "{}"})
    expect_documented_response("PATCH", filter, body, 400);
  const std::string backup = expect_documented_response("GET", "/backup?match=f", "", 200).body;
  expect_documented_response("PUT", "/restore", backup, 409);
  reconnect_http();
  expect_documented_response("PUT", "/restore?merge=true", backup, 200);
  expect_documented_response("PUT", filter + "/import?replace=true",
                             RedisBloomSample("bloom-plain").to_filter_file(), 200);
  EXPECT_THAT(expect_documented_response("PUT", "/restore?merge=true", backup, 409).body,
              HasSubstr("not_merged"));
  EXPECT_THAT(expect_documented_response("GET", "/filters?prefix=f", "", 200).body,
              HasSubstr("redisbloom"));
  expect_documented_response(
      "POST", "/filters", R"({"name":"r","item_count":9,"hash_count":2,"kind":"redisbloom"})", 400);
  const std::string tag =
      expect_documented_response("GET", filter + "/export", "", 200).headers["etag"];
  const unsigned unchanged =
      send_request("GET", "/filters/f/export", {}, "If-None-Match: " + tag + "\r\n").status;
  EXPECT_TRUE(get_operation("GET", filter + "/export")["responses"]
                  .at(std::to_string(unchanged))["headers"]
                  .contains("ETag"));
  expect_documented_response("DELETE", filter, "", 200);
  expect_documented_response("PUT", filter, R"({"item_count":99,"kind":"cuckoo","counting":true})",
                             201);
  expect_documented_response("POST", filter + "/remove", R"(["a"])", 200);
  expect_documented_response("DELETE", filter + "/items?item=a", "", 200);
  expect_documented_response("PUT", filter + "/watch", "", 200);
  expect_documented_response("PUT", filter + "/clear", "", 200);
  expect_documented_response("POST", "/register", R"({"username":"ann"})", 201);
  for (const char* target :
       {"/filters", "/filters/{name}", "/plan?item_count=9&hash_count=2&kind=frozen",
        "/filters?contains=F", "/check?username=ann", "/healthz", "/readyz", "/metrics",
        "/openapi.json", "/", "/access", "/console/{name}", "/console.css", "/icon.svg"}) {
    expect_documented_response("GET", target, "", 200);
  }
  expect_documented_response("POST", filter + "/rename", R"({"to":"f","replace":true})", 200);
  expect_documented_response("DELETE", filter, "", 200);
  expect_documented_response(
      "POST", "/batch",
      R"({"operations":[{"op":"add","filter":"f","items":["::1","x"]},{"op":"check","filter":"f","items":["::1"]}],
          "defaults":{"item_count":9,"hash_count":9,"item_type":"ip"}})",
      200);
  expect_documented_response("POST", "/query?skip_invalid=true",
                             R"({"filters":["f"],"items":["::1","x"]})", 200);
  expect_documented_response("POST", filter + "/check?skip_invalid=true", R"(["x"])", 200);
  expect_documented_response("DELETE", "/filters?prefix=f", "", 200);
  EXPECT_EQ(exercised.size(), http::get_routes().size());
}

}  // namespace
}  // namespace bloomsrv::testing
