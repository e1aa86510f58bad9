#pragma once

#include <atomic>
#include <cstddef>

namespace bloomsrv::net {

/// The server state that protocol handlers can read.
struct ServerStatus {
  std::atomic<bool> is_stopping = false;
  std::atomic<std::size_t> connection_count = 0;
};

}  // namespace bloomsrv::net
