#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>

#include "bloomsrv/filter.hpp"
#include "core/filter_internals.hpp"
#include "core/format/bytes.hpp"
#include "core/format/part.hpp"

// What a kind of filter implements. kinds.cpp lists the kinds.
namespace bloomsrv {

/// The maximum number of items that are processed under one acquisition of a filter's lock.
inline constexpr std::size_t max_items_per_lock = 1024;

/// The bytes that a filter and each of its layers charge to a budget besides their bits. The two
/// cover the filter's own objects, its registry node and index slots, and its expiry and snapshot
/// records.
inline constexpr std::uint64_t filter_overhead = 384;
inline constexpr std::uint64_t layer_overhead = 128;

/// Returns the upper 64 bits of the 128-bit product.
inline std::uint64_t multiply_high(std::uint64_t a, std::uint64_t b) {
  return static_cast<std::uint64_t>(__uint128_t{a} * b >> 64);
}

/// Fills `hashes` from the `items` at index `start` and on. Throws InvalidItem.
void hash_valid_items(std::span<const std::string_view> items, std::size_t start,
                      const KeyScheme& scheme, std::span<Hash> hashes);

class MutationContext;

/// The options that a FilterWriter passes to `FilterImpl::serialize`.
struct SerializeOptions {
  /// Whether later adds must be excluded from the output even where they cannot corrupt it.
  bool is_exact;
  /// The counter to pass to an ArrayPart that needs an undo log.
  std::atomic<std::size_t>& undo_record_count;
  /// As in FilterWriter::Options.
  Time now;
  Time date;
};

/// A filter's layers as they were at one moment, for a merge. Their bits may change afterwards, so
/// those are read under `mutex`.
class MergeSource {
 public:
  virtual ~MergeSource() = default;

  /// Returns the bytes that the union with `other` would reserve, or std::nullopt if the shapes are
  /// incompatible. REQUIRES: `other` is of the same kind.
  [[nodiscard]] virtual std::optional<std::uint64_t> plan_union(const MergeSource& other,
                                                                const Settings& settings) = 0;
  /// Returns null if the union would exceed the target rate. REQUIRES: called once, after
  /// `plan_union`.
  [[nodiscard]] virtual std::unique_ptr<FilterImpl> build_union(const MergeSource& other) = 0;

  CompactSharedMutex* mutex = nullptr;
};

/// The data of one filter. Filter does the hashing and the locking, and passes at most
/// `max_items_per_lock` items per call, with the answer array zeroed.
class FilterImpl {
 public:
  virtual ~FilterImpl() = default;

  virtual void contains(std::span<const Hash> hashes, Answer* found, Time now) const = 0;
  virtual AddResult add(MutationContext& context, std::span<const Hash> hashes, Answer* added,
                        AddPolicy options) = 0;
  /// Returns whether an add modifies the filter even for an item that is already present.
  [[nodiscard]] virtual bool is_changed_by_repeated_add(const Settings& /*settings*/,
                                                        AddPolicy /*options*/) const {
    return false;
  }

  /// Called only if the kind's `KindInfo::can_remove` is true.
  virtual void remove(MutationContext& /*context*/, std::span<const Hash> /*hashes*/,
                      Answer* /*removed*/) {}
  [[nodiscard]] virtual std::uint64_t count_copies(const Hash& hash, Time now) const {
    Answer found = 0;
    contains({&hash, 1}, &found, now);
    return found;
  }

  /// Returns the filter's state after a clear, which must reserve no more than the current state.
  [[nodiscard]] virtual std::unique_ptr<FilterImpl> make_empty() const = 0;

  [[nodiscard]] virtual FilterStats get_stats() const = 0;
  /// Appends the shape and the item count of each layer to `list`, oldest first.
  virtual void append_layers(LayerList& list) const = 0;
  [[nodiscard]] virtual std::size_t get_layer_count() const = 0;
  /// Returns how many more items are certain to fit with no change to `get_reserved_bytes`.
  [[nodiscard]] virtual std::uint64_t get_free_capacity() const { return 0; }
  /// Excludes `filter_overhead`.
  [[nodiscard]] virtual std::uint64_t get_reserved_bytes() const = 0;

  /// Returns the parts of a filter file that holds the current state.
  [[nodiscard]] virtual Parts serialize(const SerializeOptions& options) const = 0;

