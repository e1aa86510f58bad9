#include "bloomsrv/frozen_builder.hpp"
#include "core/format/file_chunks.hpp"
#include "support/compare_bytes.hpp"
#include "support/redisbloom.hpp"
#include "support/transfer_test.hpp"

namespace bloomsrv::testing {
namespace {

std::string get_etag(Client& server, const std::string& name) {
  return server.send_request("GET", "/filters/" + name).headers.at("etag");
}

/// Replaces the filter `name` with an empty one if it matches `etag`. Uses its own connection.
Response import_if_match(std::uint16_t port, const std::string& name, const std::string& etag) {
  std::string file;
  const Filter filter({.item_count = 7, .false_positive_rate = 0.001});
  for_each_chunk(make_chunk_producer(filter), [&](std::string_view chunk) { file += chunk; });
  return Client(port).send_request("PUT", "/filters/" + name + "/import?replace=true", file,
                                   "If-Match: " + etag + "\r\n");
}

INSTANTIATE_FOR_STORES(TransferTest, all_stores);

TEST_P(TransferTest, IfMatchFailsAfterAnyItemMutation) {
  const auto add_item = [&](const std::string& item) {
    request_json("POST", "/filters/f/add", item);
  };
  const auto recreate = [&](const json& settings) {
    send_request("DELETE", "/filters/f");
    create_filter("f", settings);
    add_item("a");
  };
  create_filter("other");
  request_json("POST", "/filters/other/add", "b");
  const json bloom{{"kind", "bloom"}};
  const json cuckoo{{"kind", "cuckoo"}};
  struct Mutation {
    std::string label;
    json settings;
    std::function<void()> apply;
  };
  const std::vector<Mutation> mutations{
      {"add", bloom, [&] { add_item("b"); }},
      {"merge", bloom, [&] { request_json("POST", "/filters/f/merge", R"({"from":"other"})"); }},
      {"clear, then add", bloom,
       [&] {
         request_json("PUT", "/filters/f/clear");
         add_item("b");
       }},
      {"delete, then create", bloom, [&] { recreate(bloom); }},
      {"remove", cuckoo, [&] { request_json("POST", "/filters/f/remove", "a"); }},
      {"add, then remove", cuckoo,
       [&] {
         add_item("b");
         request_json("POST", "/filters/f/remove", "a");
       }},
      {"second copy", {{"kind", "cuckoo"}, {"counting", true}}, [&] { add_item("a"); }},
      {"renewal", {{"window_seconds", 5000}}, [&] { add_item("a"); }}};
  for (const Mutation& mutation : mutations) {
    SCOPED_TRACE(mutation.label);
    recreate(mutation.settings);
    const std::string etag = get_etag(*client, "f");
    mutation.apply();
    EXPECT_THAT(import_if_match(daemon->get_port(), "f", etag), IsError(412, "If-Match"));
    EXPECT_EQ(request_json("GET", "/filters/f")["item_count"], 1000);
    EXPECT_EQ(import_if_match(daemon->get_port(), "f", get_etag(*client, "f")).status, 200);
  }
}

TEST_P(TransferTest, IfMatchSucceedsAfterWritesThatChangeNoItem) {
  create_filter("f", {{"kind", "cuckoo"}});
  load_items("f", 0, 10);
  const std::string etag = get_etag(*client, "f");
  load_items("f", 0, 10);
  request_json("POST", "/filters/f/remove", "absent");
  request_json("PATCH", "/filters/f", R"({"ttl_seconds":5000})");
  EXPECT_EQ(import_if_match(daemon->get_port(), "f", etag).status, 200);
}

TEST_P(TransferTest, WatchMakesOnlyTheNextNoOpWriteChangeTheETag) {
  create_filter("f", {{"kind", "cuckoo"}});
  request_json("POST", "/filters/f/add", "present");
  for (const auto& [path, item] :
       {std::pair{"/filters/f/add", "present"}, {"/filters/f/remove", "absent"}}) {
    SCOPED_TRACE(path);
    const std::string old_etag = get_etag(*client, "f");
    request_json("PUT", "/filters/f/watch");
    EXPECT_EQ(get_etag(*client, "f"), old_etag);
    request_json("POST", path, item);
    EXPECT_THAT(import_if_match(daemon->get_port(), "f", old_etag), IsError(412, "If-Match"));
    const std::string new_etag = get_etag(*client, "f");
    request_json("POST", path, item);
    EXPECT_EQ(get_etag(*client, "f"), new_etag);
  }
}

TEST_P(TransferTest, IfMatchWildcardRequiresAnExistingFilter) {
  EXPECT_THAT(import_if_match(daemon->get_port(), "f", "*"), IsError(412, "missing"));
  create_filter("f");
  EXPECT_EQ(import_if_match(daemon->get_port(), "f", "*").status, 200);
}

TEST_P(TransferTest, MalformedIfMatchIsRejected) {
  create_filter("f");
  const std::string etag = get_etag(*client, "f");
  const std::vector<std::string> headers{"", etag.substr(1), "W/" + etag, etag + ", " + etag};
  for (const std::string& header : headers)
    EXPECT_THAT(import_if_match(daemon->get_port(), "f", header), IsError(412, "one ETag"))
        << header;
}

TEST_P(TransferTest, ImportKeepsExpiryOnlyWithKeepTtl) {
  create_filter("f", {{"ttl_seconds", 5000}});
  const std::string file = export_filter("f");
  ASSERT_EQ(import_filter("f/import?replace=true&keep_ttl=true", file).status, 200);
  if (!options.in_memory) restart_daemon();
  EXPECT_GT(request_json("GET", "/filters/f")["ttl_seconds"], 4800);
  ASSERT_EQ(import_filter("f/import?replace=true", file).status, 200);
  EXPECT_TRUE(request_json("GET", "/filters/f")["ttl_seconds"].is_null());
}

TEST_P(TransferTest, ConditionalImportsReplayFromASnapshotWithTheSameResult) {
  options.in_memory = false;
  restart_daemon();
  std::map<std::string, std::string> etags;
  for (const char* name : {"accepted", "rejected"}) {
    create_filter(name);
    etags[name] = get_etag(*client, name);
    load_items(name, 0, 10);
  }
  SetUp();
  ASSERT_EQ(send_command_words({"SAVE"}), "+OK");
  ASSERT_EQ(import_if_match(daemon->get_port(), "accepted", get_etag(*client, "accepted")).status,
            200);
  ASSERT_EQ(import_if_match(daemon->get_port(), "rejected", etags["rejected"]).status, 412);
  // A clean stop could write a snapshot, which would leave nothing to replay.
  if (options.cluster_url.empty()) {
    std::filesystem::copy(scratch / "data", scratch / "copy");
    options.data_dir = scratch / "copy";
  }
  restart_daemon();
  EXPECT_EQ(request_json("GET", "/filters/accepted")["item_count"], 7);
  EXPECT_TRUE(contains_items("rejected", 0, 10));
}

TEST_P(TransferTest, ExportRoundTripsThroughImport) {
  create_filter("a", {{"item_count", 30'000}, {"seed", "0000000000000007"}});
  load_items("a", 0, 100'000);
  const std::string file = send_request("GET", "/filters/a/export").body;
  EXPECT_EQ(import_filter("b/import", file).status, 200);
  EXPECT_THAT(import_filter("b/import", file), IsError(409, "?replace=true"));
  load_items("b", 100'000, 10);
  EXPECT_EQ(import_filter("b/import?replace=true", file).status, 200);
  if (!options.in_memory) SetUp();
  EXPECT_TRUE(compare_bytes(send_request("GET", "/filters/b/export").body, file));
  EXPECT_TRUE(contains_items("b", 0, 100'000));
}

TEST_P(TransferTest, ExportOfMissingFilterReturns404) {
  EXPECT_THAT(send_request("GET", "/filters/none/export"), IsError(404, "'none'"));
}

TEST_P(TransferTest, FailedImportLeavesNoState) {
  options.max_memory = 1'000'000;
  SetUp();
  create_filter("a", {{"item_count", 60'000}});
  load_items("a", 0, 60'000);
  const std::string file = send_request("GET", "/filters/a/export").body;
  std::string damaged = file;
  damaged[5000] ^= 1;
  EXPECT_THAT(import_filter("a/import?replace=true", damaged), IsError(400, "checksum"));
  EXPECT_THAT(import_filter("b/import", file.substr(0, 130)), IsError(400, "truncated"));
  EXPECT_THAT(import_filter("b/import", ""), IsError(400, "truncated"));
  EXPECT_THAT(import_filter("b/import", file + "\n"), IsError(400, "past its end"));
  EXPECT_THAT(import_filter("b/import", "REDIS0011\xfa\x09redis-ver"),
              IsError(400, "another type of file"));
  client->send(format_request("PUT", "/filters/b/import", file).substr(0, 9000));
  ASSERT_TRUE(wait_until([&] { return daemon->get_store().get_reserved_bytes() != 0; }));
  reconnect_http();
  ASSERT_TRUE(wait_until([&] { return daemon->get_store().get_reserved_bytes() == 0; }));
  EXPECT_EQ(import_filter("c/import", file).status, 200);
  EXPECT_THAT(import_filter("d/import", file), IsError(507, "--max-memory"));
  if (!options.in_memory) SetUp();
  EXPECT_EQ(request_json("GET", "/filters").size(), 2);
  EXPECT_TRUE(contains_items("a", 0, 60'000));
}

TEST_P(TransferTest, DumpChunksRoundTripAsExportFile) {
  create_filter("a", {{"item_count", 500'000}});
  load_items("a", 0, 20'000);
  std::string file;
  for (std::string iterator = "0";;) {
    reconnect_redis();
    const std::string reply = send_command("BF.SCANDUMP a " + iterator);
    iterator = reply.substr(4, reply.find(' ', 4) - 4);
    if (iterator == "0") break;
    const std::string chunk = reply.substr(reply.find(' ', 6 + iterator.size()) + 1);
    file += chunk;
    EXPECT_EQ(send_command("EXISTS b"), ":0");
    redis->send(format_command({"BF.LOADCHUNK", "b", iterator, chunk}));
    EXPECT_EQ(redis->receive_reply(), "+OK");
  }
  EXPECT_GT(file.size(), 2 << 20);
  EXPECT_TRUE(compare_bytes(file, send_request("GET", "/filters/a/export").body));
  EXPECT_TRUE(contains_items("b", 0, 20'000));
  expect_replies({{"BF.SCANDUMP a 77", "-ERR the iterator..."},
                  {"BF.SCANDUMP none 0", "-ERR not found"},
                  {"BF.LOADCHUNK c 2 x", "-ERR the chunk is out of order..."},
                  {"BF.LOADCHUNK c 1 01234567890123456789",
                   "-ERR cannot load the dump: its first chunk is not the header..."},
                  {"BF.DEBUG b", "*2 $10 size:20000..."}});
}

TEST_P(TransferTest, DumpRetainsDeletedFilterUntilMemoryIsNeeded) {
  options.max_memory = 20'000'000;
  SetUp();
  const json large{{"item_count", 2e6}};
  create_filter("a", large);
  request_json("POST", "/filters/a/add", make_item_lines(0, 20'000));
  const auto scan_next = [&](const std::string& iterator) {
    const std::string reply = send_command("BF.SCANDUMP a " + iterator);
    return reply.starts_with('-') ? reply : reply.substr(4, reply.find(' ', 4) - 4);
  };
  std::string iterator = scan_next("0");
  send_command("DEL a");
  std::this_thread::sleep_for(std::chrono::milliseconds(600));
  iterator = scan_next(iterator);
  ASSERT_THAT(iterator, ::testing::MatchesRegex("[0-9]+"));
  create_filter("b", {{"item_count", 3e6}});
  std::this_thread::sleep_for(std::chrono::milliseconds(600));
  EXPECT_THAT(scan_next(iterator), HasSubstr("its old memory is needed"));
}

TEST_P(TransferTest, Http10ExportHasContentLength) {
  create_filter("a", {{"item_count", 1e6}});
  request_json("POST", "/filters/a/add", make_item_lines(0, 5));
  client->send("GET /filters/a/export HTTP/1.0\r\n\r\n");
  const Response file = client->receive_response();
  EXPECT_EQ(file.headers.at("content-length"), std::to_string(file.body.size()));
  reconnect_http();
  EXPECT_EQ(send_request("PUT", "/filters/b/import", file.body).status, 200);
  EXPECT_TRUE(contains_items("b", 0, 5));
}

TEST_P(TransferTest, RenamePreservesFilterId) {
  const json id = create_filter("a", {{"seed", "0000000000000007"}})["id"];
  create_filter("b");
  EXPECT_THAT(send_request("POST", "/filters/a/rename", R"({"to":"b"})"), IsError(409, "replace"));
  EXPECT_THAT(send_request("POST", "/filters/x/rename", R"({"to":"y"})"), IsError(404, "'x'"));
  EXPECT_THAT(send_request("POST", "/filters/a/rename", R"({"to":""})"), IsError(400, "to must"));
  request_json("POST", "/filters/a/rename", R"({"to":"b","replace":true})");
  EXPECT_EQ(request_json("GET", "/filters/b")["id"], id);
  expect_replies({{"RENAME a b", "-ERR no such key"},
                  {"RENAME b b", "+OK"},
                  {"BF.ADD c x", ":1"},
                  {"RENAMENX b c", ":0"},
                  {"MULTI", "+OK"},
                  {"RENAME b c", "+QUEUED"},
                  {"BF.ADD c y", "+QUEUED"},
                  {"BF.ADD b y", "+QUEUED"},
                  {"EXEC", "*3 +OK :1 :1"},
                  {"RENAMENX c d", ":1"},
                  {"BF.MEXISTS d x y", "*2 :0 :1"}});
  EXPECT_EQ(request_json("DELETE", "/filters/" + id.get<std::string>())["message"],
            "Filter 'd' has been deleted");
}

// Runs the rebuild recipe in docs/recipes.md with a concurrent writer and reader.
TEST_P(TransferTest, RebuildUnderLoadLosesNoItem) {
  create_filter("live");
  std::atomic<std::size_t> source_count = 0;
  std::atomic<std::size_t> acknowledged = 0;
  std::atomic<bool> done = false;
  const std::jthread writer([&] {
    for (Client connection(daemon->get_port()); !done; acknowledged += 10) {
      const std::string lines = make_item_lines(source_count.fetch_add(10), 10);
      connection.send_request("POST", "/filters/next/add", lines);
      EXPECT_EQ(connection.send_request("POST", "/filters/live/add", lines).status, 200);
    }
  });
  const std::jthread reader([&] {
    for (Client connection(daemon->get_port()); !done;) {
      const std::size_t acknowledged_count = acknowledged;
      const std::size_t recent_count = std::min<std::size_t>(acknowledged_count, 500);
      const Response response =
          connection.send_request("POST", "/filters/live/check",
                                  make_item_lines(acknowledged_count - recent_count, recent_count));
      EXPECT_EQ(response.status, 200);
      EXPECT_THAT(response.body, ::testing::Not(HasSubstr("false")));
    }
  });
  for (int round = 0; round < 10; ++round) {
    for (const std::size_t target_count = acknowledged + 50; acknowledged < target_count;)
      std::this_thread::yield();
    create_filter("next", {{"seed", std::string(16, '0' + round)}});
    load_items("next", 0, source_count);
    request_json("POST", "/filters/next/rename", R"({"to":"live","replace":true})");
  }
  done = true;
  EXPECT_TRUE(contains_items("live", 0, acknowledged));
}

TEST_P(TransferTest, MergeAppliesUnionOnlyForCompatibleFilters) {
  for (const char* name : {"a", "b", "grown"}) create_filter(name);
  create_filter("seed", {{"seed", "0000000000000007"}});
  create_filter("shape", {{"item_count", 5000}});
  create_filter("window", {{"window_seconds", 9}});
  load_items("a", 0, 500);
  load_items("b", 300, 500);
  load_items("grown", 1000, 5000);
  request_json("POST", "/filters/a/merge", R"({"from":"b"})");
  request_json("PUT", "/filters/b/clear");
  EXPECT_NEAR(get_inserted_count("a").get<double>(), 800, 15);
  const std::string before = send_request("GET", "/filters/a/export").body;
  for (const auto& [from, cause] :
       {std::pair{"seed", "seeds"}, {"shape", "shapes"}, {"window", "window"}, {"grown", "rate"}}) {
    EXPECT_THAT(send_request("POST", "/filters/a/merge", json{{"from", from}}.dump()),
                IsError(409, cause));
  }
  EXPECT_THAT(send_request("POST", "/filters/a/merge", R"({"from":"x"})"), IsError(404, "'x'"));
  request_json("POST", "/filters/b/merge", R"({"from":"grown"})");
  if (!options.in_memory) SetUp();
  EXPECT_TRUE(compare_bytes(send_request("GET", "/filters/a/export").body, before));
  EXPECT_TRUE(contains_items("a", 0, 800) && contains_items("b", 1000, 5000));
}

TEST_P(TransferTest, FrozenFilterIsReadOnly) {
  FrozenBuilder builder({1e-9});
  builder.add("ann");
  builder.build();
  std::string file;
  ASSERT_FALSE(builder.write(file, true));
  request_json("PUT", "/filters/f/import", file);
  for (const char* target : {"/filters/f/add", "/filters/f/items", "/filters/f/load"}) {
    const Response response = send_request("POST", target, "ann");
    EXPECT_THAT(response, IsError(409, "frozen")) << target;
    EXPECT_THAT(response.body, ::testing::Not(HasSubstr("went in"))) << target;
    reconnect_http();
  }
  EXPECT_THAT(send_request("PUT", "/filters/f/clear"), IsError(409, "kind bloom"));
  EXPECT_THAT(send_request("POST", "/filters/f/remove", "ann"), IsError(409, "kind cuckoo"));
  EXPECT_EQ(send_request("PUT", "/filters/plain", R"({"item_count":9,"hash_count":9})").status,
            201);
  EXPECT_THAT(send_request("POST", "/filters/f/merge", R"({"from":"plain"})"),
              IsError(409, "a frozen filter can only be replaced"));
  EXPECT_THAT(
      send_request("PUT", "/filters/g", R"({"item_count":9,"hash_count":9,"kind":"frozen"})"),
      IsError(400, "bloomsrv freeze"));
  expect_replies({{"BF.ADD f bob", "-ERR Filter 'f' is frozen..."},
                  {"BF.MADD f bob eve", "-ERR Filter 'f' is frozen..."},
                  {"CF.ADD f bob", "-WRONGTYPE..."},
                  {"RENAME f g", "+OK"},
                  {"BF.MEXISTS g ann bob", "*2 :1 :0"},
                  {"BF.CARD g", ":1"}});
  EXPECT_THAT(send_command("BF.DEBUG g"),
              HasSubstr("bytes:" + request_json("GET", "/filters/g")["size_bytes"].dump() + " "));
  if (!options.in_memory) restart_daemon();
  ASSERT_TRUE(wait_until([&] { return send_request("GET", "/readyz").status == 200; }));
  EXPECT_EQ(request_json("POST", "/filters/g/check", "ann\nbob\n")["contains"],
            json({true, false}));
  EXPECT_EQ(send_request("GET", "/filters/g/export").body, file);
}

TEST_P(TransferTest, RedisBloomLayoutAllowsMergeWithImportedFilter) {
  options.redisbloom_layout = true;
  SetUp();
  expect_replies({{"BF.ADD b here", ":1"},
                  {"CF.ADD c here", ":1"},
                  {"BF.RESERVE w 0.01 100 WINDOW 9", "+OK"}});
  EXPECT_EQ(request_json("GET", "/filters/w")["kind"], "window");
  const RedisBloomSample bloom("bloom-plain");
  const RedisBloomSample cuckoo("cuckoo-plain");
  for (const auto& [name, sample] :
       {std::pair<std::string, const RedisBloomSample*>{"b", &bloom}, {"c", &cuckoo}}) {
    request_json("PUT", "/filters/theirs/import?replace=true", sample->to_filter_file());
    const std::string items = make_item_lines(0, 2000);
    const json found = request_json("POST", "/filters/theirs/check", items)["contains"];
    request_json("POST", "/filters/" + name + "/merge", R"({"from":"theirs"})");
    const json merged = request_json("POST", "/filters/" + name + "/check", items)["contains"];
    ASSERT_GT(std::count(found.begin(), found.end(), true), 10);
    for (std::size_t i = 0; i < found.size(); ++i) EXPECT_GE(merged[i], found[i]);
    EXPECT_EQ(request_json("POST", "/filters/" + name + "/check", "here")["contains"][0], true);
  }
}

}  // namespace
}  // namespace bloomsrv::testing
