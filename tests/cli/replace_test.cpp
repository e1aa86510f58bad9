// load --replace and freeze --replace: inherited settings, and the checks against data loss.

#include "support/shell_test.hpp"

namespace bloomsrv::testing {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::Not;

/// The parameter is the subcommand.
class ReplaceTest : public Shell, public ::testing::WithParamInterface<std::string> {
 protected:
  /// Returns the output and the exit code of a replacement by what `producer` prints.
  [[nodiscard]] std::string run_replace(const std::string& producer,
                                        const std::string& flags = "") const {
    return run_shell(
        fmt::format("{} | $b {} $t --replace {}; echo $?", producer, GetParam(), flags));
  }

  /// Like `run_replace`, for the item "new". `script` runs after the command has opened its input.
  [[nodiscard]] std::string run_replace_during(const std::string& script,
                                               const std::string& flags = "") const {
    return run_shell(fmt::format(
        "mkfifo pipe; $b {} $t pipe --replace {} & exec 3> pipe; ({}) > /dev/null; echo new >&3; "
        "exec 3>&-; wait $!; echo $?; rm pipe",
        GetParam(), flags, script));
  }

  void load_items(const std::string& producer, const std::string& flags = "") const {
    ASSERT_THAT(run_shell(producer + " | $b load $t --false-positive-rate 1e-9 " + flags),
                HasSubstr("added"));
  }

  /// A curl command line for the server's filter.
  static std::string format_request(const std::string& method, const std::string& body = "") {
    return fmt::format("curl -sSf --oauth2-bearer secret -X {} -d '{}' $t", method, body);
  }

