#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bloomsrv/compact_shared_mutex.hpp"
#include "bloomsrv/fair_shared_mutex.hpp"
#include "bloomsrv/hash.hpp"
#include "bloomsrv/memory_budget.hpp"
#include "bloomsrv/settings.hpp"
#include "bloomsrv/sizing.hpp"

namespace bloomsrv {

class FilterImpl;
class FilterReader;
struct AddPolicy;
struct FilterConstruction;

/// 1 for yes and 0 for no. Not bool, so that a std::vector of them can be a span.
using Answer = std::uint8_t;

/// Why a filter rejected an item.
enum class Refusal : std::uint8_t {
  none,
  full,
  too_many_layers,
  over_budget,
  frozen,
  invalid_item
};

enum class MergeResult : std::uint8_t {
  done,
  seeds_differ,
  shapes_differ,
  has_window,
  too_full,
  over_budget,
  wrong_kind,
  item_types_differ
};

/// Milliseconds on a clock of the caller's choice, such as the Unix epoch's.
using Time = std::int64_t;
inline constexpr Time never = INT64_MAX;

struct AddOptions {
  /// A counting filter then stores no further copy of an item that it holds.
  bool only_if_absent = false;
};

struct AddResult {
  /// The number of leading items that the filter now holds: all of them if `refusal` is `none`.
  std::size_t accepted = 0;
  Refusal refusal = Refusal::none;
};

struct FilterStats {
  /// The number of adds whose item was new. A kind that expires or removes items counts only those
  /// that it still holds.
  std::uint64_t inserted = 0;
  std::uint64_t capacity = 0;
  std::uint64_t layers = 0;
  std::uint64_t size_bytes = 0;
  /// Computed from the bits that are set.
  double current_false_positive_rate = 0;
  /// The number of removes that found their item.
  std::uint64_t removed = 0;
  /// The layers are at capacity, so a new item makes the filter grow or is rejected.
  bool is_full = false;

  /// Combines the false-positive `rate` of one more layer into `current_false_positive_rate`.
  void include_rate(double rate) {
    current_false_positive_rate += (1 - current_false_positive_rate) * rate;
  }
};

/// The shape and the item count of each layer, oldest first.
using LayerList = std::vector<std::pair<Shape, std::uint64_t>>;

/// A probabilistic set whose false-positive rate never exceeds its target rate. When it is full, it
/// adds a layer or rejects the item. Its settings select its kind.
///
/// Its item type decides what a lookup matches. Adds, removes and counts are of exact entries. A
/// call throws InvalidItem for an item that is invalid for the type, except that a batch add stops
/// there with Refusal::invalid_item. A batch remove may by then have removed earlier items.
///
/// Thread-safe. Each item of a batch is handled atomically, the batch as a whole is not.
class Filter {
 public:
  /// `budget`, if given, must outlive the filter. Throws std::invalid_argument for bad settings,
  /// OverBudget, or std::bad_alloc.
  explicit Filter(const Settings& settings, MemoryBudget* budget = nullptr);
  /// For the server, which defines the argument's type.
  explicit Filter(const FilterConstruction& construction);
  /// Takes the filter that `reader` has read. Throws FormatError if the stream was truncated.
  explicit Filter(FilterReader reader);
  ~Filter();
  Filter(const Filter&) = delete;
  Filter& operator=(const Filter&) = delete;

  /// Returns true if `item` was new; of concurrent adds of one item, at most one returns true. A
  /// counting filter returns true for every copy that it stores. Throws std::length_error if the
  /// filter rejects `item`.
  bool add(std::string_view item);
  [[nodiscard]] bool contains(std::string_view item) const;

  /// Batches are several times faster per item. `added` and `found` must be as long as `items`. An
  /// add stops at the first rejected item, and the answers after that index are unspecified.
  AddResult add(std::span<const std::string_view> items, std::span<Answer> added,
                AddOptions options = {});
  /// A window answers as it would after `advance(now)`, and does not change.
  void contains(std::span<const std::string_view> items, std::span<Answer> found,
                Time now = 0) const;

  /// The same for items that were hashed with `settings().key_scheme()`. This lookup finds only
  /// exact entries, and not those that cover an item.
  AddResult add(std::span<const Hash> hashes, std::span<Answer> added, AddOptions options = {});
  void contains(std::span<const Hash> hashes, std::span<Answer> found, Time now = 0) const;

  [[nodiscard]] bool can_remove() const;
  /// Returns true if `item` was present. A counting filter loses one copy. All three overloads
  /// throw std::logic_error unless `can_remove`.
  bool remove(std::string_view item);
  void remove(std::span<const std::string_view> items, std::span<Answer> removed);
  void remove(std::span<const Hash> hashes, std::span<Answer> removed);

  /// Returns the number of copies of `item` in a counting filter, or more after a false positive.
  /// Other filters return 1 or 0. `now` is as for `contains`.
  [[nodiscard]] std::uint64_t count(std::string_view item, Time now = 0) const;

  /// Removes every item and returns to the initial size, without waiting for memory to be zeroed.
  /// Throws std::logic_error for a frozen filter.
  void clear();

  /// Sets a window's time to `now`, and expires the items that are due. Call it before adds, whose
  /// lifetimes start at the last time given. An earlier time than before is ignored.
  void advance(Time now);
  /// Returns the next time at which `advance` will expire items or reclaim their memory.
  [[nodiscard]] Time next_expiry() const;
  /// The latest time that a window has been given, here or before it was saved. 0 for other kinds.
  [[nodiscard]] Time time() const;
  /// Moves a window to another clock: its `time()` becomes `now`, and every item keeps its age.
  void set_time(Time now);

  /// Adds `other`'s items to this filter, or changes nothing. It temporarily needs memory for a
  /// second copy of this filter. Lookups may continue, but no other thread may modify either
  /// filter.
  MergeResult merge(const Filter& other);

  [[nodiscard]] const Settings& settings() const { return *settings_; }
  [[nodiscard]] Kind kind() const { return settings_->kind; }
  [[nodiscard]] FilterStats stats() const;
  [[nodiscard]] LayerList layers() const;

  /// Returns the bytes charged to a budget: the filter's bits, 384 bytes for the filter itself, and
  /// 128 for each layer of a Bloom filter or some hundreds for a table.
  [[nodiscard]] std::uint64_t reserved_bytes() const;

 private:
  friend class FilterWriter;
  friend struct FilterInternals;

  /// Calls `mutator` with a MutationContext, and again if the first call sets a `successor`.
  template <typename Mutator>
  auto with_write_lock(Mutator mutator);
  template <typename Accessor>
  auto with_read_lock(Accessor accessor) const;
  /// Adds at most `max_items_per_lock` hashes under one acquisition of the lock.
  AddResult add_chunk(std::span<const Hash> hashes, Answer* added, const AddPolicy& policy);

  // Shared among filters with equal settings.
  std::shared_ptr<const Settings> settings_;
  std::unique_ptr<FilterImpl> impl_;
  MemoryBudget* budget_ = nullptr;
  std::uint64_t revision_ = 0;
  mutable CompactSharedMutex mutex_;
};

}  // namespace bloomsrv
