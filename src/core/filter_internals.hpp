#pragma once

#include <algorithm>

#include "bloomsrv/filter_file.hpp"

// The parts of Filter that only the server uses.
namespace bloomsrv {

/// How filters are sized when they are created and when they grow. A journal in format 1 replays to
/// the same filters only under that format's rules.
enum class Rules : std::uint8_t { current, format_1 };

/// AddOptions together with the sizing rules.
struct AddPolicy {
  bool only_if_absent = false;
  Rules rules = Rules::current;
};

/// The arguments of Filter's constructor together with the sizing rules.
struct FilterConstruction {
  const Settings& settings;
  MemoryBudget* budget = nullptr;
  Rules rules = Rules::current;
};

/// The answer for an item that is invalid for its filter's type.
inline constexpr Answer invalid_answer = 3;

/// Returns the index of the first hash of an invalid item, or the size if there is none.
inline std::size_t find_invalid_hash(ItemType type, std::span<const Hash> hashes) {
  if (type == ItemType::bytes) return hashes.size();
  return std::ranges::find(hashes, invalid_item_hash) - hashes.begin();
}

/// The union of two filters, computed ahead of their merge. See `FilterInternals::draft_merge`.
struct MergeDraft;

/// Every function is thread-safe, like those of Filter.
struct FilterInternals {
  /// `Filter::add` under `policy.rules`.
  static AddResult add(Filter& filter, std::span<const Hash> hashes, std::span<Answer> added,
                       AddPolicy policy);
  /// `Filter::contains`, except that an invalid item gets `invalid_answer`. Returns whether all the
  /// items are valid. `scheme` is the filter's, or that with `bytes` in place of `hex`.
  static bool match_items(const Filter& filter, const KeyScheme& scheme,
                          std::span<const std::string_view> items, std::span<Answer> found,
                          Time now);
  /// Returns whether an add changes `filter` even for an item that it already holds.
  static bool is_changed_by_repeated_add(const Filter& filter, AddPolicy policy = {});

  /// Builds the union while other threads keep using both filters. It takes about the larger one's
  /// memory, outside any budget. Returns null if the two cannot be merged.
  static std::shared_ptr<MergeDraft> draft_merge(const Filter& target, const Filter& source);
  /// `Filter::merge`, in constant time if neither filter has changed since `draft` was made.
  /// `draft` may be null.
  static MergeResult merge(Filter& target, const Filter& source, MergeDraft* draft);

  /// Separates a window's later adds from its earlier ones, for `age_items`.
  static void close_add_group(Filter& filter);
  /// Makes the items that a window got before `added_before` older by `duration`. Items that share
  /// their expiry with a later add keep their age.
  static void age_items(Filter& filter, Time added_before, Time duration);

  /// Appends the chunk that RedisBloom's BF.SCANDUMP gives for `iterator`, and returns the next
  /// iterator, or 0 past the end. Throws std::logic_error unless the kind is redisbloom.
  static std::int64_t append_dump_chunk(const Filter& filter, std::int64_t iterator,
                                        std::string& out);

  /// Charges the filter's size to `budget`, even past its limit. REQUIRES: `filter` has no budget.
  static void join_budget(Filter& filter, MemoryBudget& budget);
  /// Releases the filter's reservation now, although other owners may keep the filter alive.
  static void leave_budget(Filter& filter);
  /// Detaches the budget without releasing anything, for an owner that has released in bulk.
  static void detach_budget(Filter& filter);

  /// The time for one item grows with this number.
  static std::size_t get_layer_count(const Filter& filter);
  /// Returns the maximum number of entries that a lookup of one item probes.
  static std::size_t get_probe_count(const Filter& filter);
  /// Returns how many more items are certain to fit with no change to `reserved_bytes`. It is 0 for
  /// a window and a cuckoo filter.
  static std::uint64_t get_free_capacity(const Filter& filter);
  /// Returns a counter that starts at 0 and rises with every change.
  static std::uint64_t get_revision(const Filter& filter);
  /// Starts loading the filter's first bytes into the CPU's cache.
  static void prefetch(const Filter& filter);

  /// Returns a reader that passes the parts of its stream to the loader from `make_loader`.
  static FilterReader make_reader(FilterReader::MakeLoader make_loader);
};

}  // namespace bloomsrv
