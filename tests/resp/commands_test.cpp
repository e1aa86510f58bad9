#include <set>

#include "support/resp_test.hpp"

namespace bloomsrv::testing {
namespace {

using namespace std::string_literals;
using RespCommands = RespTest;

INSTANTIATE_FOR_STORES(RespCommands, all_stores);

TEST_P(RespCommands, BloomCommandRepliesMatchRedisBloom) {
  for (const bool pipelined : {false, true}) {
    expect_replies(
        {{"BF.EXISTS f a", ":0"},
         {"BF.MEXISTS f a b", "*2 :0 :0"},
         {"BF.CARD f", ":0"},
         {"BF.INFO f", "-ERR not found"},
         {"BF.INSERT f NOCREATE ITEMS a", "-ERR not found"},
         {"BF.INSERT f NOCREATE CAPACITY 9 ITEMS a", "-ERR NOCREATE cannot be combined..."},
         {"BF.INSERT f ERROR 0.1 NOCREATE ITEMS a", "-ERR NOCREATE cannot be combined..."},
         {"bf.add f a", ":1"},
         {"BF.ADD f a", ":0"},
         {"BF.EXISTS f b", ":0"},
         {"BF.MADD f b a b", "*3 :1 :0 :0"},
         {"BF.EXISTS f b", ":1"},
         {"BF.INFO f",
          "*10 +Capacity :100 +Size :192 +Number of filters :1 +Number of items inserted :2 "
          "+Expansion rate :2"},
         {"BF.INFO f items", "*1 :2"},
         {"BF.INFO f colour", "-Invalid information value"},
         {"BF.RESERVE f 0.01 10", "-ERR item exists"},
         {"BF.RESERVE b 0.99 3 NONSCALING", "+OK"},
         {"BF.ADD b x", ":1"},
         {"BF.INFO b EXPANSION", "*1 $-1"},
         {"BF.INSERT g CAPACITY 3 ERROR 1e-6 NONSCALING ITEMS a b c d e",
          "*4 :1 :1 :1 -ERR non scaling filter is full"},
         {"PING", "+PONG"},
         {"BF.ADD g d", "-ERR non scaling filter is full"},
         {"BF.ADD g c", ":0"},
         {"BF.INSERT h EXPANSION 5 ITEMS items", "*1 :1"},
         {"BF.INFO h EXPANSION", "*1 :5"},
         {"FLUSHALL", "+OK"}},
        pipelined);
  }
}

TEST_P(RespCommands, Hello3SwitchesRepliesToResp3Types) {
  expect_replies({{"HELLO 4", "-NOPROTO..."},
                  {"BF.ADD f a", ":1"},
                  {"HELLO 3 AUTH default any SETNAME me",
                   "%7 $6 server $8 bloomsrv $7 version $5 7.0.0 $5 proto :3..."},
                  {"BF.ADD f b", "#t"},
                  {"BF.MEXISTS f a c", "*2 #t #f"},
                  {"BF.INFO f", "%5 +Capacity :100..."},
                  {"BF.INFO f FILTERS", "%1 +Number of filters :1"},
                  {"MEMORY USAGE none", "_"},
                  {"CLIENT GETNAME", "$2 me"},
                  {"INFO cluster", "=34 txt:# Cluster\r\ncluster_enabled:0\r\n"}});
}

TEST_P(RespCommands, InvalidCommandsFailWithoutSideEffects) {
  expect_replies(
      {{"BF.RESERVE f x 10", "-ERR bad error rate"},
       {"BF.RESERVE f nan 10", "-ERR bad error rate"},
       {"BF.RESERVE f 1 10", "-ERR error rate must be in the range..."},
       {"BF.RESERVE f 0.1 1.5", "-ERR bad capacity"},
       {"BF.RESERVE f 0.1 1000000000000000000", "-ERR capacity must be in the range..."},
       {"BF.RESERVE f 1e-9 1000000000000", "-ERR Filter 'f' needs more memory..."},
       {"BF.RESERVE f 0.1 10 EXPANSION x", "-ERR bad expansion"},
       {"BF.RESERVE f 0.1 10 EXPANSION 2 NONSCALING", "-Nonscaling filters cannot expand"},
       {"BF.INSERT f CAPACITY 5 ITEMS", "-ERR wrong number of arguments for 'bf.insert' command"},
       {"BF.ADD f", "-ERR wrong number of arguments for 'bf.add' command"},
       {R"(BF.ADD "" x)", "-ERR a key must be 1 to 1024 bytes"},
       {"BF.ADD " + std::string(1025, 'k') + " x", "-ERR a key must be 1 to 1024 bytes"},
       {R"(SET "a\r\n+OK" 1)",
        "-ERR unknown command 'SET', with args beginning with: 'a  +OK' '1' "},
       {"SELECT 1", "-ERR DB index is out of range"},
       {"CONFIG SET a b", "-ERR unknown subcommand 'SET'"}});
  redis->send(format_command({"BF.MADD", "f", "a", std::string((2 << 20) + 1, 'x')}));
  EXPECT_THAT(redis->receive_reply(), HasSubstr("2 MiB"));
  EXPECT_EQ(send_command("DBSIZE"), ":0");
}

TEST_P(RespCommands, KeysShareNamespaceWithRestFilters) {
  create_filter("user:1", {{"seed", "0000000000000007"}});
  redis->send(format_command({"BF.MADD", "user:1", "a\n b\0\xff"s, ""}));
  EXPECT_EQ(redis->receive_reply(), "*2 :1 :1");
  EXPECT_EQ(request_json("POST", "/filters/user:1/check?encoding=hex",
                         R"(["610a206200ff","","61"])", json_content_type)["contains"],
            json({true, true, false}));
  expect_replies({{"BF.ADD user:2 x", ":1"},
                  {"BF.ADD other x", ":1"},
                  {"KEYS user:[^2]", "*1 $6 user:1"},
                  {"KEYS user:[!2]", "*1 $6 user:2"},
                  {"KEYS " + std::string(1025, '*'), "-ERR the pattern exceeds..."},
                  {"TYPE other", "+MBbloom--"},
                  {"EXISTS other none other", ":2"},
                  {"MEMORY USAGE other", ":192"},
                  {"DEL other none other", ":1"},
                  {"TYPE other", "+none"},
                  {"SCAN 0 TYPE string", "*2 $1 0 *0"}});
  EXPECT_EQ(request_json("GET", "/filters").size(), 2);
}

TEST_P(RespCommands, ServerCommandsReplyInRedisFormat) {
  expect_replies(
      {{"BF.ADD f a", ":1"},
       {"CONFIG GET data*", "*2 $9 databases $1 1"},
       {"COMMAND INFO bf.add nope", "*2 *10 $6 bf.add :3 *1 +write :1 :1 :1 *0 *0 *0 *0 $-1"},
       {"SAVE", options.in_memory ? "-ERR Nothing is saved with --in-memory" : "+OK"}});
}

TEST_P(RespCommands, QuitClosesConnectionAfterEarlierReplies) {
  expect_replies({{"BF.ADD f a", ":1"}, {"QUIT", "+OK"}});
  EXPECT_EQ(redis->receive_until_close(), "");
}

TEST_P(RespCommands, BinaryKeyMapsToUniqueRestName) {
  expect_replies({{R"(BF.ADD "\xac\xed\x00k" a)", ":1"},
                  {"BF.ADD ~xac~xed~x00k b", ":1"},
                  {"BF.ADD .. c", ":1"},
                  {"BF.ADD é~ d", ":1"},
                  {R"(BF.MEXISTS "\xac\xed\x00k" a b)", "*2 :1 :0"},
                  {"KEYS ???k", "*1 $4 \xac\xed\0k"s},
                  {R"(SCAN 0 MATCH "[\xa0-\xb0]*")", "*2 $1 0 *1 $4 \xac\xed\0k"s},
                  {"KEYS ~*", "*1 $13 ~xac~xed~x00k"},
                  {R"(MEMORY USAGE "\xac\xed\x00k")", ":192"},
                  {R"(BF.ADD "\n" e)", ":1"},
                  {"MULTI", "+OK"},
                  {R"(RENAME "\n" "\xff")", "+QUEUED"},
                  {R"(EXISTS "\n" "\xff" ~xff ..)", "+QUEUED"},
                  {"EXEC", "*2 +OK :2"}});
  std::string longest;
  for (int i = 0; i < 1024; ++i) longest += "~xfe";
  redis->send(format_command({"BF.ADD", std::string(1024, '\xfe'), "f"}));
  EXPECT_EQ(redis->receive_reply(), ":1");
  if (!options.in_memory) SetUp();
  EXPECT_EQ(
      request_json("PUT", "/restore?replace=true", send_request("GET", "/backup").body)["restored"],
      6);
  for (const auto& [name, item] :
       std::map<std::string, std::string>{{"~xac~xed~x00k", "a"},
                                          {"~x7exac~x7exed~x7ex00k", "b"},
                                          {"~x2e~x2e", "c"},
                                          {"%C3%A9~", "d"},
                                          {"~xff", "e"},
                                          {longest, "f"}}) {
    EXPECT_EQ(request_json("GET", fmt::format("/filters/{}/items?item={}", name, item))["contains"],
              true)
        << item;
  }
  create_filter("~x01");
  EXPECT_EQ(send_command(R"(DEL "\x01" "\xff" ~xff)"), ":2");
}

TEST_P(RespCommands, ExpiryAcceptsAbsoluteTimestamp) {
  const auto get_integer_reply = [&](const std::string& line) {
    return std::stoll(send_command(line).substr(1));
  };
  const std::string time = send_command("TIME");
  ASSERT_THAT(time, ::testing::MatchesRegex(R"(\*2 \$10 [0-9]{10} \$[1-6] [0-9]{1,6})"));
  const std::int64_t now = std::stoll(time.substr(7));
  EXPECT_LT(std::abs(now - std::time(nullptr)), 60);
  const auto format_time_after = [&](int seconds) { return std::to_string(now + seconds); };
  expect_replies({{"EXPIREAT f " + format_time_after(1000), ":0"},
                  {"EXPIRETIME f", ":-2"},
                  {"MULTI", "+OK"},
                  {"BF.ADD f a", "+QUEUED"},
                  {"PEXPIRETIME f", "+QUEUED"},
                  {"EXPIREAT f " + format_time_after(1000), "+QUEUED"},
                  {"EXEC", "*3 :1 :-1 :1"},
                  {"EXPIRETIME f", ":" + format_time_after(1000)},
                  {"EXPIREAT f " + format_time_after(2000) + " NX", ":0"},
                  {"EXPIREAT f " + format_time_after(2000) + " LT", ":0"},
                  {"EXPIREAT f 1 GT", ":0"},
                  {"PEXPIREAT f " + format_time_after(2000) + "123 XX GT", ":1"},
                  {"PEXPIRETIME f", ":" + format_time_after(2000) + "123"},
                  {"EXPIRE f -9223372036854775807", "-ERR invalid expire time"},
                  {"EXPIREAT f soon", "-ERR value is not an integer..."},
                  {"EXPIREAT f 9223372036854775807", "-ERR invalid expire time"}});
  if (!options.in_memory) SetUp();
  EXPECT_NEAR(get_integer_reply("EXPIRETIME f"), now + 2000, 1);
  EXPECT_NEAR(get_integer_reply("TTL f"), 2000, 60);
  expect_replies({{"EXPIREAT f " + format_time_after(-5), ":1"},
                  {"EXISTS f", ":0"},
                  {"BF.ADD f a", ":1"},
                  {"PEXPIREAT f -1", ":1"},
                  {"EXISTS f", ":0"}});
}

TEST_P(RespCommands, HandshakeCommandsReportServerCapabilities) {
  const std::string modules = "*1 *8 $4 name $2 bf $3 ver :20800 $4 path $0  $4 args *0";
  expect_replies({{"MODULE LIST", modules},
                  {"MODULE LOAD x", "-ERR unknown subcommand..."},
                  {"ROLE", "*3 $6 master :0 *0"},
                  {"UNWATCH", "+OK"}});
  EXPECT_THAT(send_command("HELLO 2"), ::testing::EndsWith("$7 modules " + modules));
  EXPECT_THAT(send_command("INFO modules"), HasSubstr("\nmodule:name=bf,ver=20800,"));
  EXPECT_THAT(send_command("INFO"), HasSubstr("\narch_bits:64\r"));
  EXPECT_THAT(send_command("HELLO 3 SETNAME me"), HasSubstr("modules *1 %4 $4 name $2 bf"));
}

TEST_P(RespCommands, ResetRestoresInitialConnectionState) {
  EXPECT_THAT(send_command("HELLO 3 SETNAME me"), HasSubstr("proto :3"));
  expect_replies({{"MULTI", "+OK"},
                  {"BF.ADD f a", "+QUEUED"},
                  {"RESET", "+RESET"},
                  {"EXEC", "-ERR EXEC without MULTI"},
                  {"CLIENT GETNAME", "$-1"},
                  {"EXISTS f", ":0"}});
}

TEST(RespOptions, ImplicitlyCreatedFilterUsesDefaultSettings) {
  Process server({BLOOMSRV_BINARY, "--in-memory", "--port", "0", "--resp-port", "0",
                  "--default-item-count", "5000", "--default-false-positive-rate", "0.001"});
  Client rest_client(server.wait_for_port());
  Client redis(server.get_resp_port());
  redis.send("CONFIG GET BF-*\r\nBF.ADD a x\r\nBF.INSERT b CAPACITY 7 ITEMS x\r\n");
  for (const char* reply :
       {"*6 $15 bf-initial-size $4 5000 $13 bf-error-rate $5 0.001 $19 bf-expansion-factor $1 2",
        ":1", "*1 :1"})
    EXPECT_EQ(redis.receive_reply(), reply);
  const json filters = json::parse(rest_client.send_request("GET", "/filters").body);
  EXPECT_EQ(filters.at(0)["item_count"], 5000);
  EXPECT_EQ(filters.at(1)["item_count"], 7);
  for (const json& filter : filters) EXPECT_EQ(filter["false_positive_rate"], 0.001);
}

TEST(RespOptions, InvalidDefaultSettingsAreRejectedAtStartup) {
  for (const auto& [flag, value] : {std::pair{"--default-item-count", "0"},
                                    {"--default-false-positive-rate", "1"},
                                    {"--default-false-positive-rate", "nan"}}) {
    Process rejected({BLOOMSRV_BINARY, "--in-memory", "--port", "0", flag, value});
    ASSERT_EQ(rejected.read_output(), "");
    EXPECT_NE(rejected.wait(), 0);
    EXPECT_THAT(rejected.read_stderr(), HasSubstr(flag));
  }
}

TEST_P(RespCommands, ScanReturnsEachExistingKeyOnceDuringCreates) {
  for (int i = 0; i < 100; ++i) send_command("BF.ADD stays" + std::to_string(i) + " x");
  std::multiset<std::string> seen;
  std::string cursor = "0";
  do {
    send_command("BF.ADD new" + cursor + " x");
    std::istringstream reply(send_command("SCAN " + cursor + " COUNT 7 MATCH stays*"));
    reply >> cursor >> cursor >> cursor;
    for (std::string field; reply >> field;) {
      if (field.starts_with("stays")) seen.insert(field);
    }
  } while (cursor != "0");
  EXPECT_EQ(seen.size(), 100);
  EXPECT_EQ(std::set(seen.begin(), seen.end()).size(), 100);
}

TEST_P(RespCommands, TransactionSemanticsMatchRedis) {
  create_filter("f", {{"seed", "0000000000000007"}});
  expect_replies({{"EXEC", "-ERR EXEC without MULTI"},
                  {"MULTI", "+OK"},
                  {"BF.ADD f a", "+QUEUED"},
                  {"MULTI", "-ERR MULTI calls can not be nested"},
                  {"DEL f", "+QUEUED"},
                  {"BF.ADD f a", "+QUEUED"},
                  {"BF.RESERVE g x 1", "+QUEUED"},
                  {"BF.MEXISTS f a b", "+QUEUED"},
                  {"KEYS *", "+QUEUED"},
                  {"EXEC", "*6 :1 :1 :1 -ERR bad error rate *2 :1 :0 *1 $1 f"},
                  {"MULTI", "+OK"},
                  {"DEL f", "+QUEUED"},
                  {"NOPE", "-ERR unknown..."},
                  {"EXEC", "-EXECABORT..."},
                  {"MULTI", "+OK"},
                  {"DEL f", "+QUEUED"},
                  {"DISCARD", "+OK"},
                  {"BF.EXISTS f a", ":1"}});
}

TEST_P(RespCommands, TransactionWithTooManyLargeRepliesIsAborted) {
  send_command("MULTI");
  for (int i = 0; i < 16; ++i) EXPECT_EQ(send_command("COMMAND"), "+QUEUED");
  expect_replies({{"COMMAND", "-ERR a transaction may hold..."}, {"EXEC", "-EXECABORT..."}});
}

TEST_P(RespCommands, ConcurrentWritesDoNotInterleaveWithTransaction) {
  std::atomic<bool> is_done = false;
  const std::jthread concurrent_writer([&] {
    for (int i = 0; !is_done; ++i) {
      client->send_request("DELETE", "/filters/f");
      client->send_request(
          "PUT", "/filters/f",
          json{{"item_count", 9}, {"hash_count", 30}, {"seed", std::string(16, '0' + i % 9)}}
              .dump());
    }
  });
  std::string padding_commands;
  for (int i = 0; i < 20; ++i) padding_commands += "BF.CARD f\r\n";
  for (int i = 0; i < 300; ++i) {
    const std::string item = std::to_string(i);
    redis->send(
        fmt::format("MULTI\r\nBF.ADD f {0}\r\n{1}BF.ADD f more\r\nBF.EXISTS f {0}\r\nEXEC\r\n",
                    item, padding_commands));
    for (int queued = 0; queued < 24; ++queued) redis->receive_reply();
    EXPECT_THAT(redis->receive_reply(), ::testing::MatchesRegex("\\*23 .* :1"));
  }
  is_done = true;
}

}  // namespace
}  // namespace bloomsrv::testing
