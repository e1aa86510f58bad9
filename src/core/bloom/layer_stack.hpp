#pragma once

#include <vector>

#include "core/bloom/layer.hpp"

namespace bloomsrv::bloom {

/// A scalable Bloom filter: a list of layers, of which only the newest receives inserts.
class LayerStack {
 public:
  /// Sets `found[item]` for each item in `absent` that a layer contains, and removes the item from
  /// `absent`. With `skip_final_update`, `absent` is unspecified afterwards, which saves a pass.
  /// REQUIRES: `found[item]` is 0 for each item in `absent`.
  void find(const Hash* hashes, Selection& absent, Answer* found, bool skip_final_update) const;

  /// Inserts the hashes that no layer contains, appends layers as needed, and sets `added[i]` for
  /// each new item. `other_layer_count` is the number of the filter's layers outside this stack,
  /// which also count toward `max_layers`. REQUIRES: the stack has a layer.
  AddResult add(MutationContext& context, std::span<const Hash> hashes, Answer* added, Rules rules,
                std::size_t other_layer_count = 0);

  /// Reserves and appends an empty layer, and seals the previous one.
  Refusal append_layer(MutationContext& context, const Shape& shape,
                       std::size_t other_layer_count = 0);

  /// Adds the stack's counts, sizes and rate to `stats`.
  void accumulate_stats(FilterStats& stats) const;
  /// Appends each layer's shape and item count to `list`.
  void describe_layers(LayerList& list) const;
  /// Appends one file part for each layer to `parts`. Only the newest layer can need an undo log.
  void append_parts(const SerializeOptions& options, std::int64_t generation, Parts& parts) const;

  /// Validates a stored layer, appends it, and returns the buffer for its bits. Throws FormatError
  /// or OverBudget.
  std::span<char> begin_loading(const StoredHeader& header, const LayerDescriptor& descriptor);

  [[nodiscard]] std::uint64_t get_reserved_bytes() const;

  /// Oldest first.
  std::vector<Layer> layers;

 private:
  /// Plans and appends the next layer.
  Refusal grow(MutationContext& context, Rules rules, std::size_t other_layer_count);
};

}  // namespace bloomsrv::bloom
