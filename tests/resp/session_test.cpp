#include "resp/session.hpp"

#include <random>
#include <set>

#include "engine/memory_store.hpp"
#include "support/apis.hpp"
#include "support/resp_test.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

using namespace std::chrono_literals;
using RespConnections = RespTest;

/// Returns a session's output when `commands` arrives in chunks of at most `max_chunk_bytes`.
std::string run_session_in_chunks(engine::Store& store, std::string_view commands,
                                  std::size_t max_chunk_bytes) {
  Apis apis(store);
  const auto is_woken = std::make_shared<std::atomic<bool>>();
  resp::Session session(apis.resp, [is_woken] { *std::shared_ptr(is_woken) = true; });
  net::InputBuffer input(commands.size());
  std::mt19937 random(max_chunk_bytes);
  std::string output;
  while (!commands.empty()) {
    const std::size_t size = commands.copy(input.prepare_write().data(),
                                           max_chunk_bytes - random() % max_chunk_bytes / 2);
    input.commit(size);
    commands.remove_prefix(size);
    for (net::NextAction next{};
         (next = session.process_input(input, output)) != net::NextAction::read_input;) {
      while (next == net::NextAction::wait_for_wake && !is_woken->exchange(false))
        std::this_thread::yield();
    }
  }
  return output;
}

TEST(RespFraming, RepliesAreIndependentOfInputChunkSize) {
  const std::string commands = format_command({"BF.MADD", "f", "a\r\n$1", "", "it's"}) +
                               "\r\n*0\r\n" + R"(bf.mexists  f "a\r\n\x241" '' 'it\'s' b)" + "\n" +
                               format_command({"ECHO", "0123456789"});
  for (std::size_t max_chunk_bytes = 1; max_chunk_bytes < 100; ++max_chunk_bytes) {
    engine::MemoryStore store(1 << 20);
    ASSERT_EQ(run_session_in_chunks(store, commands, max_chunk_bytes),
              "*3\r\n:1\r\n:1\r\n:1\r\n*4\r\n:1\r\n:1\r\n:1\r\n:0\r\n$10\r\n0123456789\r\n");
  }
}

