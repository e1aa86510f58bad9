#pragma once

#include <chrono>
#include <csignal>
#include <list>
#include <thread>

#include "support/database.hpp"
#include "support/replica.hpp"
#include "support/resp_test.hpp"

namespace bloomsrv::testing {

/// Provides a PostgreSQL server, and starts replicas on it. Each must exit with status 0.
class ClusterTest : public ::testing::Test {
 protected:
  void TearDown() override {
    for (Replica& replica : replicas) {
      EXPECT_EQ(replica.process->wait(SIGTERM), 0) << replica.process->read_stderr();
    }
  }

  Replica& start_replica(const std::vector<std::string>& options = {}) {
    Replica& replica = replicas.emplace_back(url, options);
    EXPECT_TRUE(replica.wait_for_readiness_status(200)) << replica.process->read_stderr();
    return replica;
  }

  static void create_filter(const Replica& replica, const std::string& name,
                            json settings = json::object()) {
    settings.emplace("item_count", 1000);
    settings.emplace("false_positive_rate", 1e-9);
    const Response response = replica.send_request("PUT", "/filters/" + name, settings.dump());
    EXPECT_EQ(response.status, 201) << response.body;
  }

  static void add_items(const Replica& replica, const std::string& lines,
                        const std::string& name = "f") {
    const Response response = replica.send_request("POST", "/filters/" + name + "/add", lines);
    EXPECT_EQ(response.status, 200) << response.body;
  }

  static std::string check_item(const Replica& replica, const std::string& item,
                                const std::string& name = "f") {
    const Response response =
        replica.send_request("GET", "/filters/" + name + "/items?item=" + item);
    return response.status == 200 ? json::parse(response.body)["contains"].dump()
                                  : std::to_string(response.status);
  }

  static std::string send_command(const Replica& replica, const std::string& line) {
    Client client(replica.resp_port);
    client.send(line + "\r\n");
    return client.receive_reply();
  }

  static std::string get_replica_state(const Replica& replica) {
    return replica.send_request("GET", "/filters").body +
           replica.send_request("GET", "/filters/f/export").body;
  }

  /// Returns a thread that looks up an item every millisecond, and expects status 200 each time.
  static std::jthread start_reader(const Replica& replica) {
    return std::jthread([&replica](const std::stop_token& stop) {
      for (Client client(replica.port); !stop.stop_requested();
           std::this_thread::sleep_for(std::chrono::milliseconds(1)))
        ASSERT_EQ(client.send_request("GET", "/filters/f/items?item=a").status, 200);
    });
  }

  [[nodiscard]] std::int64_t query_integer(const std::string& sql) const {
    return std::stoll(database.query_value(sql));
  }
  [[nodiscard]] std::int64_t get_max_lease_ms() const {
    return query_integer("SELECT coalesce(max(microseconds + 999), 0) / 1000 FROM bloomsrv.leases");
  }

  Database database;
  std::string url = database.get_application_url();
  std::list<Replica> replicas;
};

}  // namespace bloomsrv::testing
