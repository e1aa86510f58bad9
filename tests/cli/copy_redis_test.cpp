// `bloomsrv copy` with a real redis-server, which has no RedisBloom module.

#include <filesystem>

#include "core/redisbloom/headers.hpp"
#include "support/copy_command.hpp"

namespace bloomsrv::testing::copy_tests {
namespace {

using Arguments = std::vector<std::string>;

/// HSET acts as BF.LOADCHUNK, so a loaded key is a hash from each iterator to its chunk.
class RedisServer {
 public:
  explicit RedisServer(const Arguments& options = {}) : process_(make_command(options)) {
    for (std::string line; !line.contains("Ready to accept");) {
      line = process_.read_output();
      if (line.empty()) throw std::runtime_error("redis-server exited: " + process_.read_stderr());
    }
    client_.emplace(port);
  }

  std::string send_command(const Arguments& command) {
    client_->send(format_command(command));
    return client_->receive_reply();
  }
  std::string get_string(const Arguments& command) {
    const std::string reply = send_command(command);
    return reply.substr(reply.find(' ') + 1);
  }
  void assign_all_slots() {
    EXPECT_EQ(send_command({"CLUSTER", "ADDSLOTSRANGE", "0", "16383"}), "+OK");
  }
  void wait_until_contains(const Arguments& command, const std::string& text) {
    wait_until_or_throw([&] { return send_command(command).contains(text); });
  }

  const std::uint16_t port = find_free_port();
  const std::string bus_port = std::to_string(find_free_port());
  const std::string url = format_redis_url(port);

 private:
  [[nodiscard]] Arguments make_command(const Arguments& options) const {
    Arguments command{"redis-server",
                      "--bind",
                      "127.0.0.1",
                      "--port",
                      std::to_string(port),
                      "--cluster-port",
                      bus_port,
                      "--save",
                      "",
                      "--dir",
                      data_directory_ / "",
                      "--repl-diskless-sync-delay",
                      "0",
                      "--rename-command",
                      "HSET",
                      "BF.LOADCHUNK"};
    command.append_range(options);
    return command;
  }

  TempDir data_directory_;
  Process process_;
  std::optional<Client> client_;
};

class CopyRedis : public ::testing::Test {
 protected:
  CopyRedis() { write_file(filter_file, RedisBloomSample("bloom-grown").to_filter_file()); }

  /// Returns the path of a self-signed certificate. Its key is in that path plus ".key".
  [[nodiscard]] std::string make_host_certificate(const std::string& host) const {
    const std::string path = scratch / host;
    run_program({"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                 "-nodes", "-subj", "/CN=" + host, "-addext", "subjectAltName=DNS:" + host, "-out",
                 path, "-keyout", path + ".key"});
    return path;
  }

  [[nodiscard]] Arguments make_tls_options(const Arguments& extra_options = {}) const {
    Arguments options{"--tls-port",         tls_port,
                      "--tls-cert-file",    make_host_certificate("localhost"),
                      "--tls-key-file",     scratch / "localhost.key",
                      "--tls-ca-cert-file", make_host_certificate("client")};
    options.append_range(extra_options);
    return options;
  }

  [[nodiscard]] CommandResult copy_over_tls(const Arguments& options,
                                            const std::string& host = "localhost") const {
    Arguments arguments{"copy", fmt::format("rediss://{}:{}", host, tls_port), backup, "--ca-file",
                        scratch / "localhost"};
    arguments.append_range(options);
    return run_bloomsrv(arguments);
  }

