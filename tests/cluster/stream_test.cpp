// Stream deduplication with claims on three replicas.

#include "cluster/cluster_test.hpp"
#include "support/stream_experiment.hpp"

namespace bloomsrv::testing {
namespace {

class ClusterStream : public ClusterTest {
 protected:
  void run_stream_on_three_replicas(bool kills_consumers) {
    std::vector<StreamExperiment::ServerPorts> ports;
    while (ports.size() < 3) {
      const Replica& replica = start_replica();
      ports.push_back({replica.port, replica.resp_port});
    }
    const auto restart_replica = [&replica = replicas.front()] {
      replica.process->wait(SIGKILL);
      replica.start();
      EXPECT_TRUE(replica.wait_for_readiness_status(200)) << replica.process->read_stderr();
    };
    StreamExperiment(ports, restart_replica, kills_consumers).run_and_verify();
  }
};

TEST_F(ClusterStream, EachEventIsHandledOnce) { run_stream_on_three_replicas(false); }
TEST_F(ClusterStream, KilledConsumersLoseNoEvent) { run_stream_on_three_replicas(true); }

}  // namespace
}  // namespace bloomsrv::testing
