// The checks of `bloomsrv copy` against data loss and token leaks, and its dry run. A bloomsrv's
// Redis port substitutes for RedisBloom.

#include <filesystem>

#include "core/redisbloom/headers.hpp"
#include "support/copy_command.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing::copy_tests {
namespace {

class CopySafeguards : public TransferTest {
 protected:
  [[nodiscard]] std::string get_url() const { return format_http_url(daemon->get_port()); }

  /// Expects that a copy over `file` fails with `cause` and changes nothing, unless it is forced.
  void expect_force_required(std::vector<std::string> arguments, const std::string& cause) const {
    arguments.insert(arguments.begin(), "copy");
    arguments.insert(arguments.end(), {file, "--replace"});
    const std::string old_content = read_file(file);
    EXPECT_THAT(run_bloomsrv(arguments), AllOf(Fails(cause), Fails("--force")));
    EXPECT_TRUE(read_file(file) == old_content);
    arguments.emplace_back("--force");
    EXPECT_THAT(run_bloomsrv(arguments), Succeeds("copied"));
    EXPECT_TRUE(read_file(file) != old_content);
  }

  void send_to_peer(const std::string& command, const std::string& expected_reply) const {
    Client connection(peer.process.get_resp_port());
    connection.send(command + "\r\n");
    EXPECT_EQ(connection.receive_reply(), expected_reply) << command;
  }

  void import_to_peer(const std::string& name) {
    EXPECT_EQ(peer.client
                  .send_request("PUT", "/filters/" + name + "/import",
                                RedisBloomSample("bloom-grown").to_filter_file())
                  .status,
              200);
  }

  json get_ttl_seconds(const std::string& name) {
    return request_json("GET", "/filters/" + name)["ttl_seconds"];
  }

