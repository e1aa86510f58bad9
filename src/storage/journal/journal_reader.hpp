#pragma once

#include <chrono>
#include <functional>
#include <string_view>

#include "storage/file_system.hpp"
#include "storage/journal/journal_format.hpp"

namespace bloomsrv::storage {

struct JournalReadResult {
  /// The end of the last valid frame.
  JournalPosition position;
  std::uint64_t frame_bytes = 0;
  /// The size of the unsynced, partly written data that a crash left after `position`.
  std::uint64_t torn_bytes = 0;
  /// The time spent in the `replay` callback.
  std::chrono::nanoseconds replay_duration{};
};

/// Calls `replay` with the payload of each frame from `start` on. Modifies no file. Throws
/// std::runtime_error with the file's path for any corruption other than a torn tail.
JournalReadResult read_journal(FileSystem& files, const JournalPosition& start,
                               const std::function<void(std::string_view)>& replay);

}  // namespace bloomsrv::storage
