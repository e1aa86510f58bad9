#pragma once

#include <algorithm>
#include <array>
#include <cassert>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace bloomsrv {

/// Pointers to nodes, in the byte order of their keys, at about 17 bytes each. They are stored in
/// sorted chunks. Each has a hint: the four bytes of its key that follow the chunk's common prefix.
/// A search therefore dereferences few nodes, each of which would be a cache miss.
template <typename Node, std::string_view (*get_key)(const Node&)>
class OrderedIndex {
 public:
  OrderedIndex() { last_modified_ = chunks_.try_emplace("").first; }
  OrderedIndex(const OrderedIndex&) = delete;
  OrderedIndex& operator=(const OrderedIndex&) = delete;

  /// REQUIRES: no indexed node has the key of `node`. If the call throws, the index is unchanged.
  void insert(Node* node) {
    const std::string_view key = get_key(*node);
    if (!is_key_in_range(last_modified_, key)) last_modified_ = find_chunk(chunks_, key);
    if (last_modified_->second.size == chunk_capacity)
      last_modified_ = split_chunk(last_modified_, key);
    Chunk& chunk = last_modified_->second;
    const std::size_t index = chunk.lower_bound(key);
    chunk.open_gap(index);
    chunk.nodes[index] = node;
    chunk.hints[index] = chunk.compute_hint(key);
  }

  /// Replaces the node that has the same key as `node`. REQUIRES: that key is present.
  void replace(Node* node) noexcept {
    const std::string_view key = get_key(*node);
    Chunk& chunk = find_chunk(chunks_, key)->second;
    chunk.nodes[chunk.lower_bound(key)] = node;
  }

  /// REQUIRES: `key` is present.
  void erase(std::string_view key) noexcept {
    last_modified_ = find_chunk(chunks_, key);
    last_modified_->second.close_gap(last_modified_->second.lower_bound(key));
    if (last_modified_->second.size > chunk_capacity / 4) return;
    merge_with_next(last_modified_);
    if (last_modified_ != chunks_.begin()) merge_with_next(--last_modified_);
  }

  /// Calls `visit` with each node from the key `first` on, for as long as it returns true.
  template <typename Visit>
  void scan(std::string_view first, Visit visit) const {
    auto position = find_chunk(chunks_, first);
    for (std::size_t i = position->second.lower_bound(first); position != chunks_.end();
         ++position, i = 0) {
      for (const Chunk& chunk = position->second; i < chunk.size; ++i) {
        if (i + prefetch_distance < chunk.size)
          __builtin_prefetch(chunk.nodes[i + prefetch_distance]);
        if (!visit(chunk.nodes[i])) return;
      }
    }
  }

  /// Counts the nodes from the key `first` on that satisfy `predicate`, and tests only one node of
  /// most chunks. REQUIRES: once `predicate` is false, it is false for all later nodes.
  template <typename Predicate>
  [[nodiscard]] std::size_t count_while(std::string_view first, Predicate predicate) const {
    std::size_t count = 0;
    auto position = find_chunk(chunks_, first);
    for (std::size_t i = position->second.lower_bound(first); position != chunks_.end();
         ++position, i = 0) {
      const Chunk& chunk = position->second;
      const auto* const nodes = &chunk.nodes[0];
      if (i != chunk.size && !predicate(nodes[chunk.size - 1]))
        return count + (std::partition_point(nodes + i, nodes + chunk.size, predicate) - nodes) - i;
      count += chunk.size - i;
    }
    return count;
  }

 private:
  static constexpr std::size_t chunk_capacity = 128;
  static constexpr std::size_t prefetch_distance = 8;

  struct Chunk {
    [[nodiscard]] std::uint32_t compute_hint(std::string_view key) const {
      std::uint32_t hint = 0;
      for (std::size_t i = shared_bytes; i < shared_bytes + 4; ++i) {
        hint = hint << 8 | (i < key.size() ? static_cast<unsigned char>(key[i]) : 0);
      }
      return hint;
    }

