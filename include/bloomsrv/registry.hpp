#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bloomsrv/fair_shared_mutex.hpp"
#include "bloomsrv/filter.hpp"

namespace bloomsrv {

using FilterId = std::array<std::uint8_t, 16>;

/// A filter with the identity that it keeps through clears and renames.
struct Entry {
  /// Forwards `arguments` to Filter's constructor.
  template <typename... Arguments>
  explicit Entry(const FilterId& filter_id, Arguments&&... arguments)
      : id(filter_id), filter(std::forward<Arguments>(arguments)...) {}

  const FilterId id;
  Filter filter;
  /// For an owner that expires whole filters. The registry itself removes nothing.
  std::atomic<Time> expires_at = never;
};

struct NamedEntry {
  std::string name;
  std::shared_ptr<Entry> entry;
};

/// Filters by name. Thread-safe: `find` takes one shard's shared lock and nothing else, and no
/// filter is built or destroyed under a lock. An entry outlives its removal while it is held. A
/// call that throws std::bad_alloc changes nothing.
class Registry {
 public:
  enum class Insertion { done, name_in_use, full, not_found };

  static constexpr std::size_t default_max_size = 1'000'000;

  explicit Registry(std::size_t max_size = default_max_size);
  ~Registry();
  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;

  /// Ids must be unique. If `replaced` is not null, an existing filter named `name` is moved into
  /// `*replaced`, and the name is never missing meanwhile.
  Insertion insert(std::string_view name, const std::shared_ptr<Entry>& entry,
                   std::shared_ptr<Entry>* replaced = nullptr);

  /// Moves the filter `from` to the name `to`. `replaced` is as for `insert`.
  Insertion rename(std::string_view from, std::string_view to,
                   std::shared_ptr<Entry>* replaced = nullptr);

  /// Null if there is no such filter.
  [[nodiscard]] std::shared_ptr<Entry> find(std::string_view name) const;
  std::shared_ptr<Entry> remove(std::string_view name);
  /// Removes the filter with the lowest id, without allocating. Null if the registry is empty.
  std::shared_ptr<Entry> remove_first();

  /// Moves every filter to a new registry, in a time that does not grow with their number.
  std::unique_ptr<Registry> take_all();

  /// Starts fetching these filters into the CPU's cache, so that their misses overlap.
  void prefetch(std::span<const std::string_view> names) const;

  [[nodiscard]] std::optional<std::string> name_of(const FilterId& id) const;

  /// Up to `limit` filters whose names sort after `after` and start with `prefix`, in the order of
  /// their bytes.
  [[nodiscard]] std::vector<NamedEntry> list(std::string_view after = {},
                                             std::size_t limit = SIZE_MAX,
                                             std::string_view prefix = {}) const;
  /// The same in the order of their ids, from `first` on.
  [[nodiscard]] std::vector<NamedEntry> list_by_id(const FilterId& first, std::size_t limit) const;
  [[nodiscard]] std::size_t size() const;
  /// Counts the filters whose names start with `prefix`. The cost grows slowly with that count.
  [[nodiscard]] std::size_t count(std::string_view prefix) const;

 private:
  struct Node;
  struct Shard;
  struct Indexes;

  [[nodiscard]] Shard& get_shard(std::size_t hash) const;

  // REQUIRES for these three: `index_mutex_` is held exclusively. `link_node` adds `entry` to all
  // indexes, and returns the entry that had `name`, if any. `same_name` and `same_id` are the nodes
  // that are already indexed under `name` and under the id of `entry`, or null.
  [[nodiscard]] Node* find_node(std::string_view name) const;
  std::shared_ptr<Entry> link_node(std::string_view name, Node* same_name, const Node* same_id,
                                   const std::shared_ptr<Entry>& entry);
  std::shared_ptr<Entry> erase_node(Node* node);

  const std::size_t max_size_;
  const std::unique_ptr<Shard[]> shards_;

  // Guards the ordered indexes, and is taken before a shard's lock by everything that changes one.
  mutable CompactSharedMutex index_mutex_;
  std::unique_ptr<Indexes> indexes_;
  std::atomic<std::size_t> size_ = 0;
};

}  // namespace bloomsrv
