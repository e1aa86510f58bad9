#pragma once

#include <atomic>
#include <mutex>
#include <shared_mutex>

namespace bloomsrv {

/// A std::shared_mutex whose writers cannot starve. glibc's admits new readers while a writer
/// waits; here they queue behind it. A thread must not take the shared lock twice.
class FairSharedMutex {
 public:
  void lock() {
    if (mutex_.try_lock()) return;
    for (int sequence = 0; ((sequence = writer_sequence_.fetch_or(1)) & 1) != 0;)
      writer_sequence_.wait(sequence);
    mutex_.lock();
    ++writer_sequence_;
    writer_sequence_.notify_all();
  }

  void unlock() { mutex_.unlock(); }

  void lock_shared() {
    if (const int sequence = writer_sequence_.load(std::memory_order_relaxed);
        (sequence & 1) != 0) {
      writer_sequence_.wait(sequence);
    }
    mutex_.lock_shared();
  }

  void unlock_shared() { mutex_.unlock_shared(); }

 private:
  std::shared_mutex mutex_;
  // Odd while a writer waits. A reader waits for that one writer only, so it cannot starve either.
  std::atomic<int> writer_sequence_ = 0;
};

}  // namespace bloomsrv
