#pragma once

#include <cassert>
#include <cstdint>
#include <new>
#include <string_view>
#include <utility>
#include <vector>

namespace bloomsrv {

/// Pointers to nodes by the hash of their keys, in one array with linear probing. A search reads
/// only a node whose hash matches.
template <typename Node, std::string_view (*get_key)(const Node&)>
class HashIndex {
 public:
  /// Returns null if no node has `key`.
  [[nodiscard]] Node* find(std::string_view key, std::uint32_t hash) const {
    return find_matching(hash, [&](const Node& node) { return get_key(node) == key; });
  }

  /// Returns the first node with `hash`, without reading its key: the likely result of `find`.
  [[nodiscard]] Node* find_by_hash(std::uint32_t hash) const {
    return find_matching(hash, [](const Node&) { return true; });
  }

  void prefetch(std::uint32_t hash) const { __builtin_prefetch(&slots_[hash & get_mask()]); }

  /// REQUIRES: no indexed node has the key of `node`. If the call throws, the index is unchanged.
  void insert(Node* node, std::uint32_t hash) {
    assert(find(get_key(*node), hash) == nullptr);
    if (4 * (size_ + 1) > 3 * slots_.size()) resize(2 * slots_.size());
    store_slot({node, hash});
    ++size_;
  }

  /// `replacement` must have the key of `node`.
  void replace(const Node* node, Node* replacement, std::uint32_t hash) noexcept {
    slots_[find_slot(node, hash)].node = replacement;
  }

  void erase(const Node* node, std::uint32_t hash) noexcept {
    std::size_t empty_index = find_slot(node, hash);
    // Backward-shift deletion, so that no probe sequence stops early at the empty slot.
    for (std::size_t i = get_next_index(empty_index); slots_[i].node != nullptr;
         i = get_next_index(i)) {
      if (((i - slots_[i].hash) & get_mask()) < ((i - empty_index) & get_mask())) continue;
      slots_[std::exchange(empty_index, i)] = slots_[i];
    }
    slots_[empty_index] = {};
    try {
      if (--size_ < slots_.size() / 8 && slots_.size() > min_slot_count) resize(slots_.size() / 2);
    } catch (const std::bad_alloc&) {
      // The larger array still works.
    }
  }

 private:
  static constexpr std::size_t min_slot_count = 8;

  struct [[gnu::packed, gnu::aligned(4)]] Slot {
    Node* node = nullptr;
    std::uint32_t hash = 0;
  };

  [[nodiscard]] std::size_t get_mask() const { return slots_.size() - 1; }
  [[nodiscard]] std::size_t get_next_index(std::size_t index) const {
    return (index + 1) & get_mask();
  }

  [[nodiscard]] std::size_t find_slot(const Node* node, std::uint32_t hash) const {
    std::size_t index = hash & get_mask();
    while (slots_[index].node != node) index = get_next_index(index);
    return index;
  }

  template <typename Predicate>
  Node* find_matching(std::uint32_t hash, Predicate predicate) const {
    for (std::size_t i = hash & get_mask(); slots_[i].node != nullptr; i = get_next_index(i)) {
      if (slots_[i].hash == hash && predicate(*slots_[i].node)) return slots_[i].node;
    }
    return nullptr;
  }

  void store_slot(const Slot& slot) {
    std::size_t index = slot.hash & get_mask();
    while (slots_[index].node != nullptr) index = get_next_index(index);
    slots_[index] = slot;
  }

  void resize(std::size_t slot_count) {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(slot_count))) {
      if (slot.node != nullptr) store_slot(slot);
    }
  }

  std::vector<Slot> slots_{min_slot_count};
  std::size_t size_ = 0;
};

}  // namespace bloomsrv
