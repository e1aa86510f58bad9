#pragma once

#include "core/filter_impl.hpp"

// The functions of KindInfo for the kind `frozen`. A file has two parts. The first has a Summary as
// its descriptor, and the list of shards as its payload. The second has the shards' slots as its
// payload, and their size in bytes as its descriptor.
namespace bloomsrv::frozen {

/// Returns an estimate, since the exact size depends on the items.
Shape plan_first_layer(const Settings& settings);
std::unique_ptr<Loader> make_loader(StoredHeader header);

/// The first part's descriptor.
struct Summary {
  std::uint64_t item_count = 0;
  std::uint32_t slot_bits = 0;
  std::uint32_t shard_bits = 0;
};

}  // namespace bloomsrv::frozen
