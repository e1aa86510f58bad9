#include "bloomsrv/registry.hpp"

#include <utility>

#include "core/filter_internals.hpp"
#include "core/format/bytes.hpp"
#include "core/registry/hash_index.hpp"
#include "core/registry/name_hash.hpp"
#include "core/registry/ordered_index.hpp"

namespace bloomsrv {
namespace {

constexpr std::size_t shard_count = 64;

std::string_view to_index_key(const FilterId& id) {
  return {reinterpret_cast<const char*>(id.data()), id.size()};
}

}  // namespace

/// The element of all three indexes. The name's bytes follow the node in the same allocation.
struct Registry::Node {
  struct Deleter {
    void operator()(Node* node) const {
      node->~Node();
      operator delete(node);
    }
  };
  using UniquePtr = std::unique_ptr<Node, Deleter>;

  static UniquePtr make_node(std::string_view name, const std::shared_ptr<Entry>& entry) {
    UniquePtr node(new (operator new(sizeof(Node) + name.size())) Node{entry, name.size()});
    name.copy(reinterpret_cast<char*>(node.get() + 1), name.size());
    return node;
  }

  static std::string_view get_name(const Node& node) {
    return {reinterpret_cast<const char*>(&node + 1), node.name_size};
  }
  static std::string_view get_id(const Node& node) { return to_index_key(node.entry->id); }

