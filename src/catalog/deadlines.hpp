#pragma once

#include <atomic>
#include <cassert>
#include <deque>
#include <ranges>
#include <vector>

#include "operations/stored_entry.hpp"
#include "util/mutex.hpp"

namespace bloomsrv::engine {

/// The filters that have a deadline, ordered by deadline and then by id. It is a binary heap in
/// which each filter stores its index, so a deadline costs 16 bytes. Thread-safe.
class Deadlines {
 public:
  /// Call after anything that may have moved the filter's deadline.
  void update(StoredEntry& entry) {
    const MutexLock lock(mutex_);
    set_deadline(entry, entry.get_deadline());
  }

  /// Call before the filter is destroyed.
  void cancel(StoredEntry& entry) {
    const MutexLock lock(mutex_);
    set_deadline(entry, never);
  }

  /// Removes every filter, without updating their indexes. For filters that are being destroyed.
  void clear() {
    const MutexLock lock(mutex_);
    heap_.clear();
    next_deadline_ = never;
  }

  /// Returns the filter with the earliest deadline if that is at most `now`, and otherwise null.
  [[nodiscard]] StoredEntry* find_first_due(Time now) const {
    if (next_deadline_ > now) return nullptr;
    const MutexLock lock(mutex_);
    return next_deadline_ <= now ? heap_.front().entry : nullptr;
  }

  /// Returns every filter that has a deadline, in no fixed order.
  [[nodiscard]] std::vector<StoredEntry*> list_entries() const {
    const MutexLock lock(mutex_);
    return heap_ | std::views::transform(&Slot::entry) | std::ranges::to<std::vector>();
  }

  [[nodiscard]] Time get_next_deadline() const { return next_deadline_; }

  [[nodiscard]] std::size_t size() const {
    const MutexLock lock(mutex_);
    return heap_.size();
  }

 private:
  struct Slot {
    Time time;
    StoredEntry* entry;

    bool operator<(const Slot& other) const {
      return time != other.time ? time < other.time : entry->id < other.entry->id;
    }
  };

  void set_deadline(StoredEntry& entry, Time time) REQUIRES(mutex_) {
    const std::uint32_t index = entry.deadline_index;
    assert(index == StoredEntry::no_deadline || heap_[index].entry == &entry);
    if (time != never) {
      if (index == StoredEntry::no_deadline) heap_.emplace_back();
      sift({time, &entry}, index == StoredEntry::no_deadline ? heap_.size() - 1 : index);
    } else if (index != StoredEntry::no_deadline) {
      const Slot last = heap_.back();
      heap_.pop_back();
      if (index < heap_.size()) sift(last, index);
      entry.deadline_index = StoredEntry::no_deadline;
    }
    next_deadline_ = heap_.empty() ? never : heap_.front().time;
  }

  /// Moves the vacant index `hole` up or down the heap until `slot` fits, and stores `slot` there.
  void sift(const Slot& slot, std::size_t hole) REQUIRES(mutex_) {
    for (; hole != 0 && slot < heap_[(hole - 1) / 2]; hole = (hole - 1) / 2) {
      store_slot(heap_[(hole - 1) / 2], hole);
    }
    for (std::size_t child = 0; (child = 2 * hole + 1) < heap_.size(); hole = child) {
      if (child + 1 < heap_.size() && heap_[child + 1] < heap_[child]) ++child;
      if (!(heap_[child] < slot)) break;
      store_slot(heap_[child], hole);
    }
    store_slot(slot, hole);
  }

  void store_slot(const Slot& slot, std::size_t index) REQUIRES(mutex_) {
    heap_[index] = slot;
    slot.entry->deadline_index = static_cast<std::uint32_t>(index);
  }

  mutable Mutex mutex_;
  std::deque<Slot> heap_ GUARDED_BY(mutex_);
  std::atomic<Time> next_deadline_ = never;
};

}  // namespace bloomsrv::engine
