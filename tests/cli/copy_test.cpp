// bloomsrv copy and verify. A bloomsrv's Redis port stands in for RedisBloom.

#include <fmt/format.h>

#include <filesystem>

#include "support/compare_bytes.hpp"
#include "support/copy_command.hpp"

namespace bloomsrv::testing::copy_tests {
namespace {

TEST_P(TransferTest, CopyPreservesEveryKind) {
  create_filter_of_each_kind();
  PeerServer peer;
  const std::string url = format_http_url(daemon->get_port());
  const std::string file = scratch / "backup";
  EXPECT_THAT(run_bloomsrv({"copy", url, peer.url}), HasCopied(5));
  expect_filter_of_each_kind(peer.client);
  EXPECT_THAT(run_bloomsrv({"copy", peer.url, file}), HasCopied(5));
  EXPECT_THAT(run_bloomsrv({"copy", peer.url, file}), Fails("--replace"));
  EXPECT_THAT(run_bloomsrv({"verify", file}), Succeeds("5 filters"));

  send_command("FLUSHALL");
  EXPECT_THAT(run_bloomsrv({"copy", file, url, "--match", "c*"}), HasCopied(2));
  EXPECT_THAT(run_bloomsrv({"copy", file, url}), Fails("'counting' exists"));
  EXPECT_EQ(send_command("DBSIZE"), ":2");
  EXPECT_THAT(run_bloomsrv({"copy", file, url, "--replace"}), HasCopied(5));
  expect_filter_of_each_kind(*client);

  send_command("FLUSHALL");
  EXPECT_THAT(run_bloomsrv({"copy", peer.redis_url, url}), HasCopied(5));
  expect_filter_of_each_kind(*client);
}

TEST_P(TransferTest, CopyTransfersSingleFilter) {
  create_filter_of_each_kind();
  const std::string url = format_http_url(daemon->get_port());
  const std::string file = scratch / "one.filter";
  EXPECT_THAT(run_bloomsrv({"copy", url + "/filters/bloom-grown", file}), HasCopied(1));
  EXPECT_TRUE(compare_bytes(read_file(file), export_filter("bloom-grown")));
  EXPECT_THAT(run_bloomsrv({"verify", file}), Succeeds("1 filter"));
  EXPECT_THAT(run_bloomsrv({"copy", file, url}), HasCopied(1));
  load_items("one", 300, 900);
  EXPECT_THAT(run_bloomsrv({"copy", url + "/filters/one", file, "--merge"}), HasCopied(1));
  EXPECT_THAT(run_bloomsrv({"copy", file, url + "/filters/two"}), HasCopied(1));
  EXPECT_TRUE(contains_items("two", 0, 1200));
  EXPECT_THAT(run_bloomsrv({"copy", url + "/filters/bloom", url + "/filters/three"}), HasCopied(1));
  EXPECT_GT(request_json("GET", "/filters/three")["ttl_seconds"], 4800);
  EXPECT_THAT(run_bloomsrv({"copy", url, url + "/filters/four"}), Fails("--match"));
  EXPECT_THAT(run_bloomsrv({"copy", url + "/filters/none", scratch / "none"}), Fails("'none'"));
  EXPECT_FALSE(std::filesystem::exists(scratch / "none"));
}

TEST_P(TransferTest, CorruptSourceFileIsRejectedWithoutChanges) {
  create_filter_of_each_kind();
  const std::string backup = send_request("GET", "/backup").body;
  const std::string filter_bytes = export_filter("bloom");
  send_command("FLUSHALL");
  std::string damaged = backup;
  damaged[damaged.size() - 30] ^= 1;
  const std::string file = scratch / "file";
  for (const auto& [bytes, cause] :
       {std::pair{damaged, "checksum"},
        {backup.substr(0, backup.size() - 13), "truncated"},
        {filter_bytes.substr(0, filter_bytes.size() - 1), "truncated"}}) {
    write_file(file, bytes);
    EXPECT_THAT(run_bloomsrv({"verify", file}), Fails(cause));
    EXPECT_THAT(run_bloomsrv({"copy", file, format_http_url(daemon->get_port()), "--replace"}),
                Fails(cause));
    EXPECT_THAT(run_bloomsrv({"copy", file, scratch / "out"}), Fails(cause));
  }
  EXPECT_EQ(send_command("DBSIZE"), ":0");
  EXPECT_FALSE(std::filesystem::exists(scratch / "out"));
}

TEST_P(TransferTest, CopyContinuesAfterFailedMerge) {
  PeerServer from;
  const RedisBloomSample sample("bloom-grown");
  for (const char* name : {"a", "b", "c"})
    from.client.send_request("PUT", fmt::format("/filters/{}/import", name),
                             sample.to_later_filter_file());
  create_filter("a");
  import_filter("b/import", sample.to_filter_file());
  EXPECT_THAT(
      run_bloomsrv({"copy", from.redis_url, format_http_url(daemon->get_port()), "--merge"}),
      AllOf(Fails("NOT COPIED a"), Fails(R"("copied":2,)")));
  EXPECT_EQ(get_inserted_count("a"), 0);
  EXPECT_TRUE(contains_items("b", 0, RedisBloomSample::later_member_count) &&
              contains_items("c", 0, RedisBloomSample::later_member_count));
}

TEST_P(TransferTest, CopyToRedisTransfersOnlyCompatibleFilters) {
  PeerServer peer;
  const RedisBloomSample sample("bloom-grown");
  for (const char* name : {"plain", "~xff~x00"})
    ASSERT_EQ(
        peer.client
            .send_request("PUT", fmt::format("/filters/{}/import", name), sample.to_filter_file())
            .status,
        200);
  peer.client.send_request("PATCH", "/filters/plain", R"({"ttl_seconds":5000})");
  peer.client.send_request("PUT", "/filters/native", R"({"item_count":9,"hash_count":2})");
  const std::string url = format_redis_url(daemon->get_resp_port());
  EXPECT_THAT(run_bloomsrv({"copy", peer.url, url}),
              AllOf(Fails("NOT COPIED native"), Fails(R"("copied":2,)")));
  EXPECT_EQ(send_command("DBSIZE"), ":2");
  EXPECT_EQ(scan_dump("plain"), sample.dump);
  EXPECT_EQ(scan_dump({'\xff', '\0'}), sample.dump);
  EXPECT_GT(request_json("GET", "/filters/plain")["ttl_seconds"], 4800);
  EXPECT_EQ(send_command(R"(TTL "\xff\x00")"), ":-1");

  peer.client.send_request("POST", "/filters/plain/add", make_item_lines(300, 900));
  EXPECT_THAT(run_bloomsrv({"copy", peer.url, url, "--match", "p*"}), Fails("'plain' exists"));
  EXPECT_THAT(run_bloomsrv({"copy", peer.url, url, "--merge"}), Fails("Redis cannot merge"));
  EXPECT_THAT(run_bloomsrv({"copy", peer.url, url, "--match", "p*", "--replace"}), HasCopied(1));
  EXPECT_EQ(scan_dump("plain"), sample.later_dump);
}

TEST_P(TransferTest, CopyReadsMoreFiltersThanOpenDumpLimit) {
  PeerServer peer;
  Client source(peer.process.get_resp_port());
  constexpr int count = 1100;
  for (int i = 0; i < count; ++i) source.send(fmt::format("BF.ADD k{} item0\r\n", i));
  for (int i = 0; i < count; ++i) ASSERT_EQ(source.receive_reply(), ":1");
  // This filter's dump has several chunks.
  peer.client.send_request("PUT", "/filters/k-large",
                           R"({"item_count":500000,"false_positive_rate":1e-9})");
  peer.client.send_request("POST", "/filters/k-large/add", make_item_lines(0, 5000));
  EXPECT_THAT(run_bloomsrv({"copy", peer.redis_url, format_http_url(daemon->get_port())}),
              HasCopied(count + 1));
  EXPECT_TRUE(contains_items("k999", 0, 1) && contains_items("k-large", 0, 5000));
}

/// Adds the items from `first` on to the filter "f", on a thread of its own.
class LiveWriter {
 public:
  LiveWriter(std::uint16_t port, std::size_t first)
      : thread_([this, port, first](const std::stop_token& stop) {
          for (Client writer_client(port); !stop.stop_requested();) {
            std::this_thread::sleep_for(std::chrono::microseconds(500));
            if (acknowledged_count >= limit_) continue;
            const std::string lines = make_item_lines(first + acknowledged_count, 20);
            EXPECT_EQ(writer_client.send_request("POST", "/filters/f/add", lines).status, 200);
            acknowledged_count += 20;
          }
        }) {}

