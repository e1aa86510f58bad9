#pragma once

#include <chrono>
#include <future>
#include <string>

#include "postgres/connection.hpp"

// A paused process keeps its connections open, and with them its advisory locks. These functions
// make PostgreSQL end such a session.
namespace bloomsrv::cluster {

/// PostgreSQL ends the session if this process neither sends nor receives for `timeout`.
inline void set_session_timeout(postgres::Connection& connection,
                                std::chrono::milliseconds timeout) {
  const std::string milliseconds = std::to_string(timeout.count());
  connection.execute("SET idle_session_timeout = " + milliseconds +
                     "; SET tcp_user_timeout = " + milliseconds);
}

/// Runs `task` on another thread and sends a query every 100 ms until `task` returns. `task` must
/// not use `connection`. It runs to completion even if the session ends, and its exception is
/// rethrown.
template <typename Task>
void run_with_heartbeat(postgres::Connection& connection, Task task) {
  std::future<void> result = std::async(std::launch::async, std::move(task));
  try {
    while (result.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout)
      connection.execute("SELECT");
  } catch (const postgres::Error&) {
    // The session's locks are lost, but the task's result is still valid.
  }
  result.get();
}

}  // namespace bloomsrv::cluster
