#include "core/item_types/matching.hpp"

#include <utility>

#include "core/item_types/address_hash.hpp"
#include "core/item_types/ascii.hpp"

namespace bloomsrv::item_types {
namespace {

/// Collects the entries to probe, and looks them up in groups, so that their cache misses overlap.
/// Its callers keep the count of probes, which can then stay in a register.
struct ProbeQueue {
  static constexpr std::size_t capacity = max_items_per_lock;

  // Leaves the arrays uninitialized.
  ProbeQueue(const FilterImpl& probed_filter, const EntrySummary& entry_summary,
             const KeyScheme& key_scheme, Answer* item_answers, Time time)
      : filter(probed_filter),
        summary(entry_summary),
        scheme(key_scheme),
        found(item_answers),
        now(time) {}

  /// Looks up the first `count` probes.
  [[gnu::noinline]] void flush(std::size_t count) {
    if (count == 0) return;
    std::array<Answer, capacity> answers;
    std::fill_n(answers.begin(), count, 0);
    filter.contains({hashes.data(), count}, answers.data(), now);
    const std::string_view answer_bytes(reinterpret_cast<const char*>(answers.data()), count);
    for (std::size_t i = 0; (i = answer_bytes.find('\1', i)) != std::string_view::npos; ++i)
      found[item_indexes[i]] |= Answer{summary.may_contain(scheme.item_type, hashes[i])};
  }

