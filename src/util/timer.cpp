#include "util/timer.hpp"

#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "util/detached_thread.hpp"

namespace bloomsrv {
namespace {

using TimePoint = std::chrono::steady_clock::time_point;

/// The pending actions of all timers, and the thread that runs them.
class TimerQueue {
 public:
  struct Task {
    const Timer* owner;
    Timer::Action action;
    std::optional<std::chrono::nanoseconds> period;
  };

  /// Never destroyed, so that a timer with static storage can still use it at exit.
  static TimerQueue& get_instance() {
    static auto* const queue = new TimerQueue;
    return *queue;
  }

  void schedule(std::chrono::nanoseconds delay, Task task) {
    const std::lock_guard lock(mutex_);
    if (!has_thread_) start_detached_thread("timer", [this] { run_tasks(); });
    has_thread_ = true;
    const auto position = tasks_.emplace(std::chrono::steady_clock::now() + delay, std::move(task));
    if (position == tasks_.begin()) first_task_changed_.notify_one();
  }

  void cancel(const Timer* owner) {
    std::unique_lock lock(mutex_);
    erase_tasks(owner);
    if (running_owner_ != owner) return;
    is_running_owner_cancelled_ = true;
    task_ended_.wait(lock, [&] { return running_owner_ != owner; });
  }

 private:
  void erase_tasks(const Timer* owner) {
    std::erase_if(tasks_, [&](const auto& task) { return task.second.owner == owner; });
  }

  void run_tasks() {
    for (std::unique_lock lock(mutex_);;) {
      if (tasks_.empty()) {
        first_task_changed_.wait(lock);
      } else if (const TimePoint due = tasks_.begin()->first;
                 std::chrono::steady_clock::now() < due) {
        first_task_changed_.wait_until(lock, due);
      } else {
        run_first_task(lock);
      }
    }
  }

  void run_first_task(std::unique_lock<std::mutex>& lock) {
    auto node = tasks_.extract(tasks_.begin());
    running_owner_ = node.mapped().owner;
    lock.unlock();
    node.mapped().action();
    lock.lock();
    if (const std::optional period = node.mapped().period) {
      node.key() = std::chrono::steady_clock::now() + *period;
      tasks_.insert(std::move(node));
    }
    // `cancel` cannot do this, since a task that is due would start before `cancel` got the mutex.
    if (std::exchange(is_running_owner_cancelled_, false)) erase_tasks(running_owner_);
    running_owner_ = nullptr;
    task_ended_.notify_all();
  }

  // Guards all other members.
  std::mutex mutex_;
  std::condition_variable first_task_changed_;
  std::condition_variable task_ended_;
  std::multimap<TimePoint, Task> tasks_;
  const Timer* running_owner_ = nullptr;
  bool is_running_owner_cancelled_ = false;
  bool has_thread_ = false;
};

}  // namespace

Timer::~Timer() { TimerQueue::get_instance().cancel(this); }

void Timer::run_after(std::chrono::nanoseconds delay, Action action) {
  TimerQueue::get_instance().schedule(delay, {this, std::move(action), std::nullopt});
}

void Timer::run_every(std::chrono::nanoseconds period, Action action) {
  TimerQueue::get_instance().schedule(period, {this, std::move(action), period});
}

bool sleep_unless_stopped(const std::stop_token& stop, std::chrono::nanoseconds duration) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return std::condition_variable_any().wait_for(lock, stop, duration,
                                                [&] { return stop.stop_requested(); });
}

}  // namespace bloomsrv
