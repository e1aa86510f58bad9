#pragma once

#include <fmt/format.h>

#include "support/transfer_test.hpp"

// Helpers for the tests of `bloomsrv copy`.
namespace bloomsrv::testing::copy_tests {

using ::testing::AllOf;

struct CommandResult {
  int exit_code;
  /// Standard output, and then standard error.
  std::string output;
};

inline void PrintTo(const CommandResult& result, std::ostream* out) {
  *out << result.exit_code << ": " << result.output;
}

MATCHER_P(Succeeds, text, "") { return arg.exit_code == 0 && arg.output.contains(text); }
MATCHER_P(Fails, text, "") {
  return arg.exit_code > 0 && arg.exit_code < 128 && arg.output.contains(text);
}
MATCHER_P(HasCopied, count, "") {
  return arg.exit_code == 0 && arg.output.contains(fmt::format(R"("copied":{},)", count));
}

/// `token` is the value of BLOOMSRV_TOKEN, which is unset if that is empty.
inline CommandResult run_bloomsrv(std::vector<std::string> arguments,
                                  const std::string& token = "") {
  arguments.insert(arguments.begin(),
                   {"env", token.empty() ? "--unset=BLOOMSRV_TOKEN" : "BLOOMSRV_TOKEN=" + token,
                    BLOOMSRV_BINARY});
  Process process(arguments);
  const std::string output = process.read_output('\0');
  const int exit_code = process.wait();
  return {exit_code, output + process.read_stderr()};
}

inline std::string format_http_url(std::uint16_t port) {
  return fmt::format("http://127.0.0.1:{}", port);
}
inline std::string format_redis_url(std::uint16_t port) {
  return fmt::format("redis://127.0.0.1:{}", port);
}

/// A second, in-memory server for the other endpoint of a copy.
struct PeerServer {
  Process process{{BLOOMSRV_BINARY, "--in-memory", "--port", "0", "--resp-port", "0"}};
  std::uint16_t port = process.wait_for_port();
  std::string url = format_http_url(port);
  std::string redis_url = format_redis_url(process.get_resp_port());
  Client client{port};
};

}  // namespace bloomsrv::testing::copy_tests