  /// Waits until `count` items are acknowledged, and lets the thread add up to 1,000 more.
  void wait_for_count(std::size_t count) {
    limit_ = count + 1000;
    wait_until_or_throw([&] { return acknowledged_count >= count; });
  }
  void stop() { thread_ = {}; }

  std::atomic<std::size_t> acknowledged_count = 0;

 private:
  std::atomic<std::size_t> limit_ = 0;
  std::jthread thread_;
};

TEST_P(TransferTest, MigrationWithConcurrentWritersLosesNoItem) {
  PeerServer old_server;
  ASSERT_EQ(old_server.client
                .send_request("PUT", "/filters/f/import",
                              RedisBloomSample("bloom-grown").to_filter_file())
                .status,
            200);
  const std::string url = format_http_url(daemon->get_port());
  const auto get_layer_count = [](Client& server) {
    return json::parse(server.send_request("GET", "/filters/f").body).at("layers").get<int>();
  };
  LiveWriter source_writer(old_server.port, 1'000'000);
  source_writer.wait_for_count(400);
  ASSERT_THAT(run_bloomsrv({"copy", old_server.redis_url, url}), HasCopied(1));
  EXPECT_TRUE(contains_items("f", 1'000'000, 400));
  const int copied_layer_count = get_layer_count(*client);

  LiveWriter destination_writer(daemon->get_port(), 2'000'000);
  destination_writer.wait_for_count(2600);
  source_writer.wait_for_count(2600);
  EXPECT_GT(std::min(get_layer_count(*client), get_layer_count(old_server.client)),
            copied_layer_count);
  destination_writer.wait_for_count(3600);
  EXPECT_THAT(run_bloomsrv({"copy", old_server.redis_url, url, "--merge"}), HasCopied(1));
  source_writer.wait_for_count(3700);
  source_writer.stop();
  destination_writer.wait_for_count(4600);
  EXPECT_THAT(run_bloomsrv({"copy", old_server.redis_url, url, "--merge"}), HasCopied(1));
  destination_writer.stop();
  if (!options.in_memory) SetUp();
  EXPECT_TRUE(contains_items("f", 0, RedisBloomSample::member_count));
  EXPECT_TRUE(contains_items("f", 1'000'000, source_writer.acknowledged_count));
  EXPECT_TRUE(contains_items("f", 2'000'000, destination_writer.acknowledged_count));
}

}  // namespace
}  // namespace bloomsrv::testing::copy_tests
