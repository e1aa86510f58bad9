#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "net/limits.hpp"
#include "net/server_status.hpp"
#include "net/session.hpp"
#include "net/tls.hpp"

namespace bloomsrv::net {

struct Address {
  std::string ip;
  std::uint16_t port = 0;
  bool is_loopback = false;
};

/// Owns the listeners and their connections, with one event loop for each thread.
class Server {
 public:
  /// `tls` must outlive the server.
  Server(unsigned thread_count, const Limits& limits, const Tls& tls);
  ~Server();

  /// Binds immediately and returns the bound address. Accepting starts with `run`. Throws
  /// std::system_error.
  Address listen(const std::string& host, std::uint16_t port, SessionFactory make_session);

  /// Installs signal handlers: SIGTERM and SIGINT call `stop` after `Limits::stop_delay`, and
  /// SIGHUP calls `reload`.
  void handle_signals(std::function<void()> reload);

  [[nodiscard]] const ServerStatus& get_status() const;

  /// Runs the event loops, one of them on the calling thread. Returns when `stop` has been called
  /// and every connection has closed.
  void run();

  /// Stops accepting and lets requests in flight finish. May be called from any thread.
  void stop();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace bloomsrv::net
