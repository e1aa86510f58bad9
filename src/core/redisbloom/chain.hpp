#pragma once

#include <vector>

#include "core/redisbloom/bit_layer.hpp"

namespace bloomsrv::redisbloom {

/// The layers of a RedisBloom Bloom filter. Only the last accepts items. A layer's offset never
/// changes, so a dump that is read by offset stays valid through growth and merges.
struct Chain {
  [[nodiscard]] BloomHeader make_header() const {
    BloomHeader result = options;
    for (const BitLayer& layer : layers) result.layers.push_back(layer.header);
    return result;
  }
  [[nodiscard]] std::uint64_t get_reserved_bytes() const {
    std::uint64_t bytes = 0;
    for (const BitLayer& layer : layers) bytes += layer.header.size_bytes + layer_overhead;
    return bytes;
  }

  /// The option flags and the expansion. `options.layers` is empty.
  BloomHeader options;
  std::vector<BitLayer> layers;
};

std::unique_ptr<FilterImpl> make_filter(Chain chain);
std::unique_ptr<MergeSource> make_chain_merge_source(Chain chain);

/// The kind `redisbloom`. Its first part is RedisBloom's header, and each other part is a layer.
/// Every descriptor is the size of its payload.
std::unique_ptr<Loader> make_bloom_loader(StoredHeader header);
Shape plan_bloom(const Settings& settings);
FilterComponents create_bloom(MutationContext& context, Rules rules);

}  // namespace bloomsrv::redisbloom
