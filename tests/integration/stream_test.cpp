// Stream deduplication with claims on one durable server.

#include <csignal>

#include "support/stream_experiment.hpp"

namespace bloomsrv::testing {
namespace {

void run_stream_on_one_server(bool kills_consumers) {
  const TempDir scratch;
  const StreamExperiment::ServerPorts ports{find_free_port(), find_free_port()};
  std::optional<Process> server;
  const auto restart_server = [&] {
    if (server) server->wait(SIGKILL);
    server.emplace(std::vector<std::string>{BLOOMSRV_BINARY, "--data-dir", scratch / "data",
                                            "--port", std::to_string(ports.rest), "--resp-port",
                                            std::to_string(ports.resp)});
    server->wait_for_port();
  };
  restart_server();
  StreamExperiment({ports}, restart_server, kills_consumers).run_and_verify();
  EXPECT_EQ(server->wait(SIGTERM), 0) << server->read_stderr();
}

TEST(Stream, EachEventIsHandledOnce) { run_stream_on_one_server(false); }
TEST(Stream, KilledConsumersLoseNoEvent) { run_stream_on_one_server(true); }

}  // namespace
}  // namespace bloomsrv::testing
