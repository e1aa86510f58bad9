#pragma once

#include <memory>

#include "storage/data_files.hpp"
#include "storage/names.hpp"
#include "transfer/staged_filter_builder.hpp"

// Reads and writes the files that hold filters, for both snapshots and imports.
namespace bloomsrv::storage {

/// Appends filters to one new file. Each `append` returns the extent that it wrote.
class FilterFileWriter {
 public:
  FilterFileWriter(FileSystem& files, const FileSeries& series, std::uint64_t get_number)
      : number_(get_number), file_(files.create(series.format_name(get_number))) {}

  Extent append(FilterWriter& writer);
  /// Appends `staged_filters` in the backup format.
  Extent append(const engine::StagedFilters& staged_filters);
  /// Appends a serialized filter that was read from another file.
  Extent append(std::string_view stream, std::uint64_t checksum);
  void sync();
  [[nodiscard]] std::uint64_t get_number() const { return number_; }
  [[nodiscard]] std::uint64_t size() const { return written_bytes_ + buffer_.size(); }

 private:
  /// Writes `buffer_` once it has `min_write_bytes`, and syncs every `sync_interval_bytes`.
  void flush_if_full();

  const std::uint64_t number_;
  const std::unique_ptr<File> file_;
  std::string buffer_;
  std::uint64_t written_bytes_ = 0;
  std::uint64_t synced_bytes_ = 0;
  std::uint64_t size_at_last_yield_ = 0;
};

/// Loads the filter at `extent` into a new entry with `id`. Throws FormatError.
engine::EntryPointer read_filter(File& file, const FilterId& id, const Extent& extent);

/// Durably writes `import.staged_filters` to the import file `number`, and sets `import.extent`.
void write_import(FileSystem& files, std::uint64_t number, Import& import);
/// Loads `import.staged_filters` from `import.extent`, within `memory_budget`. Throws
/// std::runtime_error with the file's path.
void read_import(FileSystem& files, Import& import,
                 engine::StagedFilterBuilder::MemoryGate& memory_budget);

}  // namespace bloomsrv::storage
