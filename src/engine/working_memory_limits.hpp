#pragma once

#include <algorithm>
#include <cstdint>

namespace bloomsrv::engine {

/// The memory that the server may use beside its filters: 64 MiB and a quarter of --max-memory.
///
/// Of the 64 MiB, 32 are for one request of the largest size and 16 for the process itself. The
/// rest makes four equal shares: requests being read, replies not yet read, running batches, and
/// snapshots with exports.
struct WorkingMemoryLimits {
  static constexpr std::uint64_t fixed_bytes = 64 << 20;

  explicit WorkingMemoryLimits(std::uint64_t max_memory)
      : share_bytes((4 << 20) + max_memory / 16) {}

  /// Returns the --max-memory at which the filters and the working memory fit in `total` bytes.
  static std::uint64_t fit_max_memory(std::uint64_t total) {
    return std::clamp((total - std::min(total, fixed_bytes)) / 5 * 4, total / 4, total / 4 * 3);
  }

  /// The size of each of the four shares.
  std::uint64_t share_bytes;
};

/// The bytes for each item and each operation of a running batch: views, hashes and journal
/// records.
inline constexpr std::size_t scratch_per_item = 50;
inline constexpr std::size_t scratch_per_operation = 400;

inline constexpr std::size_t max_request_bytes = 32 << 20;

}  // namespace bloomsrv::engine
