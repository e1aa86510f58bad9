// load, freeze, remove, grep, dedupe and info, from a shell, on a filter file and on a real server.

#include <csignal>

#include "support/shell_test.hpp"

namespace bloomsrv::testing {
namespace {

using ::testing::EndsWith;

class Commands : public Shell, public ::testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    if (GetParam()) start_server();
  }
};

TEST_P(Commands, LoadSizesNewFilterFromInput) {
  EXPECT_EQ(run_shell("seq 200000 > a; $b load $t a --false-positive-rate 1e-9"),
            R"({"items":200000,"added":200000,"skipped":0,"first":"1","skipped_by_reason":{}})"
            "\n");
  EXPECT_EQ(get_filter_info()["item_count"], 200'000);
}

TEST_P(Commands, GrepPrintsMatchingRowsVerbatim) {
  ASSERT_THAT(run_shell("seq 200000 > a; $b load $t a --false-positive-rate 1e-9"),
              HasSubstr("added"));
  EXPECT_EQ(run_shell("seq 400000 -1 1 > b; $b grep $t b | cmp - <(tac a); $b grep -vc $t b a"),
            "200000\n");
  EXPECT_THAT(run_shell(R"(printf 'caf\351\n' | $b load $t --charset raw)"),
              HasSubstr(R"("added":1)"));
  EXPECT_EQ(run_shell(R"(printf '7\r\n\nx\0y\ncaf\351\n 8\n9' | $b grep $t)"), "7\r\ncaf\xe9\n9\n");
  EXPECT_EQ(run_shell(R"(printf 'n,id\n"x\ny",5\nz,no\n' | $b grep $t --column id)"),
            "\"x\ny\",5\n");
}

TEST_P(Commands, GrepExitsWithOneIfNothingMatches) {
  ASSERT_THAT(run_shell("seq 9 > a; $b load $t a --false-positive-rate 1e-9"), HasSubstr("added"));
  EXPECT_EQ(run_shell("echo no | $b grep $t; echo $?"), "1\n");
}

TEST_P(Commands, GrepExitsWithTwoOnError) {
  ASSERT_THAT(run_shell("seq 9 > a; $b load $t a --false-positive-rate 1e-9"), HasSubstr("added"));
  for (const char* invalid_arguments :
       {"$t missing", "${t}x a", "$t a --what", "$t a --column 0"}) {
    EXPECT_THAT(run_shell(std::string("$b grep ") + invalid_arguments + "; echo $?"),
                ::testing::MatchesRegex("bloomsrv: [^\n]*\n2\n"));
  }
}

TEST_P(Commands, GrepSucceedsIfOutputPipeCloses) {
  ASSERT_THAT(run_shell("seq 200000 > a; $b load $t a --false-positive-rate 1e-9"),
              HasSubstr("added"));
  EXPECT_EQ(run_shell("$b grep $t a | head -1; echo ${PIPESTATUS[0]}"), "1\n0\n");
}

TEST_P(Commands, RemoveDeletesItemsFromCuckooFilter) {
  EXPECT_THAT(run_shell("seq 1000 | $b load $t --kind cuckoo; seq 501 2000 | $b remove $t"),
              HasSubstr(R"({"items":1500,"removed":500,)"));
  EXPECT_EQ(run_shell("seq 2000 | $b grep -c $t"), "500\n");
}

TEST_P(Commands, LoadRejectsKindMismatch) {
  ASSERT_THAT(run_shell("seq 9 | $b load $t --kind cuckoo"), HasSubstr("added"));
  EXPECT_THAT(run_shell("seq 9 | $b load $t --kind bloom"), HasSubstr("its kind is \"cuckoo\""));
}

TEST_P(Commands, RemoveRejectsBloomFilter) {
  EXPECT_THAT(run_shell("seq 9 | $b load $t --kind bloom --replace; seq 9 | $b remove $t"),
              HasSubstr("kind cuckoo can"));
}

TEST_P(Commands, ReplaceIsAtomic) {
  EXPECT_THAT(
      run_shell("seq 100 | $b load $t --false-positive-rate 1e-9; seq 1000 300000 > new; gzip "
                "-c new | head -c 200000 > cut"),
      HasSubstr("items"));
  const json before = get_filter_info();
  const std::string files = run_shell("ls");
  for (const char* input : {"cat cut", "cat new; echo 'a '", "true"}) {
    EXPECT_THAT(run_shell(std::string("(") + input + ") | $b load --replace $t; echo $?"),
                ::testing::MatchesRegex("bloomsrv: [^\n]*\n1\n"));
  }
  // The command has read all but the end of the list when the signal arrives.
  EXPECT_EQ(
      run_shell("mkfifo pipe; $b load --replace $t pipe & exec 3> pipe; cat new >&3; kill $!; "
                "wait $!; echo $?; rm pipe"),
      "143\n");
  EXPECT_EQ(get_filter_info(), before);
  EXPECT_EQ(run_shell("ls"), files);
  EXPECT_EQ(
      run_shell("$b load --replace $t new > /dev/null; seq 100 | $b grep -c $t; $b grep -c $t new"),
      "0\n299001\n");
  EXPECT_EQ(get_filter_info()["false_positive_rate"], 1e-9);
}

TEST_P(Commands, DedupePersistsItemsAcrossRuns) {
  EXPECT_EQ(
      run_shell(
          "printf 'a\\nb\\na\\n' | $b dedupe --filter $t; printf 'b\\nc' | $b dedupe --filter $t"),
      "a\nb\nc\n");
}

TEST_P(Commands, DedupeStreamsUntilStopSignal) {
  ASSERT_EQ(run_shell("echo a | $b dedupe --filter $t"), "a\n");
  ASSERT_EQ(run_shell("mkfifo pipe"), "");
  Process follower(make_shell_command("exec $b dedupe --filter $t 0<> pipe"));
  for (const std::string line : {"d", "e"}) {
    EXPECT_EQ(run_shell("printf 'a\\n" + line + "\\n' > pipe"), "");
    EXPECT_THAT(follower.read_output(), ::testing::StartsWith(line));
  }
  EXPECT_NE(follower.wait(SIGTERM), 0);
  EXPECT_EQ(run_shell("printf 'e\\nf\\n' | $b dedupe --filter $t"), "f\n");
}

TEST_P(Commands, UnwritableStandardOutputIsAnError) {
  ASSERT_THAT(run_shell("seq 3 > list; $b load $t list"), HasSubstr("items"));
  for (const auto& [arguments, exit_code] :
       std::map<std::string, int>{{"grep -c $t list", 2},
                                  {"info $t", 1},
                                  {"load $t list", 1},
                                  {"freeze $t-frozen list --replace", 1},
                                  {"dedupe --filter $t-$RANDOM list", 1},
                                  {"plan --item-count 9 --hash-count 2", 1},
                                  {"--help", 1}}) {
    for (const char* redirection : {"> /dev/full", ">&-"}) {
      EXPECT_THAT(run_shell(fmt::format("$b {} {}; echo $?", arguments, redirection)),
                  ::testing::AllOf(HasSubstr("standard output"),
                                   EndsWith(fmt::format("\n{}\n", exit_code))))
          << arguments << " " << redirection;
    }
  }
}

TEST_P(Commands, LostSummaryErrorStatesThatItemsWereStored) {
  EXPECT_THAT(run_shell("echo a | $b load $t > /dev/full"), HasSubstr("has all the changes"));
  EXPECT_EQ(run_shell("echo a | $b grep $t"), "a\n");
}

INSTANTIATE_TEST_SUITE_P(Targets, Commands, ::testing::Bool());

TEST_F(Shell, DedupeMatchesAwk) {
  EXPECT_EQ(
      run_shell(
          R"((seq 300000; echo; seq 1 7 900000; echo; printf 'a \n\351\n\351\n') > a; $b dedupe a | cmp - <(LC_ALL=C awk '!s[$0]++' a))"),
      "");
}

TEST_F(Shell, DedupeComparesSelectedColumn) {
  EXPECT_EQ(run_shell(R"(printf 'k;v\na;1\nb;2\na;3\n' | $b dedupe --column k)"),
            "k;v\na;1\nb;2\n");
}

TEST_F(Shell, CompressedInputIsAcceptedOnlyIfIntact) {
  ASSERT_EQ(
      run_shell("seq 200000 > a; seq 5 > b; for p in gzip zstd xz bzip2; do $p < a > a.$p; done; "
                "zip -q a.zip a; zip -q two.zip b a"),
      "");
  for (const std::string name : {"a.gzip", "a.zstd", "a.xz", "a.bzip2", "a.zip"}) {
    EXPECT_EQ(
        run_shell(fmt::format("$b dedupe {0} | cmp - a; cat {0} | $b dedupe | cmp - a", name)), "")
        << name;
    std::string bytes = read_file(scratch / name);
    write_file(scratch / "cut", bytes.substr(0, bytes.size() / 2));
    bytes[bytes.size() / 2] ^= 0x10;
    write_file(scratch / "damaged", bytes);
    EXPECT_EQ(run_shell("for f in cut damaged; do $b load $t $f --charset raw --format lines 2> "
                        "/dev/null; echo $?; done; ls | grep filter"),
              "1\n1\n")
        << name;
  }
  EXPECT_THAT(run_shell("(bzip2 < b; head -c 9 a.bzip2) | $b load $t"), HasSubstr("truncated"));
  EXPECT_THAT(run_shell("$b load $t two.zip"), HasSubstr(R"("items":200005,)"));
}

TEST_F(Shell, FilterFileKeepsItsPermissions) {
  EXPECT_EQ(
      run_shell("echo a | $b load $t > /dev/null; chmod 640 $t; echo b | $b load $t > /dev/null; "
                "stat -c %a $t"),
      "640\n");
}

TEST_F(Shell, FilterFileRejectsSecondWriter) {
  EXPECT_THAT(
      run_shell("mkfifo pipe; $b load $t pipe > /dev/null & exec 3> pipe; echo c | $b load $t; "
                "exec 3>&-; wait"),
      HasSubstr("being changed by another"));
}

TEST_F(Shell, LoadDoesNotOverwriteNonFilterFile) {
  EXPECT_THAT(run_shell("echo a list > words; echo b | $b load words; cat words"),
              ::testing::AllOf(HasSubstr("not a valid filter file"), EndsWith("\na list\n")));
}

TEST_F(Shell, FilterFileIsRejectedAsInput) {
  ASSERT_EQ(run_shell("echo a > log; $b load $t log > /dev/null; cp $t plain; gzip < $t > gz; "
                      "zstd < $t > zst"),
            "");
  for (const std::string name : {"plain", "gz", "zst"}) {
    EXPECT_THAT(run_shell("$b grep $t " + name + " log; echo $?"),
                ::testing::MatchesRegex("bloomsrv: " + name + ": [^\n]*filter file[^\n]*\n2\n"));
  }
  EXPECT_EQ(run_shell("printf 'BLOOMFLT\\nBLOOMBAK\\n' | $b dedupe"), "BLOOMFLT\nBLOOMBAK\n");
}

/// NFS grants an exclusive lock only on a writable descriptor.
TEST_F(Shell, LockFileIsOpenForWriting) {
  EXPECT_EQ(run_shell("mkfifo pipe; $b load $t pipe > /dev/null & exec 3> pipe; "
                      "find /proc/$!/fd -lname '*.lock' -printf '%M'; exec 3>&-; wait"),
            "lrwx------");
}

TEST_F(Shell, DedupeContinuesAfterProxyClosesConnection) {
  start_server();
  const std::uint16_t proxy_port = find_free_port();
  write_file(scratch / "nginx.conf", fmt::format(R"(
      daemon off; master_process off; pid nginx.pid; events {{}}
      http {{
        access_log off; keepalive_requests 2; client_max_body_size 0;
        client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
        uwsgi_temp_path tmp; scgi_temp_path tmp;
        server {{ listen 127.0.0.1:{}; location / {{ proxy_pass http://127.0.0.1:{}; }} }}
      }})",
                                                 proxy_port, port));
  const Process proxy(
      make_shell_command("PATH=$PATH:/usr/sbin; exec nginx -p . -e stderr -c nginx.conf"));
  target = fmt::format("http://127.0.0.1:{}/filters/seen", proxy_port);
  wait_until_or_throw([&] { return run_shell("$b info $t").contains("there is no filter"); });
  EXPECT_EQ(run_shell("seq -f %099.0f 50000 > list; $b dedupe --filter $t list list | cmp - list"),
            "");
}

TEST_F(Shell, FilterCommandsPresentClientCertificate) {
  start_server();
  make_certificate(scratch / "cert", scratch / "key");
  const std::uint16_t proxy_port = find_free_port();
  write_file(scratch / "nginx.conf",
             fmt::format(R"(
      daemon off; master_process off; pid nginx.pid; events {{}}
      http {{
        access_log off;
        client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
        uwsgi_temp_path tmp; scgi_temp_path tmp;
        ssl_certificate {0}; ssl_certificate_key {1};
        ssl_client_certificate {0}; ssl_verify_client on;
        server {{ listen 127.0.0.1:{2} ssl; location / {{ proxy_pass http://127.0.0.1:{3}; }} }}
      }})",
                         scratch / "cert", scratch / "key", proxy_port, port));
  const Process proxy(
      make_shell_command("PATH=$PATH:/usr/sbin; exec nginx -p . -e stderr -c nginx.conf"));
  target = fmt::format("https://127.0.0.1:{}/filters/seen", proxy_port);
  wait_until_or_throw([&] {
    return run_shell("$b info $t --ca-file cert").contains("No required SSL certificate");
  });
  EXPECT_EQ(run_shell("tls='--ca-file cert --cert-file cert --key-file key'; "
                      "echo a | $b load $t $tls > /dev/null; echo a | $b grep $t $tls"),
            "a\n");
}

TEST_F(Shell, TokenFileOverridesEnvironmentVariable) {
  start_server();
  EXPECT_THAT(run_shell("BLOOMSRV_TOKEN=wrong $b info $t"), HasSubstr("401"));
  EXPECT_THAT(
      run_shell("echo secret > token; echo a | BLOOMSRV_TOKEN=wrong $b load $t --token-file token"),
      HasSubstr(R"("added":1)"));
}

/// The server is killed with a request in flight, and then restarted.
TEST_F(Shell, OnlyIdempotentRequestsAreRetried) {
  start_server();
  ASSERT_EQ(run_shell("mkfifo pipe"), "");
  for (const bool is_grep : {true, false}) {
    ASSERT_THAT(run_shell("printf 'a\\nb\\n' | $b load $t --replace --kind cuckoo --counting"),
                HasSubstr("items"));
    Process follower(make_shell_command(std::string("exec $b ") + (is_grep ? "grep" : "load") +
                                        " $t --format lines 0<> pipe"));
    EXPECT_EQ(run_shell("printf 'a\\nx\\n' > pipe"), "");
    if (is_grep) {
      EXPECT_EQ(follower.read_output(), "a");
    } else {
      wait_until_or_throw([&] { return get_filter_info()["inserted"] == 4; });
    }
    kill(server->get_pid(), SIGSTOP);
    EXPECT_EQ(run_shell("printf 'b\\ny\\n' > pipe"), "");
    wait_for_unread_request();
    server->wait(SIGKILL);
    start_server();
    EXPECT_THAT(
        follower.read_output(),
        HasSubstr(is_grep ? "b"
                          : "the first 2 items were done, and some of the next 2 may have been"));
    EXPECT_EQ(follower.wait(is_grep ? SIGTERM : 0), is_grep ? 128 + SIGTERM : 1);
  }
}

TEST_F(Shell, OnlyStopSignalInterruptsBlockedRead) {
  start_server();
  ASSERT_THAT(run_shell("echo a | $b load $t"), HasSubstr("items"));
  for (const bool is_pause : {true, false}) {
    kill(server->get_pid(), SIGSTOP);
    wait_for_process_state(*server, "T");
    Process copy(make_shell_command("exec $b copy $t copied --replace"));
    wait_for_unread_request();
    wait_for_process_state(copy, "S");
    if (is_pause) {
      kill(copy.get_pid(), SIGSTOP);
      wait_for_process_state(copy, "T");
      kill(copy.get_pid(), SIGCONT);
      kill(server->get_pid(), SIGCONT);
    }
    EXPECT_EQ(copy.wait(is_pause ? 0 : SIGTERM), is_pause ? 0 : 128 + SIGTERM);
  }
}

TEST_F(Shell, CopyReportsUnknownResultIfRestoreResponseIsLost) {
  start_server();
  ASSERT_THAT(run_shell("echo a | $b load one.filter --item-count 10"), HasSubstr("added"));
  kill(server->get_pid(), SIGSTOP);
  wait_for_process_state(*server, "T");
  Process copy(make_shell_command("exec $b copy one.filter $t --replace"));
  wait_for_unread_request();
  // The small restore fits in the socket buffer, so the command sleeps only for the response.
  wait_for_process_state(copy, "S");
  server->wait(SIGKILL);
  EXPECT_THAT(copy.read_output(), ::testing::AllOf(HasSubstr("may or may not have been applied"),
                                                   HasSubstr("bloomsrv info")));
  EXPECT_EQ(copy.wait(), 1);
}

TEST_F(Shell, SubcommandHelpIncludesExample) {
  for (const std::string name : {"load", "freeze", "remove", "grep", "dedupe", "info", "copy"}) {
    EXPECT_THAT(run_shell("$b " + name + " --help"),
                ::testing::ContainsRegex("Example:\n.*bloomsrv " + name));
  }
}

TEST_P(Commands, FrozenFilterChangesOnlyByReplacement) {
  EXPECT_EQ(run_shell("(seq 1000; seq 500) | gzip | $b freeze $t --false-positive-rate 1e-9"),
            R"({"items":1500,"added":1000,"skipped":0,"first":"1","skipped_by_reason":{}})"
            "\n");
  const json first = get_filter_info();
  EXPECT_EQ(first["kind"], "frozen");
  EXPECT_EQ(run_shell("seq 999 1002 | $b grep $t"), "999\n1000\n");
  for (const auto& [script, error] : std::map<std::string, std::string>{
           {"seq 3 | $b freeze $t", "--replace"},
           {"true | $b freeze $t --replace", "no items"},
           {"printf 'a,b\\nc,d\\n' | $b freeze $t --replace", "column"},
           {"seq 3 | $b freeze $t --replace --false-positive-rate 2", "--false-positive-rate"},
           {"seq 3 | $b load $t", "frozen"},
           {"seq 3 | $b dedupe --filter $t", "frozen"},
           {"seq 3 | $b remove $t", "cannot remove"}}) {
    EXPECT_THAT(run_shell(script + "; echo $?"),
                ::testing::AllOf(HasSubstr(error), EndsWith("\n1\n")))
        << script;
  }
  EXPECT_THAT(run_shell("$b copy $t same && $b copy same $t --merge"), EndsWith(R"("failed":0})"
                                                                                "\n"));
  EXPECT_EQ(get_filter_info(), first);
  EXPECT_THAT(run_shell("printf 'n,v\\nann,1\\n' | $b freeze $t --replace --force --column n"),
              HasSubstr("ann"));
  EXPECT_EQ(run_shell("printf '1\\nann\\n' | $b grep $t"), "ann\n");
  for (const char* field : {"seed", "false_positive_rate"})
    EXPECT_EQ(get_filter_info()[field], first[field]);
}

TEST_P(Commands, FreezeAcceptsEmptyInputForNewFilter) {
  EXPECT_THAT(run_shell("true | $b freeze $t-empty && echo a | $b grep -c $t-empty"),
              EndsWith("}\n0\n"));
}

}  // namespace
}  // namespace bloomsrv::testing
