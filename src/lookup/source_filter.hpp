#pragma once

#include <atomic>
#include <memory>
#include <span>

#include "engine/freshness.hpp"
#include "lookup/column.hpp"
#include "lookup/digest.hpp"
#include "operations/identity.hpp"

namespace bloomsrv::lookup {

/// One column's live filter, the replacement that is being built, and the live filter's false
/// positive stats. Thread-safe.
class SourceFilter {
 public:
  static constexpr double target_rate = 0.01;

  /// The filters of all columns share `budget`, which must outlive them.
  SourceFilter(Column get_column, std::chrono::milliseconds max_staleness, MemoryBudget& budget);

  FilterAnswer check_value(std::string_view value);
  /// Call when the database does not have a value for which check_value() returned `maybe`.
  void count_false_positive() { ++false_positive_count_; }
  /// Returns true if the measured false positive rate exceeds `target_rate`. Resets the counts once
  /// they are large enough to evaluate.
  bool exceeds_target_rate();

  /// Adds the digest of a committed value to the live filter, and to the one being built.
  void add_digest(const Digest& digest);
  /// Like add_digest(), but does nothing if only the database can canonicalize `value`.
  void add_value(std::string_view value);

  /// Starts an empty filter for `row_count` rows, which receives every digest added from now on.
  /// Throws OverBudget if all filters together would exceed `available_bytes`.
  void begin_build(std::uint64_t row_count, std::uint64_t available_bytes);
  /// Adds `digests` to the filter being built. Throws OverBudget if that filter rejected a value.
  /// REQUIRES: called on the thread that called begin_build().
  void add_to_build(std::span<const Digest> digests);
  void cancel_build();
  /// Replaces the live filter with the built one. Throws OverBudget if the built one rejected a
  /// value.
  void finish_build();

  /// Records that the live filter has every value committed before `start_time`. Throws OverBudget
  /// if the live filter rejected a value.
  void mark_caught_up(engine::Instant start_time);
  /// Makes check_value() return `unknown` until the next mark_caught_up().
  void mark_stale() { freshness_.invalidate(); }
  /// Replaces the column's schema, and empties the live filter.
  /// REQUIRES: the filter is stale.
  void set_column(const Column& column);

  [[nodiscard]] const engine::Freshness& get_freshness() const { return freshness_; }
  [[nodiscard]] std::shared_ptr<const Column> get_column() const;
  [[nodiscard]] std::shared_ptr<Entry> get_entry() const;

 private:
  /// One Bloom filter. After it has rejected a value, it can give false negatives and must not be
  /// used.
  struct Instance {
    Instance(const FilterId& id, std::uint64_t capacity, MemoryBudget* budget);
    void add_digests(std::span<const Digest> digests);

    Entry entry;
    std::atomic<bool> has_rejected_value = false;
  };

  const FilterId id_ = engine::make_random_id();
  engine::Freshness freshness_;
  MemoryBudget& budget_;
  // Guards `column_`, `live_` and `building_`.
  mutable FairSharedMutex mutex_;
  std::shared_ptr<const Column> column_;
  std::shared_ptr<Instance> live_;
  std::shared_ptr<Instance> building_;
  std::atomic<std::uint64_t> negative_count_ = 0;
  std::atomic<std::uint64_t> false_positive_count_ = 0;
};

}  // namespace bloomsrv::lookup
