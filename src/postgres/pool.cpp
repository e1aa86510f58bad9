#include "postgres/pool.hpp"

#include <cassert>

namespace bloomsrv::postgres {

Pool::Pool(std::string url, unsigned size, Connection::Duration timeout)
    : url_(std::move(url)), timeout_(timeout), free_writer_slot_count_(size - 1) {
  assert(size >= 2);
  while (threads_.size() < size) {
    threads_.emplace_back([this](const std::stop_token& stop) { run_worker(stop); });
  }
}

void Pool::post(Task task) {
  queue_.push({std::move(task), std::chrono::steady_clock::now() + timeout_});
}

void Pool::post_writer(Task task) {
  QueuedTask writer{std::move(task), std::chrono::steady_clock::now() + timeout_, true};
  const MutexLock lock(mutex_);
  if (free_writer_slot_count_ == 0) return waiting_writers_.push_back(std::move(writer));
  --free_writer_slot_count_;
  queue_.push(std::move(writer));
}

void Pool::admit_next_writer() {
  const MutexLock lock(mutex_);
  if (waiting_writers_.empty()) {
    ++free_writer_slot_count_;
    return;
  }
  queue_.push(std::move(waiting_writers_.front()));
  waiting_writers_.pop_front();
}

void Pool::run_worker(const std::stop_token& stop) {
  const std::stop_callback end_wait(stop, [this] { queue_.close(); });
  std::optional<Connection> connection;
  while (const std::optional next = queue_.pop()) {
    if (stop.stop_requested()) return;
    if (std::chrono::steady_clock::now() > next->deadline) {
      next->task.on_error(
          Error(Error::timed_out, "timed out waiting for a free database connection"));
    } else {
      run_task(next->task, connection, stop);
    }
    if (next->is_writer) admit_next_writer();
  }
}

void Pool::run_task(const Task& task, std::optional<Connection>& connection,
                    const std::stop_token& stop) {
  const bool was_idle = connection.has_value();
  try {
    if (!connection) {
      connection.emplace(url_, timeout_, stop);
      // The server must also abort statements and transactions that this client has timed out on.
      const std::string timeout_ms = std::to_string(timeout_ / std::chrono::milliseconds(1));
      connection->execute("SET statement_timeout = " + timeout_ms +
                          "; SET idle_in_transaction_session_timeout = " + timeout_ms);
    }
    task.work(*connection);
  } catch (const Error& error) {
    if (error.is_data_error()) return task.on_error(error);
    connection.reset();
    if (!was_idle || error.state == Error::timed_out) return task.on_error(error);
    run_task(task, connection, stop);
  }
}

}  // namespace bloomsrv::postgres
