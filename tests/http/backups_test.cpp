#include "support/compare_bytes.hpp"
#include "support/transfer_test.hpp"

namespace bloomsrv::testing {
namespace {

std::vector<std::string> get_filter_names(const json& filters) {
  std::vector<std::string> names;
  for (const json& filter : filters) names.push_back(filter["name"]);
  return names;
}

using ::testing::ElementsAre;

TEST_P(TransferTest, RestorePreservesEveryKindWithItsExpiry) {
  EXPECT_EQ(request_json("PUT", "/restore", send_request("GET", "/backup").body)["restored"], 0);
  create_filter_of_each_kind();
  std::map<std::string, std::string> files;
  for (const char* name : {"bloom", "bloom-grown", "counting", "cuckoo-grown"})
    files[name] = export_filter(name);
  const std::string backup = send_request("GET", "/backup").body;
  const std::string partial_backup = send_request("GET", "/backup?match=*-gr?wn").body;
  send_command("FLUSHALL");
  EXPECT_EQ(request_json("PUT", "/restore", backup)["restored"], 5);
  // Verify without a restart, then after a journal replay, then after loading a snapshot.
  for (int start = 0; start < (options.in_memory ? 1 : 3); ++start) {
    if (start == 2) send_command("SAVE");
    if (start != 0) SetUp();
    expect_filter_of_each_kind(*client);
    for (const auto& [name, file] : files)
      EXPECT_TRUE(compare_bytes(export_filter(name), file)) << name;
  }
  send_command("FLUSHALL");
  request_json("PUT", "/restore", partial_backup);
  EXPECT_THAT(get_filter_names(request_json("GET", "/filters")),
              ElementsAre("bloom-grown", "cuckoo-grown"));
}

TEST_P(TransferTest, BackupRejectsOversizedPattern) {
  EXPECT_THAT(send_request("GET", "/backup?match=" + std::string(1025, 'x')),
              IsError(400, "1 KiB"));
}

TEST_P(TransferTest, RestoreOverExistingNameRequiresReplaceOrMerge) {
  create_filter("free");
  create_filter("used", {{"ttl_seconds", 5000}});
  load_items("used", 0, 100);
  const std::string backup = send_request("GET", "/backup").body;
  send_command("FLUSHALL");
  create_filter("used", {{"ttl_seconds", 100}});
  create_filter("other");
  load_items("used", 100, 100);
  EXPECT_THAT(upload_body("/restore", backup), IsError(409, "'used'"));
  EXPECT_THAT(upload_body("/restore?replace=true&merge=true", backup), IsError(400, "not both"));
  EXPECT_THAT(upload_body("/restore?merge=yes", backup), IsError(400, "true or false"));
  if (!options.in_memory) SetUp();
  EXPECT_THAT(get_filter_names(request_json("GET", "/filters")), ElementsAre("other", "used"));

  EXPECT_EQ(request_json("PUT", "/restore?merge=true", backup)["restored"], 2);
  if (!options.in_memory) SetUp();
  EXPECT_TRUE(contains_items("used", 0, 200));
  EXPECT_GT(request_json("GET", "/filters/used")["ttl_seconds"], 4800);

  request_json("PUT", "/restore?replace=true", backup);
  if (!options.in_memory) SetUp();
  EXPECT_TRUE(contains_items("used", 0, 100));
  EXPECT_EQ(get_inserted_count("used"), 100);
  EXPECT_THAT(get_filter_names(request_json("GET", "/filters")),
              ElementsAre("free", "other", "used"));
}

TEST_P(TransferTest, MergingRestoreSkipsOnlyIncompatibleFilter) {
  const char* const names[] = {"a", "b", "clash", "d", "e", "f"};
  for (const char* name : names) {
    create_filter(name);
    load_items(name, 0, 10);
  }
  const std::string backup = send_request("GET", "/backup").body;
  send_command("FLUSHALL");
  for (const char* name : {"a", "d", "e"}) create_filter(name);
  create_filter("clash", {{"seed", "0000000000000007"}});
  EXPECT_THAT(upload_body("/restore?merge=true", backup), IsError(409, "'clash'"));
  if (!options.in_memory) SetUp();
  for (const std::string name : names)
    EXPECT_EQ(contains_items(name, 0, 10), name != "clash") << name;
}

TEST_P(TransferTest, AdoptTtlRequiresMerge) {
  EXPECT_THAT(upload_body("/restore?adopt_ttl=true", send_request("GET", "/backup").body),
              IsError(400, "requires merge=true"));
}

TEST_P(TransferTest, FailedRestoreInstallsNoFilter) {
  options.max_memory = 1'000'000;
  SetUp();
  create_filter_of_each_kind();
  create_filter("large", {{"item_count", 100'000}});
  const std::string backup = send_request("GET", "/backup").body;
  const std::string file = export_filter("bloom");
  send_command("FLUSHALL");
  // The last 13 bytes are the backup's end frame.
  std::vector<std::size_t> offsets{0, 9, 12, 13, 20, backup.size() - 13, backup.size() - 1};
  for (std::size_t i = 1; i < 12; ++i) offsets.push_back(backup.size() * i / 12);
  for (const std::size_t offset : offsets) {
    EXPECT_THAT(upload_body("/restore", backup.substr(0, offset)), IsError(400, "truncated"))
        << offset;
    std::string damaged = backup;
    damaged[offset] ^= 4;
    EXPECT_EQ(upload_body("/restore?replace=true", damaged).status, 400) << offset;
  }
  EXPECT_THAT(upload_body("/restore", backup + '\0'), IsError(400, "after the end frame"));
  EXPECT_THAT(upload_body("/restore", file), IsError(400, "not a backup"));

  const std::string request = format_request("PUT", "/restore", backup);
  client->send(request.substr(0, request.size() - 1));
  ASSERT_TRUE(wait_until([&] { return daemon->get_store().get_reserved_bytes() != 0; }));
  EXPECT_EQ(send_command("DBSIZE"), ":0");
  reconnect_http();
  ASSERT_TRUE(wait_until([&] { return daemon->get_store().get_reserved_bytes() == 0; }));

  create_filter("kept", {{"item_count", 100'000}});
  EXPECT_THAT(upload_body("/restore", backup), IsError(507, "--max-memory"));
  if (!options.in_memory) SetUp();
  EXPECT_THAT(get_filter_names(request_json("GET", "/filters")), ElementsAre("kept"));
}

TEST_P(TransferTest, BackupExcludesMutationsAfterItsStart) {
  // Each large filter exceeds the socket buffers, and the small filters exceed one page of a
  // catalog snapshot.
  for (const char* name : {"large0", "large1"}) {
    create_filter(name, {{"item_count", 1.5e6}});
    load_items(name, 0, 10'000);
  }
  constexpr int small_count = 600;
  std::vector<std::pair<std::string, std::string>> adds;
  std::vector<std::pair<std::string, std::string>> mutations;
  std::vector<std::pair<std::string, std::string>> checks;
  for (int i = 0; i < small_count; ++i) {
    const std::string key = "s" + std::to_string(i);
    adds.emplace_back(fmt::format("BF.INSERT {0} ERROR 1e-9 ITEMS {0}", key), "*1 :1");
    checks.emplace_back(fmt::format("BF.MEXISTS {0} later {0}", key), "*2 :0 :1");
    if (i % 5 == 0) mutations.emplace_back(fmt::format("RENAME {0} a{0}", key), "+OK");
    if (i % 5 == 1) mutations.emplace_back("DEL " + key, ":1");
    if (i % 5 == 2) mutations.emplace_back("BF.ADD " + key + " later", ":1");
  }
  expect_replies(adds);
  const std::string large = export_filter("large0");

  Client reader(daemon->get_port());
  reader.send("GET /backup HTTP/1.0\r\n\r\n");
  std::string backup = reader.receive_bytes(1000);
  expect_replies(mutations);
  for (const char* name : {"large0", "s3"})
    request_json("PUT", "/filters/" + std::string(name) + "/clear");
  expect_replies({{"RENAME large1 s4", "+OK"}, {"BF.ADD new x", ":1"}});
  EXPECT_EQ(send_command("SAVE") == "+OK", !options.in_memory);
  expect_replies({{"FLUSHALL", "+OK"}});
  backup += reader.receive_until_close();

  EXPECT_EQ(request_json("PUT", "/restore", backup.substr(backup.find("\r\n\r\n") + 4))["restored"],
            small_count + 2);
  expect_replies(checks);
  EXPECT_TRUE(compare_bytes(export_filter("large0"), large));
  EXPECT_TRUE(contains_items("large1", 0, 10'000));
}

TEST_P(TransferTest, PatchUpdatesExpiryDurably) {
  create_filter("a");
  request_json("PATCH", "/filters/a", R"({"ttl_seconds":5000})");
  for (const char* body : {"{}", R"({"ttl_seconds":0})", R"({"ttl_seconds":-1})",
                           R"({"ttl_seconds":1.5})", R"({"ttl_seconds":1e12})"}) {
    EXPECT_THAT(send_request("PATCH", "/filters/a", body), IsError(400, "ttl_seconds")) << body;
  }
  EXPECT_THAT(send_request("PATCH", "/filters/a", R"({"ttl_seconds":9,"name":"b"})"),
              IsError(400, "name"));
  EXPECT_THAT(send_request("PATCH", "/filters/b", R"({"ttl_seconds":9})"), IsError(404, "'b'"));
  if (!options.in_memory) SetUp();
  EXPECT_NEAR(request_json("GET", "/filters/a")["ttl_seconds"].get<double>(), 5000, 60);
  for (int attempt = 0; attempt < 2; ++attempt)
    request_json("PATCH", "/filters/a", R"({"ttl_seconds":null})");
  if (!options.in_memory) SetUp();
  EXPECT_EQ(send_command("TTL a"), ":-1");
}

TEST_P(TransferTest, ConditionalExportReturns304UntilFilterChanges) {
  create_filter_of_each_kind();
  const auto get_export = [&](const std::string& name, const std::string& tags) {
    return send_request("GET", "/filters/" + name + "/export", {},
                        "If-None-Match: " + tags + "\r\n");
  };
  std::map<std::string, std::string> tags;
  for (const char* name : {"bloom", "bloom-grown", "counting", "cuckoo-grown", "window"})
    tags[name] = get_export(name, R"("other")").headers.at("etag");
  if (!options.in_memory) SetUp();
  for (const auto& [name, tag] : tags) {
    SCOPED_TRACE(name);
    Response unchanged = get_export(name, R"("other", W/)" + tag);
    EXPECT_EQ(unchanged.status, 304);
    EXPECT_EQ(unchanged.headers["etag"], tag);
    load_items(name, 7000, 10);
    Response changed = get_export(name, tag);
    EXPECT_EQ(changed.status, 200);
    EXPECT_EQ(get_export(name, changed.headers["etag"]).status, 304);
    request_json("PUT", "/filters/" + name + "/clear");
    EXPECT_EQ(get_export(name, changed.headers["etag"]).status, 200);
  }
  EXPECT_EQ(get_export("bloom", "*").status, 304);
  EXPECT_THAT(get_export("none", "*"), IsError(404, "'none'"));
}

TEST_P(TransferTest, ListFiltersByPrefix) {
  for (const char* name : {"a", "b", "b:1", "b:2", "b:3", "c"}) create_filter(name);
  const auto list_names = [&](const std::string& query) {
    return get_filter_names(request_json("GET", "/filters?" + query));
  };
  EXPECT_THAT(list_names("prefix=b"), ElementsAre("b", "b:1", "b:2", "b:3"));
  EXPECT_THAT(list_names("prefix=b:&after=a&limit=2"), ElementsAre("b:1", "b:2"));
  EXPECT_THAT(list_names("prefix=b:&after=b:2"), ElementsAre("b:3"));
  EXPECT_THAT(list_names("prefix=b&after=b:3"), ElementsAre());
  EXPECT_THAT(list_names("prefix=bb"), ElementsAre());
}

}  // namespace
}  // namespace bloomsrv::testing
