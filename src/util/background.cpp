#include "util/background.hpp"

#include <system_error>
#include <thread>

#include "util/detached_thread.hpp"
#include "util/work_queue.hpp"

namespace bloomsrv {
namespace {

using JobQueue = WorkQueue<std::function<bool()>>;

constexpr std::size_t yield_queue_limit = 16;

/// Runs the remaining steps at once if the queue cannot take a copy of `step`.
void requeue_job(const std::function<bool()>& step, JobQueue& jobs) try {
  jobs.push(step);
} catch (const std::bad_alloc&) {
  while (step()) {
  }
}

void run_jobs(JobQueue& jobs) {
  while (std::optional step = jobs.pop()) {
    if ((*step)()) requeue_job(*step, jobs);
    // Yields so that a thread on the same core need not wait for the scheduler's quantum. With a
    // long queue that would let jobs accumulate, and most of them hold memory.
    if (jobs.size() < yield_queue_limit) std::this_thread::yield();
  }
}

JobQueue* start_background_thread() try {
  auto jobs = std::make_unique<JobQueue>();
  start_detached_thread("background", [&queue = *jobs] { run_jobs(queue); });
  return jobs.release();
} catch (const std::system_error&) {
  throw std::bad_alloc();
}

}  // namespace

void run_in_background(std::function<bool()> step) {
  // Never destroyed, so that a filter with static storage can still use it at exit.
  static JobQueue* const jobs = start_background_thread();
  jobs->push(std::move(step));
}

}  // namespace bloomsrv
