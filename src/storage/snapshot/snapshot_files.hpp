#pragma once

#include <deque>
#include <map>
#include <memory>

#include "storage/snapshot/filter_streams.hpp"
#include "storage/snapshot/manifest.hpp"

namespace bloomsrv::storage {

/// Loads and writes the manifest and filter files of snapshots. Only changed filters are rewritten.
/// REQUIRES: no concurrent calls, and the same `files` in every call.
class SnapshotFiles {
 public:
  /// Small filters share a file, so that 100,000 of them do not cost 100,000 syncs. A filter of
  /// this size gets its own file, and a shared file of this size is closed.
  static constexpr std::uint64_t shared_file_bytes = 4 << 20;

  /// Resets `catalog` to the current snapshot, and returns the journal position at which the replay
  /// starts. Throws std::runtime_error with the file's path.
  JournalPosition load(FileSystem& files, Catalog& catalog);

  /// An alternative to `load` for a snapshot that another process wrote. Compares checksums to find
  /// which filters of `catalog` that snapshot already holds. Throws as `load` does.
  void match_existing_snapshot(FileSystem& files, const Catalog& catalog);

  /// Returns the catalog snapshot to pass to `write`. The time depends only on the number of
  /// claims. REQUIRES: called on the thread that applies mutations.
  std::shared_ptr<engine::CatalogSnapshot> capture_catalog(Catalog& catalog) const;

  /// Stores `catalog_snapshot` as the current snapshot, and closes it. After std::system_error the
  /// previous snapshot is still valid.
  void write(FileSystem& files, const Catalog& catalog, engine::CatalogSnapshot& catalog_snapshot,
             const JournalPosition& journal_start);

  /// Deletes the files that the current snapshot has replaced, and those of unfinished snapshots.
  void remove_unused_files(FileSystem& files);

  /// Returns the names of the current snapshot's filter files.
  [[nodiscard]] std::vector<std::string> get_file_names() const;
  /// Returns the oldest journal segment that the current snapshot needs.
  [[nodiscard]] std::uint64_t get_first_segment() const { return first_segment_; }
  /// Returns the size of the current snapshot's filters. Thread-safe.
  [[nodiscard]] std::uint64_t get_snapshot_bytes() const { return snapshot_bytes_; }

 private:
  struct StoredFilter {
    FilterId id;
    Extent extent;
    std::uint64_t revision;
  };

  struct Contents {
    /// Sorted by id in `current_`.
    std::deque<StoredFilter> filters;
    std::map<std::uint64_t, std::uint64_t> file_sizes;
  };

  class FileSetWriter;

  /// Returns null unless the current snapshot has the filter `id` at `revision`.
  [[nodiscard]] const StoredFilter* find_stored_filter(const FilterId& id,
                                                       std::uint64_t revision) const;
  void set_current(Contents contents, std::uint64_t first_segment);

  Contents current_;
  std::uint64_t first_segment_ = 0;
  std::uint64_t last_file_number_ = 0;
  std::atomic<std::uint64_t> snapshot_bytes_ = 0;
};

}  // namespace bloomsrv::storage
