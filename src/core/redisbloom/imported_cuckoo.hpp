#pragma once

#include <vector>

#include "core/filter_impl.hpp"
#include "core/redisbloom/byte_table.hpp"

namespace bloomsrv::redisbloom {

/// A cuckoo filter that was imported from RedisBloom. Its old `layers` serve lookups and removes,
/// and new items go into the `native` cuckoo filter.
struct ImportedCuckoo {
  [[nodiscard]] std::uint64_t get_reserved_bytes() const {
    std::uint64_t bytes = native->get_reserved_bytes();
    for (const ByteTable& layer : layers) bytes += layer.shape.get_size_bytes() + layer_overhead;
    return bytes;
  }

  /// In non-decreasing order of bucket count.
  std::vector<ByteTable> layers;
  /// The number of removes that found their item in an old layer.
  std::uint64_t removed_count = 0;
  /// Shared only with the result of a merge that is being built.
  std::shared_ptr<FilterImpl> native;
};

std::unique_ptr<FilterImpl> make_filter(ImportedCuckoo filter);
std::unique_ptr<MergeSource> make_cuckoo_merge_source(ImportedCuckoo filter);

/// The first part's descriptor has `removed_count` and the layer count. A part for each layer
/// follows, whose descriptor is its shape, and then the parts of the native filter. A file that was
/// converted from a dump has no native parts.
std::unique_ptr<Loader> make_cuckoo_loader(StoredHeader header);

}  // namespace bloomsrv::redisbloom
