#pragma once

#include <optional>

#include "support/client.hpp"
#include "support/process.hpp"

namespace bloomsrv::testing {

/// A bloomsrv process that runs as a cluster replica. Its ports stay the same across restarts.
class Replica {
 public:
  /// Returns before the process listens.
  explicit Replica(const std::string& url, std::vector<std::string> options = {})
      : command_(std::move(options)) {
    command_.insert(command_.begin(),
                    {BLOOMSRV_BINARY, "--threads=2", "--cluster-url", url, "--port",
                     std::to_string(port), "--resp-port", std::to_string(resp_port)});
    start();
  }

  void start() { process.emplace(command_); }

  [[nodiscard]] Response send_request(std::string_view method, std::string_view target,
                                      std::string_view body = {}) const {
    return Client(port).send_request(method, target, body);
  }

  /// Polls /readyz until it returns `status`. Returns false on a timeout.
  [[nodiscard]] bool wait_for_readiness_status(unsigned status) const {
    return wait_until([&] {
      try {
        return send_request("GET", "/readyz").status == status;
      } catch (const std::runtime_error&) {
        return false;
      }
    });
  }

  const std::uint16_t port = find_free_port();
  const std::uint16_t resp_port = find_free_port();
  std::optional<Process> process;

 private:
  std::vector<std::string> command_;
};

}  // namespace bloomsrv::testing
