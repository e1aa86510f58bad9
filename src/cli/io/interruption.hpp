#pragma once

#include <csignal>
#include <stdexcept>

// Turns stop signals into exceptions, so that a command can clean up before it exits.
namespace bloomsrv::cli {

struct Interrupted : std::runtime_error {
  Interrupted() : std::runtime_error("interrupted") {}
};

/// The number of the received stop signal, or 0.
inline volatile std::sig_atomic_t stop_signal = 0;

/// After this call, the first SIGINT, SIGTERM or SIGHUP sets `stop_signal` and interrupts blocking
/// calls. A repeated signal terminates the process. Also ignores SIGPIPE.
inline void install_stop_handlers() {
  struct sigaction action{};
  action.sa_handler = [](int signal) { stop_signal = signal; };
  action.sa_flags = SA_RESETHAND;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // An ignored signal, as under nohup, stays ignored.
    struct sigaction old_action{};
    if (sigaction(signal, nullptr, &old_action) == 0 && old_action.sa_handler != SIG_IGN)
      sigaction(signal, &action, nullptr);
  }
  std::signal(SIGPIPE, SIG_IGN);
}

inline void throw_if_interrupted() {
  if (stop_signal != 0) throw Interrupted();
}

}  // namespace bloomsrv::cli
