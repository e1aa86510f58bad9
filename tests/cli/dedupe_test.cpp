// `dedupe --filter` under failures: none may lose a line, and an orderly stop repeats none.

#include <atomic>
#include <csignal>
#include <future>

#include "support/build.hpp"
#include "support/lossy_proxy.hpp"
#include "support/shell_test.hpp"

namespace bloomsrv::testing {
namespace {

class DedupeTest : public Shell {
 protected:
  /// The lines are long, so that few items make several input chunks and fill a pipe.
  void write_list(int line_count = 12'000, std::size_t line_size = 100) {
    list.clear();
    for (int i = 0; i < line_count; ++i) list += fmt::format("{:0{}}\n", i, line_size - 1);
    write_file(scratch / "list", list);
  }

  [[nodiscard]] std::vector<std::string> make_dedupe_command(const std::string& arguments) const {
    return make_shell_command("exec $b dedupe --filter $t " + arguments);
  }

  /// Expects that another run prints exactly `expected`, and does not have to wait for a lease.
  void expect_next_run_output(const std::string& expected) const {
    write_file(scratch / "expected", expected);
    EXPECT_EQ(run_shell("$b dedupe --filter $t list > rest; cmp rest expected"), "");
  }

  /// Expects that `output` is whole lines from the start of the list, and that another run prints
  /// the other lines.
  void expect_next_run_continues(const std::string& output) const {
    ASSERT_TRUE(list.starts_with(output) && (output.empty() || output.ends_with('\n')));
    expect_next_run_output(list.substr(output.size()));
  }

  std::string list;
};

/// The parameter is true for a server, and false for a filter file.
class DedupeTargets : public DedupeTest, public ::testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    if (GetParam()) start_server();
  }
};

class DedupeOnServer : public DedupeTest {
 protected:
  void SetUp() override { start_server(); }

  json call_filter(std::string_view method, const std::string& path, std::string_view body = {}) {
    const Response response = Client(port).send_request(method, "/filters/caf%C3%A9" + path, body,
                                                        format_bearer_header("secret"));
    EXPECT_EQ(response.status / 100, 2) << response.body;
    return json::parse(response.body);
  }

