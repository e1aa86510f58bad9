#pragma once

#include <memory>

#include "catalog/catalog.hpp"
#include "storage/disk/import_files.hpp"
#include "storage/journal/journal_reader.hpp"
#include "storage/snapshot/snapshot_files.hpp"

namespace bloomsrv::storage {

/// Writes the first segment and manifest if the directory has no data. Returns whether it did.
bool initialise_if_new(FileSystem& files, std::uint64_t max_memory);

/// Loads the snapshot into `catalog` and replays the journal, without modifying any file. If data
/// is corrupt or missing, throws std::runtime_error with the file's path and advice for recovery.
JournalReadResult recover_catalog(FileSystem& files, SnapshotFiles& snapshots, ImportFiles& imports,
                                  Catalog& catalog);

/// Returns the number of filters that a server would recover from `path`, which may be empty or
/// missing. Throws as `recover_catalog` does.
std::size_t count_filters(const std::filesystem::path& path);

/// Recovers `path` read-only and returns a report for the user. Throws as `recover_catalog` does.
std::string verify_directory(const std::filesystem::path& path);

}  // namespace bloomsrv::storage