  const std::string file = scratch / "file";
  PeerServer peer;
};

INSTANTIATE_FOR_STORES(CopySafeguards, memory_store_only);

TEST_P(CopySafeguards, EmptyBackupDoesNotReplaceFullBackup) {
  create_filter("ads");
  ASSERT_THAT(run_bloomsrv({"copy", get_url(), file}), HasCopied(1));
  expect_force_required({get_url(), "--match", "typo*"}, "it has 1 filters, and the copy has 0");
}

TEST_P(CopySafeguards, EmptyBackupDoesNotReplaceDamagedBackup) {
  create_filter("ads");
  write_file(file, send_request("GET", "/backup").body.substr(0, 100));
  expect_force_required({peer.url}, "it is not empty");
}

TEST_P(CopySafeguards, EmptyBackupReplacesEmptyBackup) {
  ASSERT_THAT(run_bloomsrv({"copy", get_url(), file}), HasCopied(0));
  EXPECT_THAT(run_bloomsrv({"copy", get_url(), file, "--replace"}), HasCopied(0));
}

TEST_P(CopySafeguards, BackupDoesNotShrinkBelowOneTenth) {
  for (int index = 0; index < 1000; ++index) redis->send(fmt::format("BF.ADD k{:03} a\r\n", index));
  for (int index = 0; index < 1000; ++index) ASSERT_EQ(redis->receive_reply(), ":1");
  ASSERT_THAT(run_bloomsrv({"copy", get_url(), file}), HasCopied(1000));
  EXPECT_THAT(run_bloomsrv({"copy", get_url(), file, "--replace", "--match", "k0*", "--dry-run"}),
              HasCopied(100));
  expect_force_required({get_url(), "--match", "k00*"}, "it has 1000 filters, and the copy has 10");
}

TEST_P(CopySafeguards, FilterFileDoesNotReplaceBackup) {
  create_filter("a");
  create_filter("b");
  ASSERT_THAT(run_bloomsrv({"copy", get_url(), file}), HasCopied(2));
  expect_force_required({get_url() + "/filters/a"}, "it is a backup of 2 filters");
}

TEST_P(CopySafeguards, EmptyFilterDoesNotReplaceFullFilterFile) {
  create_filter("full");
  create_filter("empty");
  load_items("full", 0, 50);
  ASSERT_THAT(run_bloomsrv({"copy", get_url() + "/filters/full", file}), HasCopied(1));
  expect_force_required({get_url() + "/filters/empty"}, "it has 50 items, and the copy has 0");
}

TEST_P(CopySafeguards, MergeFromRedisSetsMissingExpiry) {
  for (const std::string name : {"missing", "longer", "persistent"}) {
    import_to_peer(name);
    import_filter(name + "/import", RedisBloomSample("bloom-grown").to_filter_file());
  }
  send_to_peer("EXPIRE missing 5000", ":1");
  send_to_peer("EXPIRE longer 5000", ":1");
  ASSERT_EQ(send_command("EXPIRE longer 9000"), ":1");
  ASSERT_THAT(run_bloomsrv({"copy", peer.redis_url, get_url(), "--merge"}), HasCopied(3));
  EXPECT_GT(get_ttl_seconds("missing"), 4800);
  EXPECT_LE(get_ttl_seconds("missing"), 5001);
  EXPECT_GT(get_ttl_seconds("longer"), 8800);
  EXPECT_TRUE(get_ttl_seconds("persistent").is_null());
}

TEST_P(CopySafeguards, MergeFromRedisKeepsPersist) {
  const std::array<std::string, 3> names{"had-expiry", "had-none", "patched"};
  for (const std::string& name : names) {
    import_to_peer(name);
    send_to_peer("EXPIRE " + name + " 5000", ":1");
    import_filter(name + "/import", RedisBloomSample("bloom-grown").to_filter_file());
  }
  expect_replies(
      {{"EXPIRE had-expiry 5000", ":1"}, {"PERSIST had-expiry", ":1"}, {"PERSIST had-none", ":0"}});
  request_json("PATCH", "/filters/patched", R"({"ttl_seconds":null})");
  for (int round = 0; round < 2; ++round) {
    ASSERT_THAT(run_bloomsrv({"copy", peer.redis_url, get_url(), "--merge"}), HasCopied(3));
    for (const std::string& name : names) EXPECT_TRUE(get_ttl_seconds(name).is_null()) << name;
  }
}

TEST_P(CopySafeguards, FailedMergeSetsNoExpiry) {
  import_to_peer("f");
  send_to_peer("EXPIRE f 5000", ":1");
  create_filter("f");
  EXPECT_THAT(run_bloomsrv({"copy", peer.redis_url, get_url(), "--merge"}), Fails("NOT COPIED f"));
  EXPECT_TRUE(get_ttl_seconds("f").is_null());
}

TEST_P(CopySafeguards, MergeFromServerSetsNoMissingExpiry) {
  import_to_peer("f");
  send_to_peer("EXPIRE f 5000", ":1");
  import_filter("f/import", RedisBloomSample("bloom-grown").to_filter_file());
  ASSERT_THAT(run_bloomsrv({"copy", peer.url, get_url(), "--merge"}), HasCopied(1));
  EXPECT_TRUE(get_ttl_seconds("f").is_null());
}

TEST_P(CopySafeguards, ScandumpClampsItemCountToCapacity) {
  const auto make_file = [](std::size_t first_own_item) {
    Filter filter(Settings{.item_count = 1000, .false_positive_rate = 0.01}.in_redisbloom_layout());
    for (std::size_t index = 0; index < 980; ++index)
      filter.add(fmt::format("item{}", index < 900 ? index : first_own_item + index));
    return serialize_filter(filter);
  };
  import_filter("f/import", make_file(0));
  ASSERT_EQ(peer.client.send_request("PUT", "/filters/f/import", make_file(1000)).status, 200);
  ASSERT_THAT(run_bloomsrv({"copy", peer.url, get_url(), "--merge"}), HasCopied(1));
  ASSERT_GT(get_inserted_count("f"), 1000);
  const auto header = redisbloom::BloomHeader::parse(scan_dump_chunk("f", 0).second);
  ASSERT_EQ(header.layers.size(), 1);
  EXPECT_EQ(header.layers[0].capacity, 1000);
  EXPECT_EQ(header.layers[0].item_count, 1000);
}

TEST_P(CopySafeguards, DryRunPredictsMerges) {
  for (const char* name : {"incompatible", "mergeable", "new"}) import_to_peer(name);
  peer.client.send_request("POST", "/filters/mergeable/add", make_item_lines(300, 900));
  create_filter("incompatible");
  import_filter("mergeable/import", RedisBloomSample("bloom-grown").to_filter_file());
  const std::string old_backup = send_request("GET", "/backup").body;
  const auto expected = AllOf(Fails("NOT COPIED incompatible: "), Fails(R"("copied":2,)"));
  EXPECT_THAT(run_bloomsrv({"copy", peer.redis_url, get_url(), "--merge", "--dry-run"}),
              AllOf(expected, Fails("would merge mergeable\n"), Fails("would copy new\n")));
  EXPECT_TRUE(send_request("GET", "/backup").body == old_backup);
  EXPECT_THAT(run_bloomsrv({"copy", peer.redis_url, get_url(), "--merge"}), expected);
}

TEST_P(CopySafeguards, DryRunListsEveryExistingName) {
  for (const char* name : {"a", "b"}) {
    import_to_peer(name);
    create_filter(name);
  }
  for (const std::string& url : {get_url(), format_redis_url(daemon->get_resp_port())}) {
    EXPECT_THAT(run_bloomsrv({"copy", peer.url, url, "--dry-run"}),
                AllOf(Fails("NOT COPIED a"), Fails("NOT COPIED b"), Fails("give --replace")));
  }
}

TEST_P(CopySafeguards, DryRunReplacesNothing) {
  import_to_peer("a");
  import_to_peer("b");
  create_filter("a");
  for (const std::string& url : {get_url(), format_redis_url(daemon->get_resp_port())}) {
    EXPECT_THAT(run_bloomsrv({"copy", peer.url, url, "--replace", "--dry-run"}),
                AllOf(Succeeds("would replace a\n"), Succeeds("would copy b\n"),
                      Succeeds(R"("dry_run":true)")));
    EXPECT_EQ(send_command("DBSIZE"), ":1");
    EXPECT_EQ(get_inserted_count("a"), 0);
  }
}

TEST_P(CopySafeguards, DryRunCreatesNoFile) {
  import_to_peer("a");
  const TempDir output_directory;
  for (const std::string& url : {peer.url, peer.url + "/filters/a"}) {
    EXPECT_THAT(run_bloomsrv({"copy", url, output_directory / "file", "--dry-run"}),
                Succeeds("would copy "));
    EXPECT_TRUE(std::filesystem::is_empty(output_directory / ""));
  }
}

class CopyTokens : public CopySafeguards {
 protected:
  CopyTokens() { write_file(token_file, token); }