  std::shared_ptr<Entry> entry;
  std::size_t name_size;
};

struct alignas(64) Registry::Shard {
  FairSharedMutex mutex;
  HashIndex<Node, Node::get_name> nodes;
};

struct Registry::Indexes {
  OrderedIndex<Node, Node::get_name> by_name;
  OrderedIndex<Node, Node::get_id> by_id;
};

Registry::Registry(std::size_t max_size)
    : max_size_(max_size),
      shards_(std::make_unique<Shard[]>(shard_count)),
      indexes_(std::make_unique<Indexes>()) {}

Registry::~Registry() {
  indexes_->by_id.scan("", [](Node* node) {
    Node::Deleter()(node);
    return true;
  });
}

/// Uses the upper 32 bits of `hash`. The shard's HashIndex uses the lower 32.
Registry::Shard& Registry::get_shard(std::size_t hash) const {
  return shards_[(hash >> 32) % shard_count];
}

Registry::Node* Registry::find_node(std::string_view name) const {
  const std::size_t hash = hash_name(name);
  return get_shard(hash).nodes.find(name, hash);
}

std::shared_ptr<Entry> Registry::link_node(std::string_view name, Node* same_name,
                                           const Node* same_id,
                                           const std::shared_ptr<Entry>& entry) {
  const std::size_t hash = hash_name(name);
  Shard& shard = get_shard(hash);
  Node::UniquePtr node = Node::make_node(name, entry);
  // The insertions can throw, so they come first and are undone in reverse.
  if (same_id == nullptr) indexes_->by_id.insert(node.get());
  if (same_name == nullptr) {
    bool is_in_name_index = false;
    try {
      indexes_->by_name.insert(node.get());
      is_in_name_index = true;
      const std::lock_guard shard_lock(shard.mutex);
      shard.nodes.insert(node.get(), hash);
    } catch (const std::bad_alloc&) {
      if (is_in_name_index) indexes_->by_name.erase(name);
      if (same_id == nullptr) indexes_->by_id.erase(Node::get_id(*node));
      throw;
    }
    ++size_;
  }
  Node* const linked = node.release();
  if (same_id != nullptr) indexes_->by_id.replace(linked);
  if (same_name == nullptr) return nullptr;
  const Node::UniquePtr replaced(same_name);
  if (same_name != same_id) indexes_->by_id.erase(Node::get_id(*same_name));
  indexes_->by_name.replace(linked);
  const std::lock_guard shard_lock(shard.mutex);
  shard.nodes.replace(same_name, linked, hash);
  return std::move(same_name->entry);
}

/// REQUIRES: `node` has been erased from `by_id`.
std::shared_ptr<Entry> Registry::erase_node(Node* node) {
  const Node::UniquePtr owned(node);
  const std::size_t hash = hash_name(Node::get_name(*node));
  indexes_->by_name.erase(Node::get_name(*node));
  --size_;
  Shard& shard = get_shard(hash);
  const std::lock_guard shard_lock(shard.mutex);
  shard.nodes.erase(node, hash);
  return std::move(node->entry);
}

Registry::Insertion Registry::insert(std::string_view name, const std::shared_ptr<Entry>& entry,
                                     std::shared_ptr<Entry>* replaced) {
  const std::lock_guard index_lock(index_mutex_);
  Node* const same_name = find_node(name);
  if (same_name != nullptr && replaced == nullptr) return Insertion::name_in_use;
  if (same_name == nullptr && size_ >= max_size_) return Insertion::full;
  const Node* const same_id =
      same_name != nullptr && same_name->entry->id == entry->id ? same_name : nullptr;
  if (std::shared_ptr<Entry> old = link_node(name, same_name, same_id, entry))
    *replaced = std::move(old);
  return Insertion::done;
}

Registry::Insertion Registry::rename(std::string_view from, std::string_view to,
                                     std::shared_ptr<Entry>* replaced) {
  const std::lock_guard index_lock(index_mutex_);
  Node* const source = find_node(from);
  Node* const same_name = find_node(to);
  if (source == nullptr) return Insertion::not_found;
  if (same_name != nullptr && replaced == nullptr) return Insertion::name_in_use;
  if (same_name == source) return Insertion::done;
  if (std::shared_ptr<Entry> old = link_node(to, same_name, source, source->entry))
    *replaced = std::move(old);
  erase_node(source);
  return Insertion::done;
}

std::shared_ptr<Entry> Registry::find(std::string_view name) const {
  const std::size_t hash = hash_name(name);
  Shard& shard = get_shard(hash);
  const std::shared_lock lock(shard.mutex);
  const Node* const node = shard.nodes.find(name, hash);
  return node != nullptr ? node->entry : nullptr;
}

std::shared_ptr<Entry> Registry::remove(std::string_view name) {
  const std::lock_guard index_lock(index_mutex_);
  Node* const node = find_node(name);
  if (node == nullptr) return nullptr;
  indexes_->by_id.erase(Node::get_id(*node));
  return erase_node(node);
}

std::shared_ptr<Entry> Registry::remove_first() {
  const std::lock_guard index_lock(index_mutex_);
  Node* first = nullptr;
  indexes_->by_id.scan("", [&](Node* node) {
    first = node;
    return false;
  });
  if (first == nullptr) return nullptr;
  indexes_->by_id.erase(Node::get_id(*first));
  return erase_node(first);
}

std::unique_ptr<Registry> Registry::take_all() {
  auto other = std::make_unique<Registry>(max_size_);
  const std::lock_guard index_lock(index_mutex_);
  indexes_.swap(other->indexes_);
  other->size_ = size_.exchange(0);
  for (std::size_t i = 0; i < shard_count; ++i) {
    const std::lock_guard shard_lock(shards_[i].mutex);
    std::swap(shards_[i].nodes, other->shards_[i].nodes);
  }
  return other;
}

void Registry::prefetch(std::span<const std::string_view> names) const {
  // No shard changes while `index_mutex_` is held. A prefetch is only a hint, so it never blocks.
  if (!index_mutex_.try_lock_shared()) return;
  const std::shared_lock lock(index_mutex_, std::adopt_lock);
  constexpr std::size_t group_size = 64;
  std::array<std::size_t, group_size> hashes;
  std::array<const Node*, group_size> nodes;
  // Each pass follows one pointer for every name, and fetches what the next pass reads.
  for (; !names.empty(); names = names.subspan(std::min(group_size, names.size()))) {
    const std::size_t count = std::min(group_size, names.size());
    for (std::size_t i = 0; i < count; ++i) {
      hashes[i] = hash_name(names[i]);
      get_shard(hashes[i]).nodes.prefetch(hashes[i]);
    }
    std::size_t found_count = 0;
    for (std::size_t i = 0; i < count; ++i) {
      nodes[found_count] = get_shard(hashes[i]).nodes.find_by_hash(hashes[i]);
      if (nodes[found_count] == nullptr) continue;
      __builtin_prefetch(nodes[found_count]);
      __builtin_prefetch(nodes[found_count++] + 1);
    }
    for (const Node* node : std::span(nodes).first(found_count)) {
      const auto* const entry = reinterpret_cast<const char*>(node->entry.get());
      // The shared_ptr's reference counts lie just before the entry.
      for (const int offset : {-16, 32, 71}) __builtin_prefetch(entry + offset);
    }
    for (const Node* node : std::span(nodes).first(found_count))
      FilterInternals::prefetch(node->entry->filter);
  }
}

std::optional<std::string> Registry::name_of(const FilterId& id) const {
  const std::vector<NamedEntry> first = list_by_id(id, 1);
  return !first.empty() && first[0].entry->id == id ? std::optional(first[0].name) : std::nullopt;
}

std::vector<NamedEntry> Registry::list(std::string_view after, std::size_t limit,
                                       std::string_view prefix) const {
  std::vector<NamedEntry> page;
  const std::shared_lock lock(index_mutex_);
  indexes_->by_name.scan(std::max(after, prefix), [&](const Node* node) {
    const std::string_view name = Node::get_name(*node);
    if (!name.starts_with(prefix)) return false;
    if (page.size() < limit && name != after) page.push_back({std::string(name), node->entry});
    return page.size() < limit;
  });
  return page;
}

std::size_t Registry::count(std::string_view prefix) const {
  const std::shared_lock lock(index_mutex_);
  return indexes_->by_name.count_while(
      prefix, [&](const Node* node) { return Node::get_name(*node).starts_with(prefix); });
}

std::vector<NamedEntry> Registry::list_by_id(const FilterId& first, std::size_t limit) const {
  std::vector<NamedEntry> page;
  const std::shared_lock lock(index_mutex_);
  indexes_->by_id.scan(to_index_key(first), [&](const Node* node) {
    if (page.size() < limit) page.push_back({std::string(Node::get_name(*node)), node->entry});
    return page.size() < limit;
  });
  return page;
}

std::size_t Registry::size() const { return size_; }

}  // namespace bloomsrv
