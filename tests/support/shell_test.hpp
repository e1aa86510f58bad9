#pragma once

#include "support/daemon_test.hpp"

namespace bloomsrv::testing {

/// Runs the commands from bash, on a filter file or on a real server.
class Shell : public ::testing::Test {
 protected:
  void start_server(std::vector<std::string> arguments = {}) {
    arguments.insert(arguments.begin(), {BLOOMSRV_BINARY, "--port", std::to_string(port),
                                         "--data-dir", scratch / "data", "--token", "secret"});
    server.emplace(arguments);
    server->wait_for_port();
    target = "http://127.0.0.1:" + std::to_string(port) + "/filters/café";
  }

  /// Returns the arguments that run `script` in the scratch directory. $b is the program, $t is the
  /// target, and standard error is redirected to standard output.
  [[nodiscard]] std::vector<std::string> make_shell_command(const std::string& script) const {
    return {"bash", "-c",
            "cd " + scratch / "" + "; export BLOOMSRV_TOKEN=secret; b=" BLOOMSRV_BINARY "; t=" +
                target + "; exec 2>&1; " + script};
  }
  [[nodiscard]] std::string run_shell(const std::string& script) const {
    return Process(make_shell_command(script)).read_output('\0');
  }
  [[nodiscard]] json get_filter_info() const { return json::parse(run_shell("$b info $t")); }

  /// Waits until a request is in the server's socket buffer. REQUIRES: the server is suspended.
  void wait_for_unread_request() const {
    wait_until_or_throw([&] {
      return !run_shell("ss -Htn state established sport = :" + std::to_string(port) +
                        " | awk '$1 > 0'")
                  .empty();
    });
  }

  /// Waits until /proc/PID/stat shows `state`, such as "S" (sleeping) or "T" (stopped).
  static void wait_for_process_state(const Process& process, const std::string& state) {
    wait_until_or_throw([&] {
      return read_file("/proc/" + std::to_string(process.get_pid()) + "/stat")
          .contains(") " + state);
    });
  }

  TempDir scratch;
  const std::uint16_t port = find_free_port();
  std::optional<Process> server;
  std::string target = "list.filter";
};

}  // namespace bloomsrv::testing