  TempDir scratch;
  const std::string backup = scratch / "backup";
  const std::string filter_file = scratch / "f.filter";
  const std::string tls_port = std::to_string(find_free_port());
};

TEST_F(CopyRedis, NonFilterKeysAreReportedAsSkipped) {
  RedisServer redis({"--requirepass", "hunter2"});
  for (const Arguments& command : {Arguments{"AUTH", "hunter2"},
                                   {"SET", "text", "1"},
                                   {"SELECT", "3"},
                                   {"SADD", "set\xff", "a"},
                                   {"LPUSH", "list", "a"}})
    ASSERT_THAT(redis.send_command(command), ::testing::AnyOf("+OK", ":1"));

  EXPECT_THAT(run_bloomsrv({"copy", redis.url, backup}), Fails("needs a password"));
  write_file(scratch / "password", "hunter2\n");
  EXPECT_THAT(run_bloomsrv({"copy", redis.url, backup, "--from-token-file", scratch / "password"}),
              AllOf(HasCopied(0), Succeeds(R"("skipped":1,)"),
                    Succeeds("skipped text: its type is string")));
  EXPECT_THAT(
      run_bloomsrv({"copy", fmt::format("redis://default:hunter2@127.0.0.1:{}/3", redis.port),
                    backup, "--replace"}),
      AllOf(Succeeds("skipped set~xff: its type is set"), Succeeds("skipped list:")));
  EXPECT_THAT(run_bloomsrv({"verify", backup}), Succeeds("0 filters"));
}

TEST_F(CopyRedis, ValkeyBloomFilterCountsAsFailed) {
  // GET acts as TYPE, so a key's value is its type.
  RedisServer redis({"--rename-command", "TYPE", "UNUSED", "--rename-command", "GET", "TYPE"});
  redis.send_command({"SET", "users", "bloomfltr"});
  EXPECT_THAT(run_bloomsrv({"copy", redis.url, backup}),
              AllOf(Fails("NOT COPIED users: its type is valkey-bloom's"), Fails(R"("failed":1)")));
}

TEST_F(CopyRedis, IncompleteBackupDoesNotReplaceFullBackup) {
  RedisServer redis({"--rename-command", "TYPE", "UNUSED", "--rename-command", "GET", "TYPE"});
  redis.send_command({"SET", "users", "bloomfltr"});
  const std::string old_content = read_file(filter_file);
  EXPECT_THAT(run_bloomsrv({"copy", redis.url, filter_file, "--replace"}),
              Fails("lacks 1 filters"));
  EXPECT_TRUE(read_file(filter_file) == old_content);
}

TEST_F(CopyRedis, ReplicaWithLinkDownIsAnError) {
  std::optional<RedisServer> primary(std::in_place);
  RedisServer replica({"--replicaof", "127.0.0.1", std::to_string(primary->port)});
  replica.wait_until_contains({"INFO", "replication"}, "master_link_status:up");
  EXPECT_THAT(run_bloomsrv({"copy", replica.url, backup, "--dry-run"}), HasCopied(0));
  primary.reset();
  replica.wait_until_contains({"INFO", "replication"}, "master_link_status:down");
  EXPECT_THAT(run_bloomsrv({"copy", replica.url, backup}), Fails("link to its primary is down"));
  EXPECT_FALSE(std::filesystem::exists(backup));
}

TEST_F(CopyRedis, UserWithoutInfoReadsOnlyPrimary) {
  RedisServer primary;
  RedisServer replica({"--replicaof", "127.0.0.1", std::to_string(primary.port)});
  // A replica that may not replicate retries at once, until its log fills the pipe and blocks it.
  for (RedisServer* server : {&primary, &replica}) {
    ASSERT_EQ(
        server->send_command({"ACL", "SETUSER", "default", "-@dangerous", "+psync", "+replconf"}),
        "+OK");
  }
  EXPECT_THAT(run_bloomsrv({"copy", replica.url, backup}), Fails("cannot be checked"));
  EXPECT_THAT(run_bloomsrv({"copy", primary.url, backup}), HasCopied(0));
}

TEST_F(CopyRedis, SlotMigrationIsAnError) {
  RedisServer owner({"--cluster-enabled", "yes"});
  RedisServer importer({"--cluster-enabled", "yes"});
  owner.assign_all_slots();
  const std::string importer_id = importer.get_string({"CLUSTER", "MYID"});
  owner.send_command(
      {"CLUSTER", "MEET", "127.0.0.1", std::to_string(importer.port), importer.bus_port});
  owner.wait_until_contains({"CLUSTER", "NODES"}, importer_id);
  ASSERT_EQ(owner.send_command({"CLUSTER", "SETSLOT", "42", "MIGRATING", importer_id}), "+OK");
  EXPECT_THAT(run_bloomsrv({"copy", owner.url, backup}), Fails("is migrating slot 42,"));
  ASSERT_EQ(owner.send_command({"CLUSTER", "SETSLOT", "42", "STABLE"}), "+OK");
  EXPECT_THAT(run_bloomsrv({"copy", owner.url, backup}), HasCopied(0));
}

TEST_F(CopyRedis, TemporaryKeyInClusterMatchesAclPattern) {
  RedisServer redis({"--cluster-enabled", "yes"});
  redis.assign_all_slots();
  ASSERT_EQ(redis.send_command({"ACL", "SETUSER", "ads", "on", ">secret", "~ads:*", "+@all"}),
            "+OK");
  redis.wait_until_contains({"CLUSTER", "INFO"}, "cluster_state:ok");
  for (const std::string key : {"ads:plain", "ads:{tag}x", "ads:{}x", "ads:{x", "ads:}x"}) {
    std::filesystem::copy_file(filter_file, scratch / (key + ".filter"));
    EXPECT_THAT(run_bloomsrv({"copy", scratch / (key + ".filter"),
                              fmt::format("redis://ads:secret@127.0.0.1:{}", redis.port)}),
                HasCopied(1));
    EXPECT_EQ(redis.send_command({"EXISTS", key}), ":1") << key;
  }
  EXPECT_EQ(redis.send_command({"DBSIZE"}), ":5");
}

TEST_F(CopyRedis, ReplaceOverwritesOtherTypeOnlyWithForce) {
  RedisServer redis;
  redis.send_command({"SET", "f", "precious"});
  EXPECT_THAT(run_bloomsrv({"copy", filter_file, redis.url, "--replace"}),
              Fails("NOT COPIED f: Redis has a key of the type string"));
  EXPECT_EQ(redis.get_string({"GET", "f"}), "precious");
  EXPECT_THAT(run_bloomsrv({"copy", filter_file, redis.url, "--replace", "--force"}), HasCopied(1));
  EXPECT_EQ(redis.send_command({"TYPE", "f"}), "+hash");
}

TEST_F(CopyRedis, StoredItemCountIsClampedToCapacity) {
  const Dump dump = RedisBloomSample("bloom-grown").dump;
  auto header = redisbloom::BloomHeader::parse(dump.front().second);
  ASSERT_EQ(header.layers.front().item_count, header.layers.front().capacity);
  header.layers.front().item_count += 60;
  std::string bytes;
  redisbloom::DumpToFileConverter converter(redisbloom::DumpType::bloom, header.encode(), bytes);
  for (const auto& [iterator, chunk] : std::span(dump).subspan(1))
    converter.feed_chunk(iterator, chunk, [&](std::string_view output) { bytes += output; });
  write_file(filter_file, bytes);

  RedisServer redis;
  ASSERT_THAT(run_bloomsrv({"copy", filter_file, redis.url}), HasCopied(1));
  EXPECT_EQ(redis.get_string({"HGET", "f", "1"}), dump.front().second);
}

TEST_F(CopyRedis, PresentsClientCertificate) {
  const RedisServer redis(make_tls_options());
  EXPECT_THAT(
      copy_over_tls({"--cert-file", scratch / "client", "--key-file", scratch / "client.key"}),
      HasCopied(0));
  write_file(scratch / "both", read_file(scratch / "client") + read_file(scratch / "client.key"));
  EXPECT_THAT(copy_over_tls({"--cert-file", scratch / "both", "--replace"}), HasCopied(0));
}

TEST_F(CopyRedis, ClientCertificateErrorsNameTheirCause) {
  const RedisServer redis(make_tls_options());
  const std::string untrusted = make_host_certificate("untrusted");
  EXPECT_THAT(copy_over_tls({}), Fails("requires a client certificate"));
  EXPECT_THAT(copy_over_tls({"--cert-file", untrusted, "--key-file", untrusted + ".key"}),
              Fails("requires a client certificate"));
  EXPECT_THAT(copy_over_tls({"--cert-file", scratch / "missing"}),
              Fails("cannot load the client certificate"));
  EXPECT_THAT(copy_over_tls({"--cert-file", scratch / "client", "--key-file", untrusted + ".key"}),
              Fails("cannot load the private key"));
}

TEST_F(CopyRedis, ClusterNodeIsVerifiedAgainstUrlHost) {
  RedisServer redis(
      make_tls_options({"--tls-auth-clients", "no", "--tls-cluster", "yes", "--cluster-enabled",
                        "yes", "--cluster-announce-ip", "127.0.0.1"}));
  redis.assign_all_slots();
  EXPECT_THAT(copy_over_tls({}, "127.0.0.1"), Fails("is not trusted"));
  EXPECT_THAT(copy_over_tls({}), HasCopied(0));
}

}  // namespace
}  // namespace bloomsrv::testing::copy_tests
