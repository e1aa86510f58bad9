#pragma once

#include <expected>
#include <string>
#include <string_view>

#include "engine/memory_reservation.hpp"
#include "pipeline/scope.hpp"
#include "transfer/staged_filter_builder.hpp"

namespace bloomsrv::engine {

/// Builds filters from a stream, invisibly to clients and within the free memory. Destroying it
/// discards them.
class Importer final : StagedFilterBuilder::MemoryGate {
 public:
  /// For the file of one filter.
  Importer(Store& store, std::string_view name);
  /// For a backup, whose names must all be in `scope`.
  Importer(Store& store, Scope scope);
  Importer(const Importer&) = delete;
  Importer& operator=(const Importer&) = delete;

  /// Processes the next bytes, and returns how many it consumed. For a backup it consumes only
  /// complete frames. After an error the importer must not be used.
  std::expected<std::size_t, OperationResult> feed(std::string_view bytes);
  /// Returns whether the whole file has arrived. REQUIRES: this imports one filter.
  [[nodiscard]] bool is_complete() { return builder_.get_reader().wanted().empty(); }
  /// Returns the first name so far that is in use in the catalog, or an empty string.
  [[nodiscard]] const std::string& get_name_in_use() const { return name_in_use_; }

  /// Returns the mutation that installs the filters, or an error if the stream is truncated. The
  /// importer must outlive that mutation's run, since it reserves the filters' memory.
  std::expected<Import, OperationResult> finish(Import::IfPresent if_present);

 private:
  void begin_filter(std::string_view name) override;
  bool try_reserve(std::uint64_t bytes) override { return reservation_.try_grow(bytes); }
  /// Returns the result of `action`, or the error that corresponds to its exception.
  template <typename Action>
  std::expected<std::invoke_result_t<Action>, OperationResult> catch_errors(Action action);

  Store& store_;
  const Scope scope_;
  MemoryReservation reservation_;
  const FilterId first_id_;
  StagedFilterBuilder builder_;
  std::optional<BackupReader> backup_;
  // The name of the current filter.
  std::string name_;
  std::string name_in_use_;
};

}  // namespace bloomsrv::engine
