#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>

namespace bloomsrv::net {

struct Limits {
  /// How long a request or a reply may make no progress.
  std::chrono::milliseconds stall_timeout = std::chrono::seconds(30);
  /// How long the server keeps serving after SIGTERM, while reporting that it is not ready, so that
  /// a load balancer can notice.
  std::chrono::milliseconds stop_delay{};
  /// How long requests in flight may take to finish during a shutdown.
  std::chrono::milliseconds stop_timeout = std::chrono::seconds(10);
  /// The total size of all input buffers that are larger than the initial 64 KiB.
  std::size_t max_total_input_bytes = 256 << 20;
  /// The unread replies of one client. Above this limit, the client gets an error and is closed.
  std::size_t max_client_unread_bytes = 256 << 20;
  /// The unread replies of all clients. Above this limit, clients with a backlog are not read from.
  std::size_t max_total_unread_bytes = 512 << 20;

  /// Lowers both total limits so that each stays within `bytes` even when exceeded by 50%.
  void clamp_total_limits(std::size_t bytes) {
    max_total_input_bytes = std::min(max_total_input_bytes, bytes / 3 * 2);
    max_total_unread_bytes = std::min(max_total_unread_bytes, bytes / 3 * 2);
  }
};

}  // namespace bloomsrv::net
