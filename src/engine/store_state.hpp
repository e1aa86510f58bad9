#pragma once

#include <vector>

#include "catalog/timekeeper.hpp"
#include "engine/read_only_filter.hpp"
#include "engine/working_memory_limits.hpp"
#include "transfer/exports.hpp"

namespace bloomsrv::engine {

/// The part of a Store that reads use: the catalog, the clock, the read-only filters, the running
/// exports and the reserved memory. Thread-safe, except where a function says otherwise.
class StoreState {
 public:
  [[nodiscard]] const Catalog& get_catalog() const { return catalog_; }
  [[nodiscard]] WorkingMemoryLimits get_working_memory_limits() const {
    return WorkingMemoryLimits(max_memory_);
  }
  [[nodiscard]] Time get_elapsed_time() const { return timekeeper_.get_elapsed_time(); }
  [[nodiscard]] Time get_wall_time() const { return timekeeper_.get_wall_time(); }

  /// REQUIRES: no job has run yet.
  void register_read_only_filter(ReadOnlyFilter filter) {
    read_only_filters_.push_back(std::move(filter));
  }
  [[nodiscard]] const std::vector<ReadOnlyFilter>& get_read_only_filters() const {
    return read_only_filters_;
  }

  /// Return a page of the registry's filters, with the read-only filters and without the expired
  /// ones. Only the last page has fewer than `limit`.
  [[nodiscard]] std::vector<NamedEntry> list(std::string_view after, std::size_t limit,
                                             std::string_view prefix = {}) const;
  [[nodiscard]] std::vector<NamedEntry> list_by_id(const FilterId& first, std::size_t limit) const;
  /// The number of filters, including the read-only ones.
  [[nodiscard]] std::size_t size() const {
    return catalog_.get_registry().size() + read_only_filters_.size();
  }

  /// `is_dense` is the option of FilterWriter.
  std::shared_ptr<Export> begin_export(EntryPointer entry, bool is_dense);
  /// Begins a backup of the filters whose names satisfy `is_selected`, or of all if that is empty.
  /// REQUIRES: no mutation is being applied.
  std::shared_ptr<Export> begin_backup(std::function<bool(std::string_view name)> is_selected);
  /// Cancels the exports that retain the most memory, until the rest fit within the limit.
  void limit_exports();

  /// The total of all MemoryReservation objects.
  [[nodiscard]] std::uint64_t get_reserved_bytes() const { return reserved_bytes_; }
  /// For MemoryReservation.
  void add_reserved_bytes(std::uint64_t bytes) { reserved_bytes_ += bytes; }
  void subtract_reserved_bytes(std::uint64_t bytes) { reserved_bytes_ -= bytes; }
  /// Returns whether the filters and all reservations together are within the memory limit.
  [[nodiscard]] bool is_within_memory_limit() const;

 protected:
  StoreState(std::uint64_t max_memory, Clock clock)
      : max_memory_(max_memory), timekeeper_(catalog_, std::move(clock)) {}
  ~StoreState() = default;

  /// This process's --max-memory. The catalog's limit, which may differ, decides mutations.
  const std::uint64_t max_memory_;
  Catalog catalog_;
  Timekeeper timekeeper_;

 private:
  std::atomic<std::uint64_t> reserved_bytes_ = 0;
  std::vector<ReadOnlyFilter> read_only_filters_;
  Exports exports_;
};

}  // namespace bloomsrv::engine
