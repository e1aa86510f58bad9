#include <boost/algorithm/string/replace.hpp>
#include <set>

#include "http/routes.hpp"
#include "resp/commands.hpp"
#include "support/resp_test.hpp"

namespace bloomsrv::testing {
namespace {

using EndpointNames = std::set<std::string>;

class Access : public RespTest {
 protected:
  Access() {
    options.token.token = "all";
    options.read_token.token = "some";
    options.allowed_origins = {"https://app.example"};
  }

  /// Sends `headers` to every route, and returns the routes whose status is not `error_status`.
  EndpointNames list_routes_not_rejected(unsigned error_status, const std::string& headers) {
    EndpointNames accepted;
    for (const http::Route& route : http::get_routes()) {
      reconnect_http();
      const std::string path = boost::replace_all_copy(std::string(route.path), "{name}", "f");
      if (send_request(route.method, path, "", headers).status != error_status) {
        accepted.insert(std::string(route.method) + " " + path);
      }
    }
    return accepted;
  }

  /// Sends `first_command` and then each command on a new connection. Returns the commands whose
  /// reply does not start with `error_prefix`.
  EndpointNames list_commands_not_rejected(const std::string& error_prefix,
                                           const std::string& first_command) {
    EndpointNames accepted;
    for (const resp::Command& command : resp::get_commands()) {
      reconnect_redis();
      send_command(first_command);
      std::string line(command.name);
      for (int i = 1; i < std::abs(command.arity); ++i) line += " 1";
      if (!send_command(line).starts_with(error_prefix)) accepted.emplace(command.name);
    }
    return accepted;
  }
};

INSTANTIATE_FOR_STORES(Access, memory_store_only);

TEST_P(Access, EveryRouteRequiresAuthorizedToken) {
  EndpointNames allowed_routes{"GET /healthz",   "GET /readyz",      "GET /",
                               "GET /console/f", "GET /console.css", "GET /icon.svg"};
  for (const std::string& headers :
       {std::string(), format_bearer_header("al"), format_bearer_header("alll"),
        format_bearer_header(""), std::string("Authorization: Basic all\r\n")}) {
    EXPECT_EQ(list_routes_not_rejected(401, headers), allowed_routes) << headers;
  }
  allowed_routes.insert({"GET /filters", "GET /filters/f", "GET /filters/f/items",
                         "POST /filters/f/check", "GET /access", "GET /check", "GET /plan",
                         "GET /metrics", "GET /openapi.json", "POST /query", "POST /batch"});
  EXPECT_EQ(list_routes_not_rejected(403, format_bearer_header("some")), allowed_routes);
  for (const unsigned error_status : {401, 403}) {
    EXPECT_EQ(list_routes_not_rejected(error_status, "authorization: bEARER   all\r\n").size(),
              http::get_routes().size());
  }
}

TEST_P(Access, UnknownPathReturnsBearerChallenge) {
  EXPECT_THAT(send_request("GET", "/nowhere").headers["www-authenticate"], HasSubstr("Bearer"));
}

TEST_P(Access, HeadRequestRequiresToken) {
  EXPECT_EQ(send_request("HEAD", "/filters").status, 401);
}

TEST_P(Access, CorsPreflightRequiresNoToken) {
  EXPECT_EQ(send_request("OPTIONS", "/filters", {}, "Origin: https://app.example\r\n").status, 200);
}

TEST_P(Access, EveryCommandRequiresAuthorizedToken) {
  EXPECT_EQ(list_commands_not_rejected("-NOAUTH", "AUTH wrong"),
            EndpointNames({"auth", "quit", "reset"}));
  EXPECT_EQ(
      list_commands_not_rejected("-NOPERM", "AUTH some"),
      EndpointNames({"auth",       "bf.card",     "bf.debug", "bf.exists",  "bf.info", "bf.mexists",
                     "cf.count",   "cf.exists",   "cf.info",  "cf.mexists", "client",  "command",
                     "config",     "dbsize",      "discard",  "echo",       "exec",    "exists",
                     "hello",      "info",        "keys",     "memory",     "multi",   "ping",
                     "pttl",       "quit",        "scan",     "select",     "ttl",     "type",
                     "expiretime", "pexpiretime", "module",   "reset",      "role",    "time",
                     "unwatch"}));
  EXPECT_EQ(list_commands_not_rejected("-NO", "HELLO 3 AUTH default all").size(),
            resp::get_commands().size());
}

TEST_P(Access, AuthTakesEffectInPipelineOrder) {
  expect_replies({{"BF.ADD f a", "-NOAUTH..."},
                  {"AUTH nobody all", "-WRONGPASS..."},
                  {"HELLO 3 AUTH default no", "-WRONGPASS..."},
                  {"AUTH default all", "+OK"},
                  {"BF.ADD f a", ":1"},
                  {"AUTH some", "+OK"},
                  {"BF.ADD f b", "-NOPERM..."},
                  {"MULTI", "+OK"},
                  {"DEL f", "-NOPERM..."},
                  {"EXEC", "-EXECABORT..."},
                  {"BF.MEXISTS f a b", "*2 :1 :0"},
                  {"RESET", "+RESET"},
                  {"BF.EXISTS f a", "-NOAUTH..."}});
}

TEST_P(Access, UnauthenticatedRequestIsRejectedBeforeItsBody) {
  for (const char* framing : {"Content-Length: 1000000\r\n", "Transfer-Encoding: chunked\r\n",
                              "Content-Length: 5\r\nExpect: 100-continue\r\n"}) {
    reconnect_http();
    client->send(format_request("POST", "/filters/f/add", {}, framing));
    EXPECT_THAT(client->receive_response(), IsError(401, "token"));
  }
  redis->send("*2\r\n$4\r\nECHO\r\n$9000000\r\n" + std::string(20'000, 'x'));
  EXPECT_THAT(redis->receive_until_close(), ::testing::StartsWith("-NOAUTH"));
}

TEST_P(Access, IdleUnauthenticatedClientIsDisconnected) {
  options.limits.stall_timeout = std::chrono::milliseconds(300);
  SetUp();
  redis->send("AUTH some\r\n");
  EXPECT_EQ(redis->receive_reply(), "+OK");
  EXPECT_EQ(send_request("GET", "/healthz").status, 200);
  EXPECT_EQ(client->receive_until_close() + Client(daemon->get_resp_port()).receive_until_close(),
            "");
  EXPECT_EQ(send_command("PING"), "+PONG");
}

TEST_P(Access, ReloadOfInvalidTokenFileKeepsOldToken) {
  options.token = {"", scratch / "token"};
  write_file(options.token.file, "\xef\xbb\xbfold\r\n");
  SetUp();
  EXPECT_EQ(send_command("AUTH old"), "+OK");
  for (const std::string& bad : {std::string(), std::string("\xff\xfen\0e\0", 6),
                                 std::string("a\nb"), std::string("some")}) {
    write_file(options.token.file, bad);
    daemon->reload_secrets();
    EXPECT_EQ(send_command("BF.ADD f a")[0], ':');
    EXPECT_THROW(cli::Daemon{options}, std::runtime_error);
  }
}

TEST_P(Access, ReloadRevokesOldToken) {
  options.token = {"", scratch / "token"};
  write_file(options.token.file, "old");
  SetUp();
  EXPECT_EQ(send_command("AUTH old"), "+OK");
  write_file(options.token.file, "new");
  daemon->reload_secrets();
  EXPECT_THAT(send_command("PING"), ::testing::StartsWith("-NOAUTH"));
  EXPECT_EQ(send_request("GET", "/filters", {}, format_bearer_header("old")).status, 401);
  EXPECT_EQ(send_request("GET", "/filters", {}, format_bearer_header("new")).status, 200);
}

TEST(AccessOptions, InvalidOptionFailsStartupWithoutPrintingSecret) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> invalid_cases{
      {{"BLOOMSRV_TOKEN=", BLOOMSRV_BINARY}, "BLOOMSRV_TOKEN"},
      {{BLOOMSRV_BINARY, "--token", "hunter2 x"}, "--token"},
      {{BLOOMSRV_BINARY, "--tokn", "hunter2"}, "--tokn"},
      {{BLOOMSRV_BINARY, "--tokn=hunter2"}, "--tokn"},
      {{BLOOMSRV_BINARY, "-thunter2"}, "--help"},
      {{BLOOMSRV_BINARY, "--token", "--compat-replies"}, "--token"},
      {{BLOOMSRV_BINARY, "--read-token=hunter2"}, "needs a --token"},
      {{BLOOMSRV_BINARY, "--token=hunter2", "--token-file=x"}, "not both"},
      {{BLOOMSRV_BINARY, "--token-file=/nowhere"}, "No such file"},
      {{BLOOMSRV_BINARY, "--tls-cert=x"}, "--tls-key"}};
  for (auto [arguments, expected] : invalid_cases) {
    arguments.insert(arguments.begin(), {"env", "BLOOMSRV_IN_MEMORY=1", "BLOOMSRV_PORT=0"});
    Process process(arguments);
    ASSERT_EQ(process.read_output(), "");
    EXPECT_EQ(process.wait(), 1);
    EXPECT_THAT(process.read_stderr(),
                ::testing::AllOf(HasSubstr(expected), Not(HasSubstr("hunter2"))));
  }
}

}  // namespace
}  // namespace bloomsrv::testing
