#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>

namespace bloomsrv {

/// Runs `body` on a new thread that handles no signals and is never joined. `name` must be a string
/// literal of at most 15 bytes. Throws std::system_error.
template <typename Body>
void start_detached_thread(const char* name, Body body) {
  std::thread([name, body = std::move(body)] {
    sigset_t signals;
    sigfillset(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    pthread_setname_np(pthread_self(), name);
    body();
  }).detach();
}

}  // namespace bloomsrv
