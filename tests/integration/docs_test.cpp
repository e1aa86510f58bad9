#include <regex>

#include "support/daemon_test.hpp"

namespace bloomsrv::testing {
namespace {

/// Runs the console blocks of `page` in one shell, against a server process. A line that starts
/// with "$ " is a command. The following lines are its expected output, where … matches any text.
void run_console_blocks(const std::string& page) {
  const TempDir scratch;
  Process server({BLOOMSRV_BINARY, "-p0", "--data-dir", scratch / "data"});
  const std::string address = "127.0.0.1:" + std::to_string(server.wait_for_port());
  std::string script =
      "set -e; cd " + scratch / "" + "; offline_filter() { " BLOOMSRV_EXAMPLE " \"$@\"; }\n";
  script += "bloomsrv() { " BLOOMSRV_BINARY " \"$@\"; }\n";
  std::string expected;
  std::istringstream lines(read_file(BLOOMSRV_SOURCE_DIR "/" + page));
  bool is_console = false;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("```")) {
      is_console = line == "```console";
    } else if (is_console && line.starts_with("$ ")) {
      script += std::regex_replace(line.substr(2), std::regex("localhost:3000"), address) + "\n";
    } else if (is_console) {
      expected += line;
    }
  }
  ASSERT_FALSE(expected.empty());
  Process shell({"bash", "-c", script});
  std::string output = shell.read_output('\0');
  std::erase(output, '\n');
  const std::string literal =
      std::regex_replace(expected, std::regex(R"([.\[\]{}()*+?^$|\\])"), R"(\$&)");
  EXPECT_THAT(output,
              ::testing::MatchesRegex(std::regex_replace(literal, std::regex("…"), "[^}]*")));
  EXPECT_EQ(shell.wait(), 0) << shell.read_stderr();
}

TEST(Docs, ReadmeExamplesMatchOutput) { run_console_blocks("README.md"); }
TEST(Docs, FilesPageExamplesMatchOutput) { run_console_blocks("docs/files.md"); }
TEST(Docs, CommandsPageExamplesMatchOutput) { run_console_blocks("docs/commands.md"); }
TEST(Docs, DedupePageExamplesMatchOutput) { run_console_blocks("docs/dedupe.md"); }
TEST(Docs, ClaimsPageExamplesMatchOutput) { run_console_blocks("docs/claims.md"); }
TEST(Docs, RecipesPageExamplesMatchOutput) { run_console_blocks("docs/recipes.md"); }

}  // namespace
}  // namespace bloomsrv::testing