  /// Null for a kind that cannot be merged.
  [[nodiscard]] virtual std::unique_ptr<MergeSource> make_merge_source() const { return nullptr; }

  /// Implements `FilterInternals::append_dump_chunk`.
  virtual std::int64_t append_dump_chunk(std::int64_t /*iterator*/, std::string& /*out*/) const {
    throw std::logic_error("only the kind redisbloom has RedisBloom's layout");
  }

  // For kinds whose items expire. Filter and FilterInternals document these calls.
  virtual void advance_time(MutationContext& /*context*/, Time /*now*/) {}
  [[nodiscard]] virtual Time get_next_expiry() const { return never; }
  [[nodiscard]] virtual Time get_time() const { return 0; }
  virtual void set_time(Time /*now*/) {}
  virtual void close_add_group() {}
  virtual void age_items(MutationContext& /*context*/, Time /*added_before*/, Time /*duration*/) {}
};

/// The settings and the memory budget that one mutation of a filter uses, and that mutation's
/// effects.
class MutationContext {
 public:
  MutationContext(const Settings& filter_settings, MemoryBudget* budget)
      : settings(filter_settings), budget_(budget) {}

  [[nodiscard]] std::uint64_t get_available_bytes() const {
    if (budget_ == nullptr) return UINT64_MAX;
    const std::uint64_t limit = budget_->limit();
    return limit - std::min(limit, budget_->used());
  }

  /// Reserves `bytes` and calls `allocator`. Returns false if `bytes` exceeds the available budget.
  template <typename Allocate>
  bool try_allocate(std::uint64_t bytes, Allocate allocator) {
    if (budget_ != nullptr && !budget_->try_reserve(bytes)) return false;
    try {
      allocator();
    } catch (const std::bad_alloc&) {
      release(bytes);
      throw;
    }
    return true;
  }

  void release(std::uint64_t bytes) {
    if (budget_ != nullptr) budget_->release(bytes);
  }

  const Settings& settings;
  /// Set this on any change to what would be stored.
  bool has_changed = false;
  /// Set this to replace the FilterImpl with one that reserves the same number of bytes. Filter
  /// then repeats the call on the successor.
  std::unique_ptr<FilterImpl> successor;

 private:
  MemoryBudget* const budget_;
};

/// The members of a new Filter. `impl` may point into the allocation that `settings` owns.
struct FilterComponents {
  std::shared_ptr<const Settings> settings;
  std::unique_ptr<FilterImpl> impl;
};

/// The decoded header of a filter file.
struct StoredHeader {
  Settings settings;
  /// The format version of the kind, not of the file.
  std::uint16_t version = 0;
  std::uint32_t part_count = 0;
  /// Call before allocating a layer. Throws OverBudget.
  std::function<void(std::uint64_t bytes)> require_memory;
};

/// Builds one kind of filter from the parts of a file, which it must not trust. Throws FormatError.
class Loader {
 public:
  virtual ~Loader() = default;

  /// The size of the next part's descriptor.
  [[nodiscard]] virtual std::size_t get_descriptor_size() const = 0;
  /// Returns the zeroed buffer that receives the part's payload.
  virtual std::span<char> begin_part(ByteReader descriptor) = 0;
  /// Called for each run of pages that the file stores, while that run is in the CPU's cache. Pages
  /// of zeros may be omitted.
  virtual void inspect_payload(std::span<const char> /*pages*/) {}
  /// Called when the payload buffer is full. A loader that streams its payload returns the zeroed
  /// buffer for the next block. An empty span ends the part.
  virtual std::span<char> get_next_payload_buffer() { return {}; }
  virtual void end_part() = 0;
  virtual FilterComponents finish() = 0;
};

/// One row of the table of kinds.
struct KindInfo {
  Kind kind;
  std::string_view name;
  /// The format version that is written. The kind's loader also reads earlier versions.
  std::uint16_t version;
  bool can_remove;
  /// Returns the first layer. REQUIRES: `settings` are valid and resolved.
  Shape (*plan)(const Settings& settings);
  /// Reserves the filter's memory through `context`. Throws OverBudget. Null for the kind frozen.
  FilterComponents (*create)(MutationContext& context, Rules rules);
  std::unique_ptr<Loader> (*make_loader)(StoredHeader header);
};

/// Returns null if this release has no such `kind`.
const KindInfo* find_kind(Kind kind);

}  // namespace bloomsrv
