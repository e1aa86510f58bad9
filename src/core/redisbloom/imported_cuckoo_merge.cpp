// Merges a later dump of a cuckoo filter into an earlier one. The union has the source's layers,
// and each target fingerprint that has no matching source fingerprint. An item that both hold once
// is thus held once, and one remove still deletes it.
#include <mutex>
#include <shared_mutex>

#include "core/redisbloom/imported_cuckoo.hpp"

namespace bloomsrv::redisbloom {
namespace {

using Layers = std::vector<ByteTable>;

/// Copies one block per acquisition of `mutex`, so that no writer waits long.
Layers copy_layers(const Layers& layers, CompactSharedMutex& mutex) {
  Layers copies;
  for (const ByteTable& layer : layers) {
    ByteTable& copy = copies.emplace_back(layer.shape);
    copy.fingerprint_count = layer.fingerprint_count;
    copy.array->prefault_for_loading();
    for (std::uint64_t offset = 0; offset < layer.shape.get_size_bytes(); offset += block_bytes) {
      const std::shared_lock lock(mutex);
      std::copy_n(&layer.get_slots()[offset],
                  std::min(block_bytes, layer.shape.get_size_bytes() - offset),
                  &copy.get_slots()[offset]);
    }
  }
  return copies;
}

/// A copy of the source's layers, into which the target's fingerprints are merged.
class LayerUnion {
 public:
  explicit LayerUnion(Layers copies) : layers_(std::move(copies)) {
    for (const ByteTable& layer : layers_) is_claimed_.emplace_back(layer.shape.get_size_bytes());
  }

  /// Removes from `target_layer` each fingerprint that the union already has, or has a free slot
  /// for.
  void absorb_layer(ByteTable& target_layer) {
    for (std::uint64_t slot = 0; slot < target_layer.shape.get_size_bytes(); ++slot) {
      const ByteTable::Key key{slot / target_layer.shape.bucket_size,
                               target_layer.get_slots()[slot]};
      if (key.fingerprint == 0 ||
          !(claim_match(key, target_layer.shape) || insert(key, target_layer.shape)))
        continue;
      target_layer.get_slots()[slot] = 0;
      --target_layer.fingerprint_count;
    }
  }

  /// Returns the union's layers. `remaining` has the fingerprints that were not absorbed.
  Layers finish(const Layers& remaining) && {
    layers_.insert(layers_.end(), remaining.begin(), remaining.end());
    std::erase_if(layers_, [](const ByteTable& layer) { return layer.fingerprint_count == 0; });
    std::ranges::stable_sort(layers_, {},
                             [](const ByteTable& layer) { return layer.shape.bucket_count; });
    return std::move(layers_);
  }

 private:
  /// Claims an unclaimed fingerprint that matches every item which `key` would match in a layer of
  /// `shape`. Searches the layer with the most buckets first.
  bool claim_match(const ByteTable::Key& key, const CuckooShape& shape) {
    for (std::size_t i = layers_.size(); i-- > 0;) {
      if (layers_[i].shape.bucket_count <= shape.bucket_count && claim_match_in_layer(i, key))
        return true;
    }
    return false;
  }

  bool claim_match_in_layer(std::size_t index, const ByteTable::Key& key) {
    const ByteTable& layer = layers_[index];
    for (const std::span bucket : layer.get_buckets(key)) {
      for (const unsigned char& slot : bucket) {
        const auto slot_index = static_cast<std::size_t>(&slot - layer.get_slots().data());
        if (slot != key.fingerprint || is_claimed_[index][slot_index]) continue;
        is_claimed_[index][slot_index] = true;
        return true;
      }
    }
    return false;
  }

  bool insert(const ByteTable::Key& key, const CuckooShape& shape) {
    for (std::size_t i = layers_.size(); i-- > 0;) {
      if (layers_[i].shape.bucket_count == shape.bucket_count && layers_[i].insert(key))
        return claim_match_in_layer(i, key);
    }
    return false;
  }

  Layers layers_;
  // For each slot: whether its fingerprint is already paired with one of the target's.
  std::vector<std::vector<bool>> is_claimed_;
};

class CuckooMergeSource final : public MergeSource {
 public:
  explicit CuckooMergeSource(ImportedCuckoo filter)
      : filter_(std::move(filter)),
        reserved_bytes_(filter_.get_reserved_bytes()),
        has_new_items_(filter_.native->get_stats().inserted != 0) {}

  /// The merge needs a copy of both filters, and a bit for each of the source's slots. The
  /// resulting union is smaller.
  [[nodiscard]] std::optional<std::uint64_t> plan_union(const MergeSource& other,
                                                        const Settings&) override {
    const auto& source = static_cast<const CuckooMergeSource&>(other);
    if (source.has_new_items_ || filter_.layers.size() + source.filter_.layers.size() >= max_layers)
      return std::nullopt;
    std::uint64_t bytes = reserved_bytes_;
    for (const ByteTable& layer : source.filter_.layers)
      bytes += layer.shape.get_size_bytes() + layer.shape.get_size_bytes() / 8 + layer_overhead;
    return bytes;
  }

  [[nodiscard]] std::unique_ptr<FilterImpl> build_union(const MergeSource& other) override {
    const auto& source = static_cast<const CuckooMergeSource&>(other);
    LayerUnion layer_union(copy_layers(source.filter_.layers, *source.mutex));
    Layers remaining = copy_layers(filter_.layers, *mutex);
    for (ByteTable& layer : remaining) layer_union.absorb_layer(layer);
    return make_filter(ImportedCuckoo{std::move(layer_union).finish(remaining),
                                      filter_.removed_count, filter_.native});
  }

 private:
  const ImportedCuckoo filter_;
  const std::uint64_t reserved_bytes_;
  const bool has_new_items_;
};

}  // namespace

std::unique_ptr<MergeSource> make_cuckoo_merge_source(ImportedCuckoo filter) {
  return std::make_unique<CuckooMergeSource>(std::move(filter));
}

}  // namespace bloomsrv::redisbloom
