#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace bloomsrv {

/// A FIFO queue between producer and consumer threads. Thread-safe.
template <typename Work>
class WorkQueue {
 public:
  void push(Work work) {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(work));
    is_notified_ = true;
    changed_.notify_one();
  }

  /// Waits for the oldest element and removes it. Returns std::nullopt once the queue is closed and
  /// empty.
  std::optional<Work> pop() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return !queue_.empty() || is_closed_; });
    if (queue_.empty()) return std::nullopt;
    std::optional<Work> oldest = std::move(queue_.front());
    queue_.pop_front();
    return oldest;
  }

  void close() {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
    changed_.notify_all();
  }

  // The remaining functions are for a single consumer that takes elements in groups.

  /// Removes and returns the elements that satisfy `predicate`, which is called once for each
  /// element, in order.
  template <typename Predicate>
  std::vector<Work> take_if(Predicate predicate) {
    std::vector<Work> taken;
    const std::lock_guard lock(mutex_);
    std::erase_if(queue_, [&](Work& work) {
      if (!predicate(work)) return false;
      taken.push_back(std::move(work));
      return true;
    });
    return taken;
  }

  /// Returns after `timeout`, or sooner if there has been a `push` or a `notify_consumer` since the
  /// last call.
  void wait_for_notification(std::chrono::nanoseconds timeout) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, timeout, [this] { return std::exchange(is_notified_, false); });
  }

  void notify_consumer() {
    const std::lock_guard lock(mutex_);
    is_notified_ = true;
    changed_.notify_one();
  }

  [[nodiscard]] std::size_t size() const {
    const std::lock_guard lock(mutex_);
    return queue_.size();
  }
  [[nodiscard]] bool empty() const { return size() == 0; }

 private:
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Work> queue_;
  bool is_notified_ = false;
  bool is_closed_ = false;
};

}  // namespace bloomsrv
