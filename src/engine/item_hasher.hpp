#pragma once

#include <span>
#include <vector>

#include "catalog/scheme_tracker.hpp"
#include "engine/scratch_vector.hpp"
#include "operations/batch.hpp"

namespace bloomsrv::engine {

/// Hashes the items of a slice's ItemMutations, and owns the hashes until its next call.
class ItemHasher {
 public:
  /// Sets `ItemMutation::items` in each of `operations`, under every key scheme that its filter can
  /// have. `get_items` returns an operation's items. Returns false, and sets nothing, if one would
  /// need more than SchemeTracker::max_schemes.
  template <typename GetItems>
  [[nodiscard]] bool hash(std::span<Operation> operations, GetItems get_items,
                          const Catalog& catalog) {
    // The first pass sizes the buffers, so that the spans from the second stay valid.
    SchemeTracker tracker(catalog);
    hash_lists_.clear();
    scheme_counts_.clear();
    std::size_t hash_count = 0;
    for (const Operation& operation : operations) {
      if (!operation.is_mutation()) continue;
      const std::span schemes = tracker.track_mutation(*operation.get_mutation());
      if (schemes.size() > SchemeTracker::max_schemes) return false;
      if (schemes.empty()) continue;
      for (const KeyScheme& scheme : schemes) hash_lists_.push_back({scheme, {}});
      scheme_counts_.push_back(schemes.size());
      hash_count += schemes.size() * get_items(operation).size();
    }
    grow_to(hashes_, hash_count);

    std::span<Hash> free_hashes = hashes_;
    std::span<HashedItems> free_lists = hash_lists_;
    auto scheme_count = scheme_counts_.begin();
    for (Operation& operation : operations) {
      auto* const mutation = std::get_if<ItemMutation>(operation.get_mutation());
      if (mutation == nullptr) continue;
      const std::span items = get_items(operation);
      const std::span lists = free_lists.first(*scheme_count++);
      for (HashedItems& list : lists) {
        hash_items(items, mutation->options.adapt_scheme(list.scheme), free_hashes);
        list.hashes = free_hashes.first(items.size());
        free_hashes = free_hashes.subspan(items.size());
      }
      mutation->items = lists;
      free_lists = free_lists.subspan(lists.size());
    }
    return true;
  }

  void free_large_buffers() {
    free_if_large(hashes_);
    free_if_large(hash_lists_);
  }

 private:
  std::vector<Hash> hashes_;
  std::vector<HashedItems> hash_lists_;
  // The number of `hash_lists_` for each ItemMutation.
  std::vector<std::uint8_t> scheme_counts_;
};

}  // namespace bloomsrv::engine
