#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "storage/file_system.hpp"
#include "storage/names.hpp"

namespace bloomsrv::storage {

/// Manages the import-N files. Imported filters are too large for a journal record, so the record
/// refers to a file, which is needed until a snapshot replaces that record.
class ImportFiles {
 public:
  explicit ImportFiles(FileSystem& files) : files_(files) {}

  /// Writes the staged filters durably and sets `import.extent`. Thread-safe. Throws
  /// std::system_error.
  void write_filters(Import& import);

  // The remaining functions are not thread-safe.

  /// Reads the filters at `import.extent` during a replay. Throws std::runtime_error with the
  /// file's path.
  void load_filters(Import& import);
  /// Deletes the files that no record refers to. REQUIRES: the replay has finished.
  void remove_unused_files();

  /// Notes that a journal record refers to the file of `extent`.
  void mark_journaled(const Extent& extent) { journaled_files_.push_back(extent.file); }
  /// Deletes the file of `extent`. REQUIRES: its record is known not to be in the journal.
  void remove_unjournaled(const Extent& extent) { remove_file(extent.file); }

  void on_snapshot_started() { covered_file_count_ = journaled_files_.size(); }
  /// Deletes the files that were journaled before `on_snapshot_started`.
  void on_snapshot_published();

 private:
  void remove_file(std::uint64_t file);

  FileSystem& files_;
  std::atomic<std::uint64_t> last_file_number_ = 0;
  std::vector<std::uint64_t> journaled_files_;
  std::size_t covered_file_count_ = 0;
};

}  // namespace bloomsrv::storage