  /// Calls `test` with a filter file as the target, and then with a server.
  void for_each_target(const std::function<void()>& test) {
    for (const bool uses_server : {false, true}) {
      if (uses_server) start_server();
      SCOPED_TRACE(target);
      test();
    }
  }
};

auto is_successful_replacement() { return EndsWith("}\n0\n"); }
auto is_rejected_without_force(const std::string& cause) {
  return AllOf(HasSubstr(cause), HasSubstr("--force"), EndsWith("\n1\n"));
}

TEST_P(ReplaceTest, KindChangeKeepsSettings) {
  for_each_target([&] {
    load_items("seq 10", "--kind cuckoo");
    const json before = get_filter_info();
    ASSERT_THAT(run_replace("seq 10", GetParam() == "load" ? "--kind bloom" : ""),
                is_successful_replacement());
    const json after = get_filter_info();
    EXPECT_NE(after["kind"], "cuckoo");
    EXPECT_EQ(after["false_positive_rate"], 1e-9);
    EXPECT_EQ(after["seed"], before["seed"]);
  });
}

TEST_P(ReplaceTest, InputUnderOneTenthRequiresForce) {
  for_each_target([&] {
    load_items("seq 1000");
    // The second round replaces the command's own output, which is frozen for freeze.
    for (int round = 0; round < 2; ++round) {
      EXPECT_THAT(run_replace("(seq 99; seq 99)"), is_rejected_without_force("99 distinct items"));
      EXPECT_EQ(run_shell("seq 1000 | $b grep -c $t"), "1000\n");
      ASSERT_THAT(run_replace("seq 1000"), is_successful_replacement());
    }
    EXPECT_THAT(run_replace("seq 99", "--force"), is_successful_replacement());
    EXPECT_EQ(get_filter_info()["inserted"], 99);
  });
}

TEST_P(ReplaceTest, InputOfExactlyOneTenthIsAccepted) {
  load_items("seq 1000");
  EXPECT_THAT(run_replace("seq 100"), is_successful_replacement());
}

TEST_P(ReplaceTest, FilterUnderAThousandItemsMayShrink) {
  load_items("seq 999");
  EXPECT_THAT(run_replace("seq 1"), is_successful_replacement());
}

TEST_P(ReplaceTest, EmptyInputRequiresForce) {
  load_items("seq 10");
  EXPECT_THAT(run_replace("true"), is_rejected_without_force("no items"));
  EXPECT_THAT(run_replace("true", "--force"), is_successful_replacement());
  EXPECT_EQ(run_shell("seq 10 | $b grep -c $t"), "0\n");
}

TEST_P(ReplaceTest, ConcurrentAddRequiresForce) {
  start_server();
  load_items("echo old");
  EXPECT_THAT(run_replace_during("echo a | $b load $t"),
              is_rejected_without_force("another client changed"));
  EXPECT_EQ(run_shell("printf 'old\\na\\nnew\\n' | $b grep $t"), "old\na\n");
  EXPECT_THAT(run_replace_during("echo b | $b load $t", "--force"), is_successful_replacement());
  EXPECT_EQ(run_shell("printf 'old\\nb\\nnew\\n' | $b grep $t"), "new\n");
}

TEST_P(ReplaceTest, ConcurrentAddOfPresentItemRequiresForce) {
  start_server();
  load_items("echo old");
  EXPECT_THAT(run_replace_during("echo old | $b load $t"),
              is_rejected_without_force("another client changed"));
  EXPECT_EQ(run_shell("printf 'old\\nnew\\n' | $b grep $t"), "old\n");
}

TEST_P(ReplaceTest, ConcurrentCreateIsNotOverwritten) {
  start_server();
  EXPECT_THAT(run_replace_during("echo a | $b load $t"),
              is_rejected_without_force("another client created"));
  EXPECT_EQ(run_shell("echo a | $b grep $t"), "a\n");
}

TEST_P(ReplaceTest, ConcurrentFileWriteRequiresForce) {
  load_items("echo old");
  const std::string overwrite = "echo a | $b load other; mv other $t";
  EXPECT_THAT(run_replace_during(overwrite), is_rejected_without_force("another program changed"));
  EXPECT_EQ(run_shell("echo a | $b grep $t; ls"), "a\nlist.filter\n");
  EXPECT_THAT(run_replace_during(overwrite, "--force"), is_successful_replacement());
}

TEST_P(ReplaceTest, KeepsExpiryAtTimeOfSwap) {
  start_server();
  load_items("echo old");
  ASSERT_THAT(run_replace_during(format_request("PATCH", R"({"ttl_seconds":5000})")),
              is_successful_replacement());
  EXPECT_GT(get_filter_info()["ttl_seconds"], 4800);
  ASSERT_THAT(run_replace("seq 3", "--force"), is_successful_replacement());
  EXPECT_GT(get_filter_info()["ttl_seconds"], 4800);
}

TEST_P(ReplaceTest, ExpiredFilterIsNotRecreated) {
  start_server();
  for (const char* flags : {"", "--force"}) {
    SCOPED_TRACE(flags);
    load_items("echo old");
    ASSERT_THAT(run_shell(format_request("PATCH", R"({"ttl_seconds":5000})")),
                Not(HasSubstr("curl:")));
    const std::string expire_filter =
        format_request("PATCH", R"({"ttl_seconds":1})") +
        "; for i in $(seq 600); do $b info $t 2>&1 || break; sleep 0.1; done";
    EXPECT_THAT(run_replace_during(expire_filter, flags),
                AllOf(HasSubstr("the filter expired"), Not(HasSubstr("another client")),
                      EndsWith("\n1\n")));
    EXPECT_THAT(run_shell("$b info $t"), HasSubstr("there is no filter"));
  }
}

INSTANTIATE_TEST_SUITE_P(Subcommands, ReplaceTest, ::testing::Values("load", "freeze"));

TEST_F(Shell, ReplaceWithWindowSecondsSelectsTheKindWindow) {
  ASSERT_THAT(
      run_shell("seq 9 | $b freeze $t --false-positive-rate 1e-9; seq 9 | $b load $t --replace "
                "--kind bloom; seq 9 | $b load $t --replace --window-seconds 60; echo $?"),
      is_successful_replacement());
  EXPECT_EQ(get_filter_info()["kind"], "window");
  EXPECT_EQ(get_filter_info()["false_positive_rate"], 1e-9);
}

TEST_F(Shell, LoadDoesNotOverwriteAConcurrentFileWrite) {
  EXPECT_THAT(run_shell("echo a | $b load other; mkfifo pipe; $b load $t pipe & exec 3> pipe; "
                        "mv other $t; echo b >&3; exec 3>&-; wait; echo a | $b grep $t"),
              AllOf(HasSubstr("another program changed"), EndsWith("\na\n")));
}

}  // namespace
}  // namespace bloomsrv::testing
