#pragma once

#include <pthread.h>

#include <functional>
#include <future>
#include <thread>

#include "util/work_queue.hpp"

namespace bloomsrv {

/// A thread that runs one task at a time for its owner. Not thread-safe.
class Worker {
 public:
  Worker() = default;
  ~Worker() { tasks_.close(); }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  /// Waits for the previous task, and starts `work`.
  void start(std::move_only_function<void()> work) {
    wait();
    std::packaged_task<void()> task(std::move(work));
    running_ = task.get_future();
    tasks_.push(std::move(task));
  }

  /// Returns once no task is running. Rethrows the task's exception.
  void wait() {
    if (running_.valid()) running_.get();
  }

  [[nodiscard]] bool is_busy() const {
    return running_.valid() &&
           running_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
  }

 private:
  WorkQueue<std::packaged_task<void()>> tasks_;
  std::future<void> running_;
  std::jthread thread_{[this] {
    pthread_setname_np(pthread_self(), "worker");
    while (std::optional task = tasks_.pop()) (*task)();
  }};
};

}  // namespace bloomsrv