  const FilterImpl& filter;
  const EntrySummary& summary;
  const KeyScheme scheme;
  Answer* const found;
  const Time now;
  std::array<Hash, capacity> hashes;
  std::array<std::uint16_t, capacity> item_indexes;
};

/// Calls `visit` with the offset of each dot in `name`, from the last to the first. REQUIRES:
/// `name` is a key of a KeyBatch.
template <typename Visit>
[[gnu::always_inline]] inline void for_each_dot_backward(std::string_view name, Visit visit) {
  constexpr std::size_t block_size = 2 * sizeof(ByteVector);
  static_assert(KeyBatch::min_key_bytes % block_size == 0);
  for (std::size_t end = name.size(); end != 0;) {
    const std::size_t start = (end - 1) / block_size * block_size;
    std::uint64_t dots = match_byte(name.data() + start, '.') |
                         match_byte(name.data() + start + sizeof(ByteVector), '.') << 16;
    for (dots &= (std::uint64_t{1} << (end - start)) - 1; dots != 0; dots ^= std::bit_floor(dots))
      visit(start + std::bit_width(dots) - 1);
    end = start;
  }
}

/// For a hostname filter with no wildcards, in which only an equal entry matches.
void match_exact_names(std::span<const std::string_view> names, ProbeQueue& queue) {
  hash_items(names, queue.scheme.seed, queue.hashes);
  for (std::size_t i = 0; i < names.size(); ++i) set_hash_level(queue.hashes[i], 0);
  queue.filter.contains({queue.hashes.data(), names.size()}, queue.found, queue.now);
}

void match_name_suffixes(std::span<const std::string_view> names, bool has_wildcards,
                         ProbeQueue& queue) {
  const ItemType type = queue.scheme.item_type;
  // A union, so that a lookup of one item does not initialize them all.
  union Suffixes {
    Suffixes() {}
    std::array<std::string_view, ProbeQueue::capacity> keys;
  } suffixes;
  std::array<Level, ProbeQueue::capacity> levels;
  const auto flush_probes = [&](std::size_t size) {
    hash_items({suffixes.keys.data(), size}, queue.scheme.seed, queue.hashes);
    for (std::size_t i = 0; i < size; ++i) set_hash_level(queue.hashes[i], levels[i]);
    queue.flush(size);
  };
  const BitSet512& recorded_levels = queue.summary.levels;
  std::size_t count = 0;
  for (std::size_t index = 0; index < names.size(); ++index) {
    const std::string_view name = names[index];
    if (name.empty()) continue;
    if (count + name.size() + 2 > ProbeQueue::capacity) flush_probes(std::exchange(count, 0));
    std::size_t label_count = 1;
    // Queues the probe only if its level is recorded, without a branch.
    const auto push_suffix = [&](std::size_t offset, bool is_wildcard) {
      const Level level = levels[count] = get_name_level(type, label_count, is_wildcard);
      suffixes.keys[count] = {name.data() + offset, name.size() - offset};
      queue.item_indexes[count] = index;
      count += recorded_levels.contains(level) ? 1 : 0;
    };
    for_each_dot_backward(name, [&](std::size_t offset) {
      if (has_wildcards) push_suffix(offset, true);
      if (type == ItemType::domain) push_suffix(offset + 1, false);
      ++label_count;
    });
    if (name.front() != '.') push_suffix(0, false);
  }
  flush_probes(count);
}

/// Iterates over the levels in the outer loop, so that the inner loops have no unpredictable
/// branch.
[[gnu::flatten]] void match_addresses(std::span<const std::string_view> keys, ProbeQueue& queue) {
  struct Lookup {
    AddressKey range;
    std::uint16_t item_index;
  };
  // The lookups that have IPv4 addresses are at the front, and the others at the back.
  std::array<Lookup, KeyBatch::max_size> lookups;
  std::size_t ipv4_end = 0;
  std::size_t ipv6_start = lookups.size();
  for (std::size_t index = 0; index < keys.size(); ++index) {
    if (keys[index].empty()) continue;
    const auto range = AddressKey::from_bytes(keys[index]);
    lookups[has_ipv4_addresses(range) ? ipv4_end++ : --ipv6_start] = {
        range, static_cast<std::uint16_t>(index)};
  }
  const std::uint64_t seed = queue.scheme.seed;
  const auto hash_any_range = [&](const AddressKey& range) { return hash_range(range, seed); };
  std::size_t count = 0;
  queue.summary.levels.for_each([&](Level level) {
    if (count + keys.size() > ProbeQueue::capacity) queue.flush(std::exchange(count, 0));
    const std::size_t length = level % first_ipv4_level;
    const bool is_short = is_short_level(ItemType::ip, level);
    const auto push_ranges = [&](std::span<const Lookup> group, auto compute_hash) {
      for (const auto& [range, item_index] : group) {
        const Hash hash = queue.hashes[count] = compute_hash(range.truncate(length));
        queue.item_indexes[count] = item_index;
        const bool is_needed = !is_short || queue.summary.may_contain_short_entry(hash);
        count += is_needed && length <= range.prefix_length ? 1 : 0;
      }
    };
    const std::span ipv4_lookups = std::span(lookups).first(ipv4_end);
    const std::span ipv6_lookups = std::span(lookups).subspan(ipv6_start);
    if (level >= first_ipv4_level + ipv4_prefix_bits)
      return push_ranges(ipv4_lookups,
                         [&](const AddressKey& range) { return hash_ipv4_range(range, seed); });
    if (level >= first_ipv4_level) push_ranges(ipv4_lookups, hash_any_range);
    // An IPv6 address can be in a range that also has IPv4 addresses.
    for (const Lookup& lookup : ipv6_lookups) {
      if (get_address_level(lookup.range.truncate(length)) == level)
        push_ranges({&lookup, 1}, hash_any_range);
    }
  });
  queue.flush(count);
}

}  // namespace

void match_keys(const FilterImpl& filter, const EntrySummary& summary, const KeyScheme& scheme,
                const KeyBatch& batch, Answer* found, Time now) {
  ProbeQueue queue(filter, summary, scheme, found, now);
  if (scheme.item_type == ItemType::ip) return match_addresses(batch.get_keys(), queue);
  const bool has_wildcards = summary.levels.contains_any_from(first_wildcard_level);
  if (scheme.item_type == ItemType::hostname && !has_wildcards)
    return match_exact_names(batch.get_keys(), queue);
  match_name_suffixes(batch.get_keys(), has_wildcards, queue);
}

}  // namespace bloomsrv::item_types
