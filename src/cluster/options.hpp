#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace bloomsrv::cluster {

struct ClusterOptions {
  std::string url;
  /// The duration of this replica's leases. With std::nullopt it adapts to the database's latency.
  std::optional<std::chrono::milliseconds> lease_duration;
  std::uint64_t max_memory = 0;
  /// The min journal size that triggers a snapshot.
  std::uint64_t min_snapshot_journal_bytes = 0;
};

}  // namespace bloomsrv::cluster
