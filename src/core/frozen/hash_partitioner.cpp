#include "core/frozen/hash_partitioner.hpp"

#include <algorithm>

namespace bloomsrv::frozen {

void HashPartitioner::add(std::span<const Hash> hashes) {
  for (const Hash& hash : hashes) {
    const std::size_t bucket = hash.low << skipped_bits >> (64 - bucket_bits);
    Chunk& chunk = chunks_[bucket];
    const std::size_t index = ++counts_[bucket];
    chunk[index] = hash;
    // There are too many buckets for the hardware prefetcher to track.
    __builtin_prefetch(&chunk[std::min(index + 4, chunk_size - 1)], 1);
    if (index + 1 != chunk_size) continue;
    if (!file_) file_.emplace(directory_);
    chunk[0] = links_[bucket];
    links_[bucket] = {file_->append(std::as_bytes(std::span(chunk))), 1};
    counts_[bucket] = 0;
  }
}

void HashPartitioner::read(std::size_t bucket,
                           const std::function<void(std::span<const Hash>)>& consume) const {
  consume(std::span(chunks_[bucket]).subspan(1, counts_[bucket]));
  Chunk chunk;
  for (Hash link = links_[bucket]; link.high != 0; link = chunk[0]) {
    file_->read(link.low, std::as_writable_bytes(std::span(chunk)));
    consume(std::span(chunk).subspan(1));
  }
}

}  // namespace bloomsrv::frozen
