// Tests TLS on the server process, with curl and OpenSSL as clients.

#include <csignal>

#include "support/daemon_test.hpp"

namespace bloomsrv::testing {
namespace {

class Tls : public ::testing::Test {
 protected:
  void SetUp() override {
    make_certificate(certificate, key);
    server.emplace(build_command({"-p0", "--resp-port=0", "--data-dir", scratch / "data"}));
    const std::string ready = server->read_output();
    url = ready.substr(ready.rfind(' ') + 1);
    ASSERT_THAT(url, ::testing::StartsWith("https://127.0.0.1:")) << server->read_stderr();
    port = url.substr(url.rfind(':') + 1);
  }
  void TearDown() override { EXPECT_EQ(server->wait(SIGTERM), 0) << server->read_stderr(); }

  std::vector<std::string> build_command(std::vector<std::string> words) {
    words.insert(words.begin(), {BLOOMSRV_BINARY, "--tls-cert", certificate, "--tls-key", key});
    return words;
  }

  std::string run_curl(const std::string& path, std::vector<std::string> words = {}) {
    words.insert(words.begin(), {"curl", "-sS", "--cacert", certificate, url + path});
    return run_program(words);
  }

  TempDir scratch;
  const std::string certificate = scratch / "certificate";
  const std::string key = scratch / "key";
  std::optional<Process> server;
  std::string url;
  std::string port;
};

TEST_F(Tls, ShellCommandsVerifyCertificate) {
  write_file(scratch / "lines", make_item_lines(0, 200'000));
  const std::string filter = url + "/filters/f";
  Process client_without_ca({BLOOMSRV_BINARY, "load", filter, scratch / "lines"});
  EXPECT_EQ(client_without_ca.wait(), 1);
  EXPECT_THAT(client_without_ca.read_stderr(), HasSubstr("not trusted"));
  run_program(
      {BLOOMSRV_BINARY, "load", "--replace", "--ca-file", certificate, filter, scratch / "lines"});
  EXPECT_EQ(run_program({BLOOMSRV_BINARY, "grep", "-c", "--ca-file", certificate, filter,
                         scratch / "lines"}),
            "200000\n");
}

TEST_F(Tls, LargeBodiesTransferInBothDirections) {
  run_curl("/filters/f", {"-XPUT", "-d", R"({"item_count":300000,"false_positive_rate":1e-9})"});
  write_file(scratch / "lines", make_item_lines(0, 200'000));
  EXPECT_EQ(
      run_curl("/filters/f/load", {"-T", scratch / "lines"}),
      R"({"items":200000,"added":200000,"skipped":0,"first":"item0","skipped_by_reason":{}})");
  // With HTTP/1.0, only a clean TLS shutdown marks the end of the export.
  run_curl("/filters/f/export", {"--http1.0", "--no-alpn", "-o", scratch / "export"});
  EXPECT_THAT(run_curl("/filters/g/import", {"-T", scratch / "export"}), HasSubstr("imported"));
  const json reply = json::parse(run_curl("/filters/g/check", {"-XPOST", "-T", scratch / "lines"}));
  EXPECT_EQ(reply["contains"], std::vector<bool>(200'000, true));
  EXPECT_THAT(run_curl("/filters/none/load", {"-HExpect:", "-T", scratch / "lines"}),
              HasSubstr("not found"));
}

TEST_F(Tls, RedisPortAcceptsTlsClient) {
  const std::string client = "openssl s_client -quiet -verify_return_error -CAfile " + certificate +
                             " -connect 127.0.0.1:" + std::to_string(server->get_resp_port());
  EXPECT_EQ(run_program({"sh", "-c", R"(printf 'BF.ADD f a\r\nQUIT\r\n' | )" + client}),
            ":1\r\n+OK\r\n");
}

TEST_F(Tls, PlaintextClientGetsError) {
  EXPECT_THAT(Client(std::stoi(port)).send_request("GET", "/healthz"), IsError(400, "expects TLS"));
  Client redis(server->get_resp_port());
  redis.send("*1\r\n$4\r\nPING\r\n");
  EXPECT_EQ(redis.receive_until_close(), "-ERR This port expects TLS\r\n");
}

TEST_F(Tls, SighupReloadsOnlyMatchingCertificateKeyPair) {
  const auto send_sighup = [&](const std::string& expected_log) {
    kill(server->get_pid(), SIGHUP);
    ASSERT_TRUE(wait_until([&] { return server->read_stderr().contains(expected_log); }));
  };
  make_certificate(scratch / "next", key);
  send_sighup("keeping the old certificate");
  EXPECT_THAT(run_curl("/healthz"), HasSubstr("ok"));
  std::filesystem::rename(scratch / "next", certificate);
  EXPECT_THROW(run_curl("/healthz"), std::runtime_error);
  send_sighup("reloaded the certificate");
  EXPECT_THAT(run_curl("/healthz"), HasSubstr("ok"));
}

TEST_F(Tls, HealthCommandConnectsOverTls) {
  EXPECT_EQ(run_program(build_command({"health", "--port", port})), "ready\n");
}

using TlsLimits = DaemonTest;

INSTANTIATE_FOR_STORES(TlsLimits, memory_store_only);

TEST_P(TlsLimits, StalledHandshakeTimesOut) {
  make_certificate(options.tls_cert = scratch / "certificate", options.tls_key = scratch / "key");
  options.limits.stall_timeout = std::chrono::milliseconds(200);
  options.resp_port = 0;
  restart_daemon();
  EXPECT_EQ(Client(daemon->get_resp_port()).receive_until_close(), "");
}

TEST_F(Tls, SystemCryptoPolicyIsNeverWeakened) {
  // Only an RSA key can be used without forward secrecy.
  run_program({"openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test",
               "-out", certificate, "-keyout", key});
  const auto can_connect = [&](const std::string& policy, const std::string& client_options) {
    write_file(scratch / "policy",
               "openssl_conf=a\n[a]\nssl_conf=b\n[b]\nsystem_default=c\n[c]\n" + policy + "\n");
    std::vector<std::string> words = build_command({"-p0", "--in-memory"});
    words.insert(words.begin(), {"env", "OPENSSL_CONF=" + scratch / "policy"});
    Process policy_server(words);
    return Process({"bash", "-c",
                    "openssl s_client </dev/null -connect 127.0.0.1:" +
                        std::to_string(policy_server.wait_for_port()) + " " + client_options})
               .wait() == 0;
  };
  EXPECT_TRUE(can_connect("MinProtocol=TLSv1", "-tls1_2 -cipher ECDHE-RSA-AES128-GCM-SHA256"));
  EXPECT_FALSE(can_connect("MinProtocol=TLSv1", "-tls1_2 -cipher AES128-GCM-SHA256"));
  EXPECT_FALSE(can_connect("CipherString=AES256", "-tls1_2 -cipher ECDHE-RSA-AES128-GCM-SHA256"));
  EXPECT_FALSE(can_connect("MinProtocol=TLSv1.3", "-tls1_2"));
  EXPECT_TRUE(can_connect("MinProtocol=TLSv1.3", "-tls1_3"));
}

}  // namespace
}  // namespace bloomsrv::testing
