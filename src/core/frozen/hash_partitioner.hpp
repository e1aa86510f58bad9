#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "bloomsrv/hash.hpp"
#include "core/frozen/temporary_file.hpp"

namespace bloomsrv::frozen {

/// Partitions hashes into 1,024 buckets by ten of their bits. Buffers 64 MiB in memory, and writes
/// full chunks to a temporary file.
class HashPartitioner {
 public:
  static constexpr std::uint32_t bucket_bits = 10;
  static constexpr std::size_t bucket_count = 1 << bucket_bits;

  /// The bucket index is the ten bits of `Hash::low` after its top `skipped_bit_count` bits.
  HashPartitioner(std::filesystem::path directory, std::uint32_t skipped_bit_count)
      : skipped_bits(skipped_bit_count), directory_(std::move(directory)) {}

  void add(std::span<const Hash> hashes);
  /// Calls `consume` with each chunk of the hashes in `bucket`. Thread-safe. REQUIRES: no
  /// concurrent `add`.
  void read(std::size_t bucket, const std::function<void(std::span<const Hash>)>& consume) const;

  const std::uint32_t skipped_bits;

 private:
  /// Element 0 of a chunk is a link and not a hash: `low` is the file offset of the bucket's
  /// previous chunk, and `high` is 1 if there is one. The size is not a power of two, which avoids
  /// cache conflict misses between the buckets' write positions.
  static constexpr std::size_t chunk_size = 4096 + 4;
  using Chunk = std::array<Hash, chunk_size>;

  const std::filesystem::path directory_;
  // Untouched pages take no memory.
  const std::unique_ptr<Chunk[]> chunks_ = std::make_unique_for_overwrite<Chunk[]>(bucket_count);
  std::array<std::uint16_t, bucket_count> counts_{};
  std::array<Hash, bucket_count> links_{};
  std::optional<TemporaryFile> file_;
};

}  // namespace bloomsrv::frozen
