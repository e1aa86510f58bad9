#include "fuzz/session_driver.hpp"
#include "http/session.hpp"
#include "support/client.hpp"
#include "transfer/backup_format.hpp"

namespace bloomsrv::testing {
namespace {

/// Returns requests for every filter route, including those that the fixture's kind rejects.
std::vector<std::string> make_filter_requests(const FilterFixture& fixture) {
  const std::string path = "/filters/" + fixture.name;
  std::string new_items;
  for (int i = 0; i < 60; ++i) new_items += std::to_string(i) + "\n";
  std::string backup;
  engine::BackupWriter writer(backup);
  writer.begin_filter(fixture.name, 5000);
  writer.write_data(fixture.file);
  writer.finish();
  return {format_request("POST", path + "/add", "item1\n" + new_items) +
              format_request("POST", path + "/check", "item1\na") +
              format_request("POST", path + "/remove", "item2\n" + new_items) +
              format_request("DELETE", path + "/items", "item3") + format_request("GET", path),
          format_request("PUT", path + "/load?column=b", "a,b\n1,2\n") +
              format_request("PATCH", path, R"({"ttl_seconds":9})") +
              format_request("GET", path + "/export") + format_request("GET", "/backup?match=*") +
              format_request("GET", "/filters?contains=item1") + format_request("GET", "/metrics") +
              format_request("PUT", path + "/clear"),
          format_request("PUT", "/filters/g/import", fixture.file) +
              format_request("POST", path + "/merge", R"({"from":"g"})") +
              format_request("POST", path + "/rename", R"({"to":"f","replace":true})"),
          format_request("PUT", "/restore?merge=true", backup)};
}

}  // namespace

std::vector<std::string> make_seeds() {
  const std::string settings = R"("item_count":50,"false_positive_rate":0.1,"expansion":1)";
  std::vector<std::string> seeds{
      format_request("POST", "/filters", R"({"name":"g","window_seconds":5,)" + settings + "}") +
          format_request("POST", "/filters/g/items", "ann", "Origin: http://localhost\r\n"),
      format_request("PUT", "/filters/g",
                     R"({"seed":"0000000000000000","ttl_seconds":1,)" + settings + "}") +
          format_request("POST", "/filters/f/merge", R"({"from":"g"})") +
          format_request("POST", "/filters/f/rename", R"({"to":"g","replace":true})"),
      format_request("GET", "/filters/f/items?item=6+1%20&encoding=hex", {},
                     "Authorization: Bearer x\r\n"),
      format_request("POST", "/filters/f/add", R"({"items":["a",1]})",
                     "Content-Type: application/json\r\n"),
      format_request("PUT", "/filters/c", R"({"kind":"cuckoo","counting":true,)" + settings + "}") +
          format_request("POST", "/filters/c/add", "a\na") +
          format_request("POST", "/filters/c/remove", "a\nb") +
          format_request("DELETE", "/filters/c/items", "a"),
      format_request("POST", "/filters/f/check", "a\r\nb\n", "Expect: 100-continue\r\n"),
      format_request("PUT", "/filters/f/load", {}, "Transfer-Encoding: chunked\r\n") +
          "3;x=y\r\na\nb\r\n0\r\nT: v\r\n\r\n",
      format_request("PUT", "/filters/h/import?replace=true", serialize_filter(Filter({10, 0.1}))),
      "GET /filters/f/export HTTP/1.0\r\nConnection: keep-alive\r\n\r\n",
      format_request("HEAD", "/filters?limit=1&after=a") +
          format_request("PUT", "/filters/f/clear") + format_request("DELETE", "/filters/f") +
          format_request("GET", "/readyz"),
      format_request("GET", "/plan?item_count=1e3&hash_count=3") +
          format_request("GET", "/metrics")};
  for (const char* kind : {"window&window_seconds=5", "cuckoo", "frozen", "redisbloom"}) {
    seeds.push_back(
        format_request("GET", std::string("/plan?item_count=9&hash_count=3&kind=") + kind));
  }
  seeds.push_back(
      format_request("PUT", "/filters/g",
                     R"({"window_seconds":5,"renew":false,)" + settings + "}") +
      format_request("PUT", "/filters/h", R"({"kind":"cuckoo","item_count":2,"expansion":0})") +
      format_request("POST", "/filters/h/add", "a\nb\nc\nd"));
  for (const FilterFixture& fixture : get_small_fixtures())
    std::ranges::move(make_filter_requests(fixture), std::back_inserter(seeds));
  for (std::string& seed : seeds) seed.insert(0, 1, '\0');
  return seeds;
}

void fuzz_input(std::string_view input) {
  const Apis apis(prepare_store(input));
  const std::string output = run_session<http::Session>(apis.http, input);
  require(output.empty() || output.starts_with("HTTP/1.1 "), "a response has a status line");
  require(!output.starts_with("HTTP/1.1 500"), "no request causes status 500");
}

}  // namespace bloomsrv::testing
