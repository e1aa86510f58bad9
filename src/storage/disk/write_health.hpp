#pragma once

#include <spdlog/spdlog.h>

#include <atomic>
#include <format>
#include <optional>
#include <string>
#include <utility>

#include "storage/journal/journal.hpp"
#include "storage/names.hpp"
#include "util/mutex.hpp"

namespace bloomsrv::storage {

/// Tracks whether the data directory accepts writes, and the reason if not. Thread-safe.
class WriteHealth {
 public:
  /// Returns the status to report for a write that failed with `error`.
  static Status to_status(const std::system_error& error) {
    if (const auto* const broken = dynamic_cast<const JournalBrokenError*>(&error)) {
      return broken->is_end_unknown ? Status::commit_unknown : Status::unavailable;
    }
    const int code = error.code().value();
    return code == ENOSPC || code == EDQUOT || code == EFBIG ? Status::disk_full
                                                             : Status::unavailable;
  }

  /// Runs `action` unless the journal is broken. Records an I/O failure, and returns the status.
  template <typename Action>
  Status try_write(Action action) {
    if (is_broken_) return Status::unavailable;
    try {
      action();
      return Status::ok;
    } catch (const std::system_error& error) {
      record_failure(to_status(error), error.what(),
                     dynamic_cast<const JournalBrokenError*>(&error) != nullptr);
      return to_status(error);
    } catch (const std::bad_alloc&) {
      return Status::out_of_memory;
    }
  }

  /// Stores and logs `reason`. With `is_permanent`, all writes are rejected until a restart.
  void record_failure(Status status, const std::string& reason, bool is_permanent) {
    const MutexLock lock(mutex_);
    if (is_broken_) return;
    is_broken_ = is_permanent;
    is_full_ = status == Status::disk_full;
    const std::string text =
        std::format("Writes are refused{}: {}", is_permanent ? " until a restart" : "", reason);
    if (std::exchange(failure_reason_, text) != text) spdlog::error(text);
  }

  /// Has no effect after a permanent failure.
  void clear_failure() {
    const MutexLock lock(mutex_);
    if (is_broken_ || !std::exchange(failure_reason_, std::nullopt)) return;
    is_full_ = false;
    spdlog::info("the journal accepts writes again");
  }

  /// True after a permanent failure. Memory and the journal may then differ, so no write may be
  /// acknowledged from memory alone.
  [[nodiscard]] bool is_broken() const { return is_broken_; }
  [[nodiscard]] bool is_full() const { return is_full_; }

  [[nodiscard]] std::optional<std::string> get_failure_reason() const {
    const MutexLock lock(mutex_);
    return failure_reason_;
  }

 private:
  mutable Mutex mutex_;
  std::optional<std::string> failure_reason_ GUARDED_BY(mutex_);
  std::atomic<bool> is_broken_ = false;
  std::atomic<bool> is_full_ = false;
};

}  // namespace bloomsrv::storage