    [[nodiscard]] std::size_t lower_bound(std::string_view key) const {
      // Counting reads all the hints at once, where a binary search would miss the cache in turn.
      const std::uint32_t hint = compute_hint(key);
      std::uint32_t less_count = 0;
      std::uint32_t less_equal_count = 0;
      for (std::size_t i = 0; i < size; ++i) {
        less_count += hints[i] < hint ? 1 : 0;
        less_equal_count += hints[i] <= hint ? 1 : 0;
      }
      return std::partition_point(nodes.begin() + less_count, nodes.begin() + less_equal_count,
                                  [&](const Node* node) { return get_key(*node) < key; }) -
             nodes.begin();
    }

    void open_gap(std::size_t index) {
      assert(index <= size && size < chunk_capacity);
      std::shift_right(nodes.begin() + index, nodes.begin() + size + 1, 1);
      std::shift_right(hints.begin() + index, hints.begin() + size + 1, 1);
      ++size;
    }

    void close_gap(std::size_t index) {
      assert(index < size);
      std::shift_left(nodes.begin() + index, nodes.begin() + size, 1);
      std::shift_left(hints.begin() + index, hints.begin() + size, 1);
      --size;
    }

    /// Moves the nodes from `first` on to the end of `other`.
    void move_tail_to(Chunk& other, std::size_t first) {
      assert(first <= size && other.size + size - first <= chunk_capacity);
      std::copy(nodes.begin() + first, nodes.begin() + size, other.nodes.begin() + other.size);
      other.size += size - first;
      size = first;
    }

    std::size_t size = 0;
    /// The length of the prefix that every key which could fall in this chunk has.
    std::size_t shared_bytes = 0;
    std::array<std::uint32_t, chunk_capacity> hints;
    std::array<Node*, chunk_capacity> nodes;
  };

  // A chunk's map key is the lowest key that it could hold.
  using Chunks = std::map<std::string, Chunk, std::less<>>;
  using ChunkIterator = Chunks::iterator;

  static auto find_chunk(auto& chunks, std::string_view key) {
    return std::prev(chunks.upper_bound(key));
  }

  bool is_key_in_range(ChunkIterator position, std::string_view key) {
    return position->first <= key && (++position == chunks_.end() || key < position->first);
  }

  /// Splits the chunk `lower`, and returns the half for `key`. Ascending inserts leave the lower
  /// chunk full.
  ChunkIterator split_chunk(ChunkIterator lower, std::string_view key) {
    Chunk& chunk = lower->second;
    const bool is_last = chunk.lower_bound(key) == chunk_capacity;
    const std::size_t kept_count = is_last ? chunk_capacity : chunk_capacity / 2;
    const ChunkIterator upper = chunks_.try_emplace(
        std::next(lower), std::string(is_last ? key : get_key(*chunk.nodes[kept_count])));
    chunk.move_tail_to(upper->second, kept_count);
    recompute_hints(lower);
    recompute_hints(upper);
    return key < upper->first ? lower : upper;
  }

  void merge_with_next(ChunkIterator position) {
    const ChunkIterator next = std::next(position);
    if (next == chunks_.end() || position->second.size + next->second.size > chunk_capacity / 4 * 3)
      return;
    next->second.move_tail_to(position->second, 0);
    chunks_.erase(next);
    recompute_hints(position);
  }

  void recompute_hints(ChunkIterator position) {
    const ChunkIterator next = std::next(position);
    Chunk& chunk = position->second;
    chunk.shared_bytes =
        next == chunks_.end()
            ? 0
            : std::ranges::mismatch(position->first, next->first).in1 - position->first.begin();
    for (std::size_t i = 0; i < chunk.size; ++i) __builtin_prefetch(chunk.nodes[i]);
    for (std::size_t i = 0; i < chunk.size; ++i)
      chunk.hints[i] = chunk.compute_hint(get_key(*chunk.nodes[i]));
  }

  Chunks chunks_;
  // The chunk of the last insert or erase, which the next insert often uses too.
  ChunkIterator last_modified_;
};

}  // namespace bloomsrv
