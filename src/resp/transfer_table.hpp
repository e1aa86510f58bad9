#pragma once

#include <algorithm>
#include <chrono>
#include <map>
#include <memory>

#include "util/mutex.hpp"
#include "util/timer.hpp"

namespace bloomsrv::resp {

/// Dumps or loads in progress. The server owns them, because a client's next chunk may arrive on
/// another connection of its pool. They expire after one to two minutes without use. Thread-safe.
template <typename Key, typename Transfer>
class TransferTable {
 public:
  explicit TransferTable(std::size_t max_size) : max_size_(max_size) {
    sweep_timer_.run_every(std::chrono::minutes(1), [this] { expire_unused(); });
  }

  /// Stores `transfer` under `key`. Returns false if the table is full.
  bool put(const Key& key, std::shared_ptr<Transfer> transfer) {
    const MutexLock lock(mutex_);
    if (current_generation_.size() + previous_generation_.size() >= max_size_) return false;
    previous_generation_.erase(key);
    current_generation_[key] = std::move(transfer);
    return true;
  }

  /// Removes and returns the transfer for `key`, or null. The caller has exclusive access until it
  /// calls `put`.
  std::shared_ptr<Transfer> take(const Key& key) {
    const MutexLock lock(mutex_);
    for (auto* transfers : {&current_generation_, &previous_generation_}) {
      if (auto node = transfers->extract(key)) return std::move(node.mapped());
    }
    return nullptr;
  }

  bool contains(const Key& key) {
    const MutexLock lock(mutex_);
    return current_generation_.contains(key) || previous_generation_.contains(key);
  }

  /// Returns whether `predicate` is true for any key in [`first`, `last`].
  template <typename Predicate>
  bool has_key_in_range(const Key& first, const Key& last, Predicate predicate) {
    const MutexLock lock(mutex_);
    for (const auto* transfers : {&current_generation_, &previous_generation_}) {
      if (std::any_of(transfers->lower_bound(first), transfers->upper_bound(last),
                      [&](const auto& element) { return predicate(element.first); }))
        return true;
    }
    return false;
  }

 private:
  void expire_unused() {
    const MutexLock lock(mutex_);
    previous_generation_.swap(current_generation_);
    current_generation_.clear();
  }

  const std::size_t max_size_;
  Mutex mutex_;
  std::map<Key, std::shared_ptr<Transfer>> current_generation_ GUARDED_BY(mutex_);
  std::map<Key, std::shared_ptr<Transfer>> previous_generation_ GUARDED_BY(mutex_);
  Timer sweep_timer_;
};

}  // namespace bloomsrv::resp