  void create_filter(json settings = json::object()) {
    settings.emplace("item_count", 20'000);
    settings.emplace("false_positive_rate", 1e-9);
    call_filter("PUT", "", settings.dump());
  }

  /// Claims `item` as another client, and returns its status.
  std::string claim_item(const std::string& item) {
    return call_filter("PUT", "/claims/other?lease_seconds=3600", item + "\n")["status"][0];
  }

  /// Routes the commands through a proxy with the policy `should_drop`.
  void start_proxy(LossyProxy::DropPolicy should_drop) {
    proxy.emplace(port, std::move(should_drop));
    target = fmt::format("http://127.0.0.1:{}/filters/café", proxy->get_port());
  }

  std::optional<LossyProxy> proxy;
};

TEST_P(DedupeTargets, StopSignalNeitherLosesNorRepeatsLines) {
  // The second size is above PIPE_BUF, so a line takes several writes.
  for (const std::size_t line_size : {100, 10'000}) {
    write_list(static_cast<int>(1'200'000 / line_size), line_size);
    Process dedupe(make_dedupe_command("list"));
    std::string output = dedupe.read_output() + "\n";
    kill(dedupe.get_pid(), SIGTERM);
    output += dedupe.read_output('\0');
    EXPECT_EQ(dedupe.wait(), 128 + SIGTERM);
    EXPECT_LT(output.size(), list.size());
    expect_next_run_continues(output);
  }
}

TEST_P(DedupeTargets, ExitedReaderLosesNoLine) {
  // The short list fits in the pipe, so no write fails.
  for (const int line_count : {10, 12'000}) {
    write_list(line_count, line_count == 10 ? 10 : 100);
    EXPECT_EQ(run_shell("$b dedupe --filter $t list | head -1 > first; echo ${PIPESTATUS[0]}"),
              "0\n");
    expect_next_run_output(list);
  }
}

TEST_P(DedupeTargets, ReaderThatExitsLateWithoutReadingLosesNoLine) {
  write_list(10);
  EXPECT_EQ(run_shell("$b dedupe --filter $t list | sleep 2.5"), "");
  expect_next_run_output(list);
}

TEST_P(DedupeTargets, ReaderThatExitsSoonAfterStopSignalLosesNoLine) {
  write_list(10);
  // The reader sends the signal once it has one line, and exits after the grace period.
  EXPECT_EQ(run_shell("(echo $BASHPID > pid; exec $b dedupe --filter $t list) | "
                      "(read -r line; kill $(cat pid); sleep 0.5)"),
            "");
  expect_next_run_output(list);
}

TEST_P(DedupeTargets, SkipInvalidDropsInvalidRows) {
  EXPECT_EQ(run_shell("printf 'a.test\\nx y\\nA.test\\n' | "
                      "$b dedupe --filter $t --item-type domain --skip-invalid"),
            "a.test\n");
}

TEST_P(DedupeTargets, FullOutputLosesNoLine) {
  write_list();
  EXPECT_THAT(run_shell("$b dedupe --filter $t list > /dev/full; echo $?"),
              ::testing::EndsWith("standard output: No space left on device\n1\n"));
  expect_next_run_output(list);
}

TEST_P(DedupeTargets, FailedOutputSyncLosesNoLine) {
  if (is_sanitized) GTEST_SKIP() << "a sanitizer's runtime must be the first library loaded";
  write_list(10);
  EXPECT_THAT(run_shell("LD_PRELOAD=" BLOOMSRV_SYSTEM_SHIM " SHIM_STDOUT_SYNC_FAILS=1 "
                        "$b dedupe --filter $t list > output; echo $?"),
              ::testing::EndsWith("standard output: Input/output error\n1\n"));
  expect_next_run_output(list);
}

TEST_P(DedupeTargets, SigkillLosesNoLine) {
  write_list();
  Process dedupe(make_dedupe_command("list --lease-seconds 1"));
  EXPECT_TRUE(list.starts_with(dedupe.read_output() + "\n"));
  dedupe.wait(SIGKILL);
  expect_next_run_output(list);
}

INSTANTIATE_TEST_SUITE_P(Targets, DedupeTargets, ::testing::Bool());

TEST_F(DedupeOnServer, StopSignalEndsTheWaitForBlockedReader) {
  write_list();
  Process dedupe(make_dedupe_command("list"));
  const std::string first_line = dedupe.read_output() + "\n";
  EXPECT_EQ(dedupe.wait(SIGTERM), 128 + SIGTERM);
  expect_next_run_continues(first_line + dedupe.read_output('\0'));
}

TEST_F(DedupeOnServer, StopSignalDuringRequestNeitherLosesNorRepeatsLines) {
  write_list();
  for (const std::string path : {"/claims/", "/add"}) {
    create_filter();
    std::promise<pid_t> pid;
    // The response is dropped too, so the request is retried after the signal.
    start_proxy([&, has_signalled = false](const LossyProxy::Request& request) mutable {
      if (!request.target.contains(path) || std::exchange(has_signalled, true)) return false;
      return kill(pid.get_future().get(), SIGTERM) == 0;
    });
    Process dedupe(make_dedupe_command("list > output"));
    pid.set_value(dedupe.get_pid());
    EXPECT_EQ(dedupe.wait(), 128 + SIGTERM);
    const std::string output = read_file(scratch / "output");
    EXPECT_EQ(output.empty(), path == "/claims/");
    expect_next_run_continues(output);
    proxy.reset();
    call_filter("DELETE", "");
  }
}

TEST_F(DedupeOnServer, DroppedResponsesNeitherLoseNorRepeatLines) {
  write_list();
  start_proxy(
      [request_count = 0](const LossyProxy::Request&) mutable { return ++request_count % 2 == 1; });
  expect_next_run_output(list);
  proxy.reset();
  start_proxy([](const LossyProxy::Request&) { return false; });
  expect_next_run_output("");
}

TEST_F(DedupeOnServer, ServerRestartNeitherLosesNorRepeatsLines) {
  write_list();
  Process dedupe(make_dedupe_command("list"));
  // The pipe is smaller than a chunk, so the command holds a claim during the restart.
  std::string output = dedupe.read_output() + "\n";
  server->wait(SIGKILL);
  auto restart = std::async(std::launch::async, [this] { start_server(); });
  output += dedupe.read_output('\0');
  restart.get();
  EXPECT_EQ(dedupe.wait(), 0);
  EXPECT_TRUE(output == list);
  expect_next_run_output("");
}

TEST_F(DedupeOnServer, FullFilterLosesNoLine) {
  write_list();
  create_filter({{"item_count", 8000}, {"expansion", 0}});
  EXPECT_THAT(run_shell("$b dedupe --filter $t list > output; echo $?"),
              ::testing::AllOf(HasSubstr("full"), ::testing::EndsWith("\n1\n")));
  EXPECT_EQ(run_shell("$b grep $t list > added; cmp added <(head -$(wc -l < added) output)"), "");
  const std::string output = read_file(scratch / "output");
  EXPECT_EQ(claim_item(output.substr(output.size() - 100, 99)), "claimed");
}

TEST_F(DedupeTest, ClaimsShrinkToTheServersFreeMemory) {
  start_server({"--max-memory", "256KiB"});
  write_list(12'000, 10);
  ASSERT_THAT(run_shell("$b load $t /dev/null --item-count 12000 --false-positive-rate 1e-9"),
              HasSubstr("added"));
  expect_next_run_output(list);
  expect_next_run_output("");
}

TEST_F(DedupeOnServer, InputErrorKeepsPrintedItems) {
  write_list(10);
  EXPECT_THAT(run_shell("mkdir directory; $b dedupe --filter $t list directory | cmp - list"),
              HasSubstr("bloomsrv: directory"));
  expect_next_run_output("");
}

TEST_F(DedupeOnServer, ConcurrentProcessesPrintEachLineOnce) {
  write_list();
  // Opposite orders make each process need the items that another holds.
  EXPECT_EQ(run_shell("tac list > reversed; for input in list reversed; do "
                      "  $b dedupe --filter $t $input > output-file-$input & "
                      "  $b dedupe --filter $t $input | cat > output-pipe-$input & "
                      "done 2> errors; wait; grep -v waiting errors; sort output-* | cmp - list"),
            "");
}

TEST_F(DedupeOnServer, BusyRowIsPrintedOnlyIfItsClaimIsReleased) {
  create_filter();
  ASSERT_EQ(claim_item("added"), "claimed");
  ASSERT_EQ(claim_item("released"), "claimed");
  write_file(scratch / "rows", "key,n\nadded,1\nreleased,2\nfree,3\nreleased,4\n");
  Process dedupe(make_dedupe_command("rows --column key"));
  EXPECT_EQ(dedupe.read_output(), "key,n");
  EXPECT_EQ(dedupe.read_output(), "free,3");
  wait_until_or_throw([&] { return claim_item("free") == "seen"; });
  call_filter("POST", "/add", "added\n");
  call_filter("DELETE", "/claims/other");
  EXPECT_EQ(dedupe.read_output('\0'), "released,2\n");
  EXPECT_EQ(dedupe.wait(), 0);
}

TEST_F(DedupeOnServer, OwnClaimsDoNotCauseBusyWait) {
  create_filter({{"item_type", "text"}});
  write_file(scratch / "first", "ann\nbob\n");
  write_file(scratch / "second", "ANN\ncy\nbob\ndee\n");
  std::atomic<int> claim_count = 0;
  start_proxy([&](const LossyProxy::Request& request) {
    claim_count += request.target.contains("/claims/") ? 1 : 0;
    return false;
  });
  EXPECT_EQ(run_shell("$b dedupe --filter $t first second"), "ann\nbob\ncy\ndee\n");
  EXPECT_EQ(claim_count, 2);
}

TEST_F(DedupeOnServer, LeaseIsRenewedWhileOutputIsBlocked) {
  write_list();
  std::atomic<int> claim_count = 0;
  start_proxy([&](const LossyProxy::Request& request) {
    claim_count += request.target.contains("/claims/") ? 1 : 0;
    return false;
  });
  const Process dedupe(make_dedupe_command("list --lease-seconds 1"));
  // Four renewals take longer than the first lease.
  wait_until_or_throw([&] { return claim_count >= 5; });
  EXPECT_EQ(claim_item(list.substr(0, 99)), "busy");
}

TEST_F(DedupeOnServer, SeenItemsAreAddedOnlyToRenewingWindow) {
  std::atomic<int> add_count = 0;
  start_proxy([&](const LossyProxy::Request& request) {
    add_count += request.target.ends_with("/add") && request.body == "a\n" ? 1 : 0;
    return false;
  });
  for (const bool renews : {false, true}) {
    create_filter({{"window_seconds", 3600}, {"renew", renews}});
    call_filter("POST", "/add", "a\n");
    EXPECT_EQ(run_shell("echo a | $b dedupe --filter $t"), "");
    EXPECT_EQ(add_count, renews ? 1 : 0);
    call_filter("DELETE", "");
  }
}

TEST_F(DedupeOnServer, ChunkAboveClaimLimitIsSplit) {
  // Empty lines give a chunk of 131,071 items.
  write_file(scratch / "list", "a\n" + std::string(140'000, '\n') + "b\n");
  expect_next_run_output("a\n\nb\n");
}

}  // namespace
}  // namespace bloomsrv::testing
