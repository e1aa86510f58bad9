#pragma once

#include <atomic>
#include <thread>

namespace bloomsrv {

/// Lets a class assert that one thread makes all its calls: `assert(checker_.is_owner_thread())`.
/// The first thread that asks becomes the owner.
class ThreadChecker {
 public:
  [[nodiscard]] bool is_owner_thread() const {
    std::thread::id owner;
    return owner_.compare_exchange_strong(owner, std::this_thread::get_id()) ||
           owner == std::this_thread::get_id();
  }

  /// Lets the next thread that asks become the owner.
  void release_ownership() { owner_ = std::thread::id(); }

 private:
  mutable std::atomic<std::thread::id> owner_;
};

}  // namespace bloomsrv
