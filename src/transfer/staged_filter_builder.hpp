#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "operations/mutation.hpp"
#include "transfer/backup_format.hpp"

namespace bloomsrv::engine {

/// Builds the filters of an Import. Calls throw FormatError, OverBudget or std::bad_alloc.
class StagedFilterBuilder final : public FilterSink {
 public:
  /// Decides whether the filters may allocate memory. The base class allows any amount.
  struct MemoryGate {
    virtual ~MemoryGate() = default;
    /// Called before each filter.
    virtual void begin_filter(std::string_view /*name*/) {}
    virtual bool try_reserve(std::uint64_t /*bytes*/) { return true; }
  };

  /// The filters' ids count up from `first_id`. `gate` must outlive the builder.
  StagedFilterBuilder(const FilterId& first_id, MemoryGate& gate)
      : next_id_(first_id), gate_(gate) {}

  void begin_filter(std::string_view name, Time ttl_ms) override;
  void write_data(std::string_view bytes) override { get_reader().feed(bytes); }
  void end_filter() override;
  void drop_filter() override;

  /// Returns the reader of the current filter.
  FilterReader& get_reader() { return reader_.value(); }
  /// Returns the completed filters.
  [[nodiscard]] const StagedFilters& get_staged_filters() const { return *staged_filters_; }
  /// Transfers the completed filters to the caller.
  std::shared_ptr<StagedFilters> finish() { return std::move(staged_filters_); }

  /// Optional. The wall clock converts the dates in a window of format 1 into ages.
  std::function<Time()> get_wall_time;

 private:
  bool try_reserve(std::uint64_t bytes);

  FilterId next_id_;
  MemoryGate& gate_;
  std::shared_ptr<StagedFilters> staged_filters_ = std::make_shared<StagedFilters>();
  StagedFilter current_;
  std::optional<FilterReader> reader_;
  // The memory that the current filter has reserved, and that dropped filters have left for reuse.
  std::uint64_t reserved_bytes_ = 0;
  std::uint64_t reusable_bytes_ = 0;
};

}  // namespace bloomsrv::engine
