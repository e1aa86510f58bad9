#pragma once

#include <optional>
#include <thread>

#include "postgres/connection.hpp"
#include "util/mutex.hpp"
#include "util/work_queue.hpp"

namespace bloomsrv::postgres {

/// A fixed set of connections, each with a thread, so that an event loop can query without
/// blocking.
class Pool {
 public:
  struct Task {
    /// Is retried on a new connection if it fails on a reused one.
    std::function<void(Connection&)> work;
    std::function<void(const Error&)> on_error;
  };

  /// A task fails if it has not started within `timeout`, or if the server sends nothing for that
  /// long. REQUIRES: `size` >= 2.
  Pool(std::string url, unsigned size, Connection::Duration timeout);

  void post(Task task);
  /// Posts a task that may block on another program's transaction. Such tasks never occupy the
  /// last connection, and the excess waits in a separate queue.
  void post_writer(Task task);

 private:
  struct QueuedTask {
    Task task;
    std::chrono::steady_clock::time_point deadline;
    bool is_writer = false;
  };

  void admit_next_writer();
  void run_worker(const std::stop_token& stop);
  void run_task(const Task& task, std::optional<Connection>& connection,
                const std::stop_token& stop);

  const std::string url_;
  const Connection::Duration timeout_;
  WorkQueue<QueuedTask> queue_;
  Mutex mutex_;
  /// How many more writers may enter `queue_`.
  unsigned free_writer_slot_count_ GUARDED_BY(mutex_);
  std::deque<QueuedTask> waiting_writers_ GUARDED_BY(mutex_);
  std::vector<std::jthread> threads_;
};

}  // namespace bloomsrv::postgres