  const std::string token = "source-token-0123456789abcdef";
  const std::string token_file = scratch / "token";
};

INSTANTIATE_FOR_STORES(CopyTokens, memory_store_only);

TEST_P(CopyTokens, VariableIsNotSentToTwoServers) {
  create_filter("a");
  EXPECT_THAT(run_bloomsrv({"copy", get_url(), peer.url}, token),
              Fails("both would receive the token"));
  for (const char* flag : {"--from-token-file", "--to-token-file"}) {
    EXPECT_THAT(run_bloomsrv({"copy", get_url(), peer.url, flag, token_file}, token),
                Fails("both would receive the token"));
  }
}

TEST_P(CopyTokens, VariableAppliesToEndpointWithoutTokenFile) {
  Process source({BLOOMSRV_BINARY, "--in-memory", "--port", "0", "--token-file", token_file});
  const std::string url = format_http_url(source.wait_for_port());
  write_file(scratch / "other", "destination-token-0123456789abcdef");
  EXPECT_THAT(run_bloomsrv({"copy", url, peer.url, "--to-token-file", scratch / "other"}, token),
              HasCopied(0));
}

TEST_P(CopyTokens, VariableAppliesToBothEndpointsOnOneServer) {
  Process server({BLOOMSRV_BINARY, "--in-memory", "--port", "0", "--token-file", token_file});
  const std::string url = format_http_url(server.wait_for_port());
  write_file(file, RedisBloomSample("bloom-grown").to_filter_file());
  ASSERT_THAT(run_bloomsrv({"copy", file, url + "/filters/a"}, token), HasCopied(1));
  EXPECT_THAT(run_bloomsrv({"copy", url + "/filters/a", url + "/filters/b"}, token), HasCopied(1));
}

}  // namespace
}  // namespace bloomsrv::testing::copy_tests