TEST(RespJournal, PipelinedWritesShareSyncsAcrossLookups) {
  FakeDisk disk;
  storage::DiskStore store(disk.mount(), {1 << 30});
  std::atomic<int> sync_count = 0;
  disk.set_hook([&](std::string_view operation, const std::string&) {
    sync_count += operation == "sync";
    return 0;
  });
  std::string commands;
  for (int i = 0; i < 10'000; ++i) {
    const std::string key = "f" + std::to_string(i % 3);
    commands += format_command({"BF.ADD", key, std::to_string(i)}) +
                format_command({"BF.EXISTS", key, "0"});
  }
  EXPECT_EQ(run_session_in_chunks(store, commands, 65536).size(), 80'000);
  EXPECT_LT(sync_count, 30);
  disk.set_hook({});
}

TEST(RespJournal, TransactionIsAtomicAcrossCrash) {
  FakeDisk disk;
  storage::DiskStore store(disk.mount(), {1 << 30});
  std::mt19937 random(1);
  std::vector<FileContents> crashes;
  disk.set_hook([&](auto, const auto&) {
    for (int i = 0; i < 50; ++i) crashes.push_back(disk.get_contents_after_power_loss(random));
    return 0;
  });
  std::string commands = "MULTI\r\nBF.ADD gone x\r\nFLUSHALL\r\n";
  for (int i = 0; i < 10; ++i) commands += "BF.ADD f" + std::to_string(i) + " x\r\n";
  run_session_in_chunks(store, commands + "EXEC\r\n", 20);
  disk.set_hook({});
  std::set<CatalogState> states;
  for (const FileContents& crash : crashes) states.insert(recover_catalog_state(crash));
  EXPECT_EQ(states, (std::set{CatalogState(), describe_catalog(store.get_catalog())}));
}

TEST(RespJournal, TransactionNeedsAtMostOneSyncWithMixedSeeds) {
  FakeDisk disk;
  storage::DiskStore store(disk.mount(), {1 << 20});
  run_mutation(store, engine::Create{"live", engine::make_random_id(), {100, 0.01, 0, 2, 7}});
  std::atomic<int> sync_count = 0;
  disk.set_hook([&](std::string_view operation, const std::string&) {
    sync_count += operation == "sync";
    return 0;
  });
  EXPECT_THAT(run_session_in_chunks(
                  store,
                  "MULTI\r\nBF.ADD a x\r\nBF.RESERVE next 0.01 100000000\r\nRENAME next live\r\n"
                  "BF.ADD live y\r\nPEXPIRE live 0 XX\r\nEXEC\r\n",
                  1000),
              ::testing::EndsWith("-ERR no such key\r\n:1\r\n:0\r\n"));
  EXPECT_EQ(sync_count, 1);
  EXPECT_THAT(run_session_in_chunks(store, "MULTI\r\nBF.EXISTS live y\r\nDBSIZE\r\nEXEC\r\n", 1000),
              ::testing::EndsWith("*2\r\n:1\r\n:2\r\n"));
  EXPECT_EQ(sync_count, 1) << "a read-only transaction must not be journaled";
  disk.set_hook({});
}

INSTANTIATE_FOR_STORES(RespConnections, local_stores);

TEST_P(RespConnections, ProtocolErrorIsLastReplyBeforeClose) {
  for (const auto& [bytes, cause] :
       std::map<std::string, std::string>{{"*1\r\n$33554433\r\n", "32 MiB"},
                                          {"*99999999999999999999\r\n", "32 MiB"},
                                          {"*9999999\r\n", "32 MiB"},
                                          {"*1\r\n$-1\r\n", "invalid bulk length"},
                                          {"*x\r\n", "invalid multibulk length"},
                                          {"*1\r\n:1\r\n", "expected '$'"},
                                          {"*1\r\n$1\r\nab\r\n", "longer"},
                                          {"ECHO \"a\r\n", "unbalanced"},
                                          {std::string(70'000, 'a'), "64 KiB"}}) {
    reconnect_redis();
    redis->send("PING\r\n" + bytes);
    EXPECT_THAT(redis->receive_until_close(),
                ::testing::AllOf(::testing::StartsWith("+PONG\r\n-ERR Protocol error: "),
                                 HasSubstr(cause)));
  }
}

TEST_P(RespConnections, EqualLengthArgumentFastPathValidatesFraming) {
  std::vector<std::string> arguments{"BF.INSERT", "f", "ERROR", "1e-9", "ITEMS"};
  for (int i = 980; i < 1020; ++i) arguments.push_back(std::to_string(i));
  redis->send(format_command(arguments) + "$4\r\n");
  EXPECT_EQ(redis->receive_reply().size(), 3 + 40 * 3);
  EXPECT_THAT(redis->receive_reply(), HasSubstr("unknown command '$4'"));
  EXPECT_EQ(request_json("POST", "/filters/f/check", "979\n980\n999\n1000\n1019\n")["contains"],
            json({false, true, true, true, true}));
  std::string malformed = format_command(arguments);
  redis->send(malformed.replace(malformed.find("1010\r"), 5, "1010x"));
  EXPECT_THAT(redis->receive_reply(), HasSubstr("longer than its length"));
}

TEST_P(RespConnections, RejectedExecDiscardsTransaction) {
  expect_replies({{"MULTI", "+OK"},
                  {"BF.ADD f a", "+QUEUED"},
                  {"EXEC now", "-EXECABORT..."},
                  {"EXISTS f", ":0"}});
}

TEST_P(RespConnections, HttpRequestClosesConnectionWithoutRunningBody) {
  redis->send(format_request("POST", "/", "\r\nBF.ADD f x\r\n"));
  EXPECT_EQ(redis->receive_until_close(), "");
  EXPECT_EQ(request_json("GET", "/filters").size(), 0);
}

TEST_P(RespConnections, CommandContainingHttpVersionIsAccepted) {
  EXPECT_EQ(send_command("EXISTS a HTTP/1.1"), ":0");
}

TEST_P(RespConnections, StallTimeoutAppliesOnlyToPartialCommand) {
  options.limits.stall_timeout = 300ms;
  SetUp();
  Client stalled(daemon->get_resp_port());
  stalled.send("*2\r\n$4\r\nECHO\r\n");
  EXPECT_THAT(stalled.receive_until_close(), HasSubstr("no progress"));
  EXPECT_EQ(send_command("PING"), "+PONG");
}

TEST_P(RespConnections, EntirePipelineCanBeSentBeforeReadingReplies) {
  const std::string text(1 << 20, 'x');
  for (int i = 0; i < 40; ++i) redis->send(format_command({"ECHO", text}) + "INFO cluster\r\n");
  for (int i = 0; i < 80; ++i) ASSERT_EQ(redis->receive_reply().front(), '$');
}

TEST_P(RespConnections, ClientExceedingUnreadLimitIsDisconnected) {
  options.limits.max_client_unread_bytes = 1 << 20;
  SetUp();
  std::string commands;
  // Far more than the socket buffers hold, so `send` returns only after the server reaches the
  // limit.
  for (int i = 0; i < 4'000'000; ++i) commands += "COMMAND\r\n";
  redis->send(commands);
  const std::string replies = redis->receive_until_close();
  EXPECT_LT(replies.size(), 50'000'000);
  EXPECT_THAT(replies.substr(replies.size() - 60), HasSubstr("have not been read"));
}

}  // namespace
}  // namespace bloomsrv::testing
