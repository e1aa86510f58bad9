#pragma once

#include <atomic>
#include <cstdint>

namespace bloomsrv {

/// A reader-writer lock in four bytes, for objects that exist by the million. Readers and writers
/// take turns, so neither can starve the other. A thread must not take the shared lock twice.
class CompactSharedMutex {
 public:
  void lock() {
    std::uint32_t state = 0;
    while (((state = state_.fetch_or(writer_bit)) & writer_bit) != 0) state_.wait(state);
    while (((state = state_) & holder_mask) != 0) state_.wait(state);
  }

  /// Transfers the lock to the waiting readers, ahead of any other writer.
  void unlock() {
    std::uint32_t state = state_;
    while (!state_.compare_exchange_weak(
        state, (state / waiter_increment & holder_mask) | (~state & phase_bit))) {
    }
    state_.notify_all();
  }

  void lock_shared() {
    std::uint32_t state = state_;
    while (!state_.compare_exchange_weak(
        state, state + ((state & writer_bit) != 0 ? waiter_increment : 1))) {
    }
    if ((state & writer_bit) == 0) return;
    for (std::uint32_t current_state = 0; (((current_state = state_) ^ state) & phase_bit) == 0;)
      state_.wait(current_state);
  }

  /// Fails only if a writer holds the lock or waits for it.
  bool try_lock_shared() {
    for (std::uint32_t state = state_; (state & writer_bit) == 0;) {
      if (state_.compare_exchange_weak(state, state + 1)) return true;
    }
    return false;
  }

  void unlock_shared() {
    if ((--state_ & (writer_bit | holder_mask)) == writer_bit) state_.notify_all();
  }

 private:
  // Bits 0 to 14 count the readers that hold the lock, and bits 15 to 29 the readers that wait.
  static constexpr std::uint32_t waiter_increment = 1U << 15;
  static constexpr std::uint32_t holder_mask = waiter_increment - 1;
  // Toggled by every `unlock`.
  static constexpr std::uint32_t phase_bit = 1U << 30;
  static constexpr std::uint32_t writer_bit = 1U << 31;

  std::atomic<std::uint32_t> state_ = 0;
};

}  // namespace bloomsrv
