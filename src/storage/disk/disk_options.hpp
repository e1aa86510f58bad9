#pragma once

#include <cstdint>

namespace bloomsrv::storage {

/// When the journal is synced: before each reply, or once a second.
enum class SyncPolicy { always, second };

struct DiskOptions {
  std::uint64_t max_memory = 0;
  SyncPolicy sync = SyncPolicy::always;
  /// The min journal size that triggers a snapshot.
  std::uint64_t min_snapshot_journal_bytes = 128 << 20;
  /// The max number of threads that apply mutations concurrently.
  unsigned thread_count = 1;
};

}  // namespace bloomsrv::storage
