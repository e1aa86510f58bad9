// The memory limit of the cluster, and replicas with different --max-memory values.

#include "cluster/cluster_test.hpp"
#include "support/build.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

using namespace std::chrono_literals;

using ClusterMemoryLimit = ClusterTest;

TEST_F(ClusterMemoryLimit, ImportOverLimitIsRejectedOnAllReplicas) {
  const Replica& first = start_replica({"--max-memory=2MB"});
  const Replica& second = start_replica({"--max-memory=2MB"});
  create_filter(first, "f", {{"item_count", 230'000}});
  add_items(first, make_item_lines(0, 5000));
  const std::string request = format_request("PUT", "/filters/g/import",
                                             first.send_request("GET", "/filters/f/export").body);
  EXPECT_EQ(send_command(first, "DEL f"), ":1");
  Client importer(second.port);
  importer.send(request.substr(0, request.size() - 1));
  std::this_thread::sleep_for(200ms);
  create_filter(first, "f", {{"item_count", 230'000}});
  importer.send(request.substr(request.size() - 1));
  EXPECT_THAT(importer.receive_response(), IsError(507, "--max-memory"));
  EXPECT_EQ(get_replica_state(first), get_replica_state(second));
  EXPECT_EQ(send_command(first, "DEL f"), ":1");
  Client retry(second.port);
  retry.send(request);
  EXPECT_EQ(retry.receive_response().status, 200);
}

TEST_F(ClusterMemoryLimit, ReplicaWithInsufficientMemoryIsUnready) {
  const Replica& small = start_replica({"--max-memory=1MB"});
  const Replica& large = start_replica({"--max-memory=10MB"});
  create_filter(large, "f", {{"item_count", 1e6}});
  EXPECT_THAT(large.send_request("PUT", "/filters/g", R"({"item_count":1e7,"hash_count":9})"),
              IsError(507, "--max-memory"));
  EXPECT_EQ(check_item(small, "a"), "503");
  EXPECT_THAT(small.send_request("GET", "/readyz"), IsError(503, "this replica's --max-memory"));
  EXPECT_EQ(send_command(large, "DEL f"), ":1");
  EXPECT_EQ(send_command(large, "SAVE"), "+OK");
  EXPECT_TRUE(small.wait_for_readiness_status(200));
}

TEST_F(ClusterMemoryLimit, MemoryLimitOfAStoppedReplicaEnds) {
  const Replica& oldest = start_replica({"--max-memory=30MB"});
  const Replica& newer = start_replica({"--max-memory=20MB"});
  create_filter(newer, "f");
  create_filter(start_replica({"--max-memory=1MB"}), "g");
  const auto create_large_filter = [&] {
    return oldest.send_request("PUT", "/filters/h",
                               R"({"item_count":2e6,"false_positive_rate":0.01})");
  };
  EXPECT_THAT(create_large_filter(), IsError(507, "--max-memory"));
  EXPECT_EQ(replicas.back().process->wait(SIGTERM), 0);
  replicas.pop_back();
  EXPECT_TRUE(wait_until([&] { return create_large_filter().status == 201; }));
  EXPECT_THAT(
      oldest.send_request("PUT", "/filters/i", R"({"item_count":18e6,"false_positive_rate":0.01})"),
      IsError(507, "--max-memory"))
      << "the limit should be that of the newer replica";
}

TEST_F(ClusterMemoryLimit, MemoryLimitOfAnotherReplicaIsLogged) {
  const Replica& large = start_replica({"--max-memory=30MB"});
  create_filter(large, "f");
  start_replica({"--max-memory=1MB"});
  EXPECT_TRUE(wait_until(
      [&] { return large.process->read_stderr().contains("memory limit is now 1000000 bytes"); }));
}

TEST_F(ClusterMemoryLimit, ImportOverLimitIsNeverAllocated) {
  const Replica& small = start_replica({"--max-memory=1MB"});
  const Replica& first = start_replica({"--max-memory=100MB"});
  const Replica& second = start_replica({"--max-memory=100MB"});
  Filter filter({50'000'000, 0.01});
  Items(0, 50'000).add_to(filter);
  const std::string file = serialize_filter(filter);
  // Each import fits when its upload starts, but the two together exceed the limit.
  const std::string request = format_request("PUT", "/filters/late/import", file);
  Client late(second.port);
  late.send(std::string_view(request).substr(0, request.size() - 1));
  EXPECT_EQ(first.send_request("PUT", "/filters/early/import", file).status, 200);
  late.send(request.substr(request.size() - 1));
  EXPECT_THAT(late.receive_response(), IsError(507, "--max-memory"));
  EXPECT_EQ(get_replica_state(first), get_replica_state(second));
  EXPECT_TRUE(small.wait_for_readiness_status(503));
  if (is_sanitized) return;
  EXPECT_LT(small.process->get_memory_bytes("VmHWM"), 40e6);
  EXPECT_LT(first.process->get_memory_bytes("VmHWM"), 110e6);
}

}  // namespace
}  // namespace bloomsrv::testing
