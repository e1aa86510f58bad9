#include "support/resp_test.hpp"

namespace bloomsrv::testing {
namespace {

class Metrics : public RespTest {
 protected:
  std::map<std::string, double> scrape_metrics() {
    std::map<std::string, double> samples;
    std::istringstream lines(send_request("GET", "/metrics").body);
    for (std::string line; std::getline(lines, line);) {
      const std::size_t space = line.rfind(' ');
      if (line[0] != '#') samples[line.substr(0, space)] = std::stod(line.substr(space));
    }
    return samples;
  }
};

INSTANTIATE_FOR_STORES(Metrics, memory_store_only);

TEST_P(Metrics, SamplesReflectTrafficOnBothProtocols) {
  auto before = scrape_metrics();
  expect_replies({{"BF.ADD f a", ":1"},
                  {"BF.ADD f b", ":1"},
                  {"BF.MEXISTS f a b", "*2 :1 :1"},
                  {"NONSENSE", "-ERR..."}});
  request_json("POST", "/filters/f/check", "a\nb\nc\n");
  request_json("PUT", "/filters/f/load", make_item_lines(0, 30'000));
  send_request("GET", "/filters/none");
  send_request("GET", "/nowhere");
  auto after = scrape_metrics();
  const std::map<std::string, double> expected_deltas{
      {R"(requests_total{protocol="resp",call="bf.add"})", 2},
      {R"(requests_total{protocol="resp",call="other"})", 1},
      {R"(requests_total{protocol="http",call="PUT /filters/{name}/load"})", 1},
      {R"(requests_total{protocol="http",call="other"})", 1},
      {R"(errors_total{protocol="resp",status="error"})", 1},
      {R"(errors_total{protocol="http",status="404"})", 2},
      {R"(items_total{protocol="resp"})", 4},
      {R"(items_total{protocol="http"})", 30'003},
      {R"(request_duration_seconds_count{protocol="resp"})", 4},
      {R"(request_duration_seconds_bucket{protocol="http",le="+Inf"})", 5},
      {"filters", 1}};
  for (const auto& [name, expected_delta] : expected_deltas) {
    EXPECT_EQ(after["bloomsrv_" + name] - before["bloomsrv_" + name], expected_delta) << name;
  }
  EXPECT_EQ(after["bloomsrv_connections"], 2);
  const json info = request_json("GET", "/filters/f");
  EXPECT_EQ(after[R"(bloomsrv_filter_false_positive_ratio{filter="f"})"],
            info["current_false_positive_rate"]);
  EXPECT_EQ(after[R"(bloomsrv_filter_fill_ratio{filter="f"})"],
            info["inserted"].get<double>() / info["capacity"].get<double>());
}

TEST_P(Metrics, FillRatioReportsUsedCapacityOfFixedFilter) {
  send_command("CF.RESERVE copies 1000 EXPANSION 0");
  for (int i = 0; i < 20; ++i) request_json("POST", "/filters/copies/add", make_item_lines(0, 100));
  send_command("BF.RESERVE loose 0.5 1000 NONSCALING");
  EXPECT_EQ(send_request("POST", "/filters/loose/add", make_item_lines(0, 10'000)).status, 409);
  auto samples = scrape_metrics();
  EXPECT_EQ(samples[R"(bloomsrv_filter_items{filter="copies"})"], 2000);
  EXPECT_NEAR(samples[R"(bloomsrv_filter_fill_ratio{filter="copies"})"], 0.1, 0.01);
  EXPECT_EQ(samples[R"(bloomsrv_filter_fill_ratio{filter="loose"})"], 1);
}

TEST_P(Metrics, StorageSamplesReflectSnapshot) {
  options.in_memory = false;
  SetUp();
  create_filter("f");
  EXPECT_GT(scrape_metrics()["bloomsrv_journal_bytes"], 0);
  EXPECT_EQ(send_command("SAVE"), "+OK");
  EXPECT_EQ(scrape_metrics()["bloomsrv_journal_bytes"], 0);
  EXPECT_EQ(scrape_metrics()["bloomsrv_snapshots_total"], 1);
}

TEST_P(Metrics, FilterNamesAreEscapedInLabels) {
  create_filter(R"(a"} 1 \)");
  EXPECT_EQ(scrape_metrics().at(R"(bloomsrv_filter_items{filter="a\"} 1 \\"})"), 0);
}

TEST_P(Metrics, PerFilterSeriesAreLimitedTo100Filters) {
  for (int i = 0; i < 120; ++i) create_filter("f" + std::to_string(i));
  const auto samples = scrape_metrics();
  EXPECT_EQ(std::ranges::count_if(samples,
                                  [](const auto& sample) {
                                    return sample.first.starts_with("bloomsrv_filter_items");
                                  }),
            100);
}

TEST_P(Metrics, AnswersAreCountedByResult) {
  create_filter("fixed", {{"item_count", 2}, {"expansion", 0}});
  request_json("POST", "/filters/fixed/add", "a\nb\na\n");
  EXPECT_EQ(send_request("POST", "/filters/fixed/add", "c\nd\n").status, 409);
  expect_replies({{"BF.MEXISTS fixed a x y", "*3 :1 :0 :0"}, {"BF.EXISTS missing a", ":0"}});
  auto samples = scrape_metrics();
  for (const auto& [series, count] :
       std::map<std::string, double>{{R"(lookups_total{result="hit"})", 1},
                                     {R"(lookups_total{result="miss"})", 3},
                                     {R"(adds_total{result="refused"})", 2},
                                     {R"(filter_lookups_total{filter="fixed",result="miss"})", 2},
                                     {R"(filter_adds_total{filter="fixed",result="new"})", 2},
                                     {R"(filter_adds_total{filter="fixed",result="repeated"})", 1},
                                     {R"(filter_adds_total{filter="fixed",result="refused"})", 2},
                                     {R"(filter_fixed{filter="fixed"})", 1}}) {
    EXPECT_EQ(samples["bloomsrv_" + series], count) << series;
  }
  EXPECT_EQ(request_json("GET", "/filters/fixed")["full"], true);
}

TEST_P(Metrics, SmallFiltersDoNotEvictLargeOrBusyFilterSeries) {
  create_filter("z large", {{"item_count", 100'000}});
  send_command("BF.ADD z-busy a");
  request_json("POST", "/filters/z-busy/check", make_item_lines(0, 1000));
  constexpr int count = 10'000;
  std::string adds;
  for (int i = 0; i < count; ++i) adds += "BF.ADD " + std::to_string(i) + " a\r\n";
  redis->send(adds);
  for (int i = 0; i < count; ++i) redis->receive_reply();
  auto samples = scrape_metrics();
  EXPECT_GT(samples[R"(bloomsrv_filter_size_bytes{filter="z large"})"], 100'000);
  EXPECT_EQ(samples[R"(bloomsrv_filter_lookups_total{filter="z-busy",result="miss"})"], 1000);
  EXPECT_EQ(samples["bloomsrv_filters"], count + 2);
}

}  // namespace
}  // namespace bloomsrv::testing
