#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <spdlog/spdlog.h>

#include <memory>
#include <nlohmann/json.hpp>
#include <thread>

#include "server/daemon.hpp"
#include "support/client.hpp"
#include "support/process.hpp"
#include "support/store_kind.hpp"

namespace bloomsrv::testing {

using nlohmann::json;
using ::testing::HasSubstr;

inline constexpr std::string_view json_content_type = "Content-Type: application/json\r\n";

/// Matches a Response that has `status` and a JSON "error" field that contains `text`.
MATCHER_P2(IsError, status, text, "") {
  *result_listener << arg.status << " " << arg.body;
  return arg.status == static_cast<unsigned>(status) &&
         arg.headers.at("content-type") == "application/json" &&
         json::parse(arg.body).at("error").template get<std::string>().find(text) !=
             std::string::npos;
}

/// Runs a daemon in this process on a loopback port, with an HTTP client. Derived suites use TEST_P
/// and list their stores with INSTANTIATE_FOR_STORES. GoogleTest fails a suite that does not.
class DaemonTest : public ::testing::TestWithParam<StoreKind> {
 protected:
  DaemonTest() {
    // Creates the logger before any thread starts, as main does. TSan cannot see the lock that
    // spdlog's lazy initialization uses.
    spdlog::default_logger();
    options.port = 0;
    options.threads = 2;
    options.data_dir = scratch / "data";
    options.in_memory = GetParam() == StoreKind::memory;
    if (GetParam() == StoreKind::cluster) options.cluster_url = reset_shared_database();
  }
  void SetUp() override { restart_daemon(); }
  void TearDown() override { stop_daemon(); }

  void stop_daemon() {
    client.reset();
    if (!daemon) return;
    daemon->get_server().stop();
    thread_.join();
    daemon.reset();
  }

  /// Starts a daemon with the current `options`, after stopping any running one.
  void restart_daemon() {
    stop_daemon();
    daemon = std::make_unique<cli::Daemon>(options);
    thread_ = std::thread([this] { daemon->get_server().run(); });
    // A replica listens before it has caught up, and rejects requests if catching up is slow.
    if (GetParam() == StoreKind::cluster)
      wait_until_or_throw([this] { return !daemon->get_store().get_unavailable_reason(); });
    reconnect_http();
  }

  void reconnect_http() { client = std::make_unique<Client>(daemon->get_port()); }

  Response send_request(std::string_view method, std::string_view target,
                        std::string_view body = {}, std::string_view headers = {}) {
    return client->send_request(method, target, body, headers);
  }

  /// Sends a request, expects a 2xx status, and returns the parsed response body.
  json request_json(std::string_view method, std::string_view target, std::string_view body = {},
                    std::string_view headers = {}) {
    const Response response = send_request(method, target, body, headers);
    EXPECT_EQ(response.status / 100, 2) << response.body;
    return json::parse(response.body);
  }

  /// Creates a filter for 1,000 items at a rate of 1e-9. `overrides` adds or replaces fields.
  json create_filter(const std::string& name, const json& overrides = json::object()) {
    json fields{{"name", name}, {"item_count", 1000}, {"false_positive_rate", 1e-9}};
    fields.update(overrides);
    return request_json("POST", "/filters", fields.dump());
  }

  json get_inserted_count(const std::string& name) {
    return request_json("GET", "/filters/" + name)["inserted"];
  }

  TempDir scratch;
  cli::Options options;
  std::unique_ptr<cli::Daemon> daemon;
  std::unique_ptr<Client> client;

 private:
  std::thread thread_;
};

/// Returns the lines "item<first>" to "item<first + count - 1>".
inline std::string make_item_lines(std::size_t first, std::size_t count) {
  std::string lines;
  for (std::size_t i = first; i < first + count; ++i) lines += "item" + std::to_string(i) + "\n";
  return lines;
}

}  // namespace bloomsrv::testing
