#include "storage/snapshot/snapshot_files.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace bloomsrv::storage {
namespace {

/// Caches the open filter files of a manifest. Each snapshot wrote its files sequentially, so few
/// are needed at once.
class OpenFileCache {
 public:
  explicit OpenFileCache(FileSystem& files) : files_(files) {}

  /// Calls `read_file` with the file of `extent`, and returns that file's size.
  template <typename Read>
  std::uint64_t read(const Extent& extent, Read read_file) {
    const std::string name = filter_files.format_name(extent.file);
    return run_with_file_context(files_, name, [&] {
      if (!open_files_.contains(extent.file)) {
        if (open_files_.size() == max_open_file_count) open_files_.erase(open_files_.begin());
        std::unique_ptr<File> file = files_.open(name);
        open_files_[extent.file] = {file->size(), std::move(file)};
      }
      const auto& [size, file] = open_files_.at(extent.file);
      read_file(*file);
      const std::uint64_t file_size = size;
      if (extent.offset + extent.size == file_size) open_files_.erase(extent.file);
      return file_size;
    });
  }

 private:
  static constexpr std::size_t max_open_file_count = 64;

  FileSystem& files_;
  std::map<std::uint64_t, std::pair<std::uint64_t, std::unique_ptr<File>>> open_files_;
};

/// Returns the revision of `filter` if its serialized form has `checksum` and it was not modified
/// during the comparison.
std::optional<std::uint64_t> find_matching_revision(std::uint64_t checksum, const Filter& filter) {
  const std::uint64_t revision = FilterInternals::get_revision(filter);
  FilterWriter writer(filter);
  for (std::string chunk; FilterInternals::get_revision(filter) == revision && writer.write(chunk);)
    chunk.clear();
  if (FilterInternals::get_revision(filter) != revision || writer.checksum() != checksum)
    return std::nullopt;
  return revision;
}

}  // namespace

/// Writes the filter files of one snapshot, and chooses which existing files to compact.
class SnapshotFiles::FileSetWriter {
 public:
  FileSetWriter(SnapshotFiles& snapshots, FileSystem& files, const Catalog& catalog)
      : snapshots_(snapshots), files_(files), old_files_(files) {
    // The live catalog only approximates the catalog snapshot, which suffices for choosing files.
    std::map<std::uint64_t, std::uint64_t> live_bytes;
    if (snapshots.current_.filters.empty()) return;
    std::uint64_t available_bytes = files.get_available_bytes();
    engine::for_each_filter(catalog.get_registry(), [&](const NamedEntry& named) {
      const Filter& filter = named.entry->filter;
      if (const StoredFilter* const stored = snapshots.find_stored_filter(
              named.entry->id, FilterInternals::get_revision(filter))) {
        live_bytes[stored->extent.file] += stored->extent.size;
      } else {
        available_bytes -= std::min(available_bytes, filter.reserved_bytes());
      }
    });
    // A shared file is compacted once a third of it is unused, or a sixteenth if disk space is low.
    // A file whose copy would not fit is skipped, so that compaction cannot fail the snapshot.
    const std::uint64_t waste_divisor = available_bytes < 4 * shared_file_bytes ? 16 : 3;
    for (const auto& [file, size] : snapshots.current_.file_sizes) {
      const std::uint64_t file_live_bytes = live_bytes[file];
      if (size >= 2 * shared_file_bytes || size - file_live_bytes <= size / waste_divisor ||
          file_live_bytes > available_bytes)
        continue;
      files_to_compact_.insert(file);
      available_bytes -= file_live_bytes;
    }
  }

  /// Writes the filter of `item` unless an existing file has that revision. Returns its extent.
  Extent store_filter(engine::CatalogSnapshot::Item& item) {
    const StoredFilter* const stored = snapshots_.find_stored_filter(item.entry->id, item.revision);
    const Extent extent =
        stored != nullptr ? reuse_extent(stored->extent) : write_filter(*item.writer);
    contents_.filters.push_back({item.entry->id, extent, item.revision});
    // Frees the memory of a filter that was cleared or deleted after the snapshot began.
    item.writer.reset();
    return extent;
  }

  Contents finish() {
    finish_file(shared_file_);
    return std::move(contents_);
  }

 private:
  Extent write_filter(FilterWriter& writer) {
    if (writer.size_bytes() < shared_file_bytes) return get_shared_file().append(writer);
    std::unique_ptr<FilterFileWriter> dedicated_file = create_file();
    const Extent extent = dedicated_file->append(writer);
    finish_file(dedicated_file);
    return extent;
  }

  /// Returns the extent of an unchanged filter, which is copied only if its file is being
  /// compacted.
  Extent reuse_extent(const Extent& extent) {
    if (!files_to_compact_.contains(extent.file)) {
      contents_.file_sizes[extent.file] = snapshots_.current_.file_sizes.at(extent.file);
      return extent;
    }
    std::string bytes(extent.size, '\0');
    old_files_.read(extent, [&](File& file) { read_exactly(file, extent.offset, bytes); });
    return get_shared_file().append(bytes, extent.checksum);
  }

  FilterFileWriter& get_shared_file() {
    if (shared_file_ && shared_file_->size() >= shared_file_bytes) finish_file(shared_file_);
    if (!shared_file_) shared_file_ = create_file();
    return *shared_file_;
  }

  std::unique_ptr<FilterFileWriter> create_file() {
    return std::make_unique<FilterFileWriter>(files_, filter_files, ++snapshots_.last_file_number_);
  }

  void finish_file(std::unique_ptr<FilterFileWriter>& file) {
    if (!file) return;
    file->sync();
    contents_.file_sizes[file->get_number()] = file->size();
    file.reset();
  }

  SnapshotFiles& snapshots_;
  FileSystem& files_;
  OpenFileCache old_files_;
  std::set<std::uint64_t> files_to_compact_;
  std::unique_ptr<FilterFileWriter> shared_file_;
  Contents contents_;
};

JournalPosition SnapshotFiles::load(FileSystem& files, Catalog& catalog) {
  Contents contents;
  OpenFileCache open_files(files);
  JournalPosition journal_start;
  read_manifest(
      files,
      [&](const ManifestHeader& head) {
        catalog.reset(head.state);
        journal_start = head.journal_start;
      },
      [&](const ManifestItem& item) {
        engine::EntryPointer entry;
        contents.file_sizes[item.extent.file] = open_files.read(
            item.extent, [&](File& file) { entry = read_filter(file, item.id, item.extent); });
        entry->expires_at = item.expires_at;
        entry->flags = item.flags;
        entry->mutation_count = item.mutation_count;
        catalog.restore_filter(item.name, entry);
        contents.filters.push_back(
            {item.id, item.extent, FilterInternals::get_revision(entry->filter)});
      },
      [&](const ManifestClaim& claim) {
        catalog.restore_claim(claim.filter_id, claim.id, claim.deadline, claim.hashes);
      });
  set_current(std::move(contents), journal_start.segment);
  return journal_start;
}

void SnapshotFiles::match_existing_snapshot(FileSystem& files, const Catalog& catalog) {
  constexpr std::uint64_t unknown_revision = UINT64_MAX;
  Contents contents;
  read_manifest(
      files, [](const ManifestHeader&) {},
      [&](const ManifestItem& item) {
        const auto [size, is_new] = contents.file_sizes.try_emplace(item.extent.file);
        if (is_new) size->second = files.open(filter_files.format_name(item.extent.file))->size();
        const std::vector matches = catalog.get_registry().list_by_id(item.id, 1);
        const bool exists = !matches.empty() && matches[0].entry->id == item.id;
        const std::optional revision =
            exists ? find_matching_revision(item.extent.checksum, matches[0].entry->filter)
                   : std::nullopt;
        contents.filters.push_back({item.id, item.extent, revision.value_or(unknown_revision)});
      },
      [](const ManifestClaim&) {});
  set_current(std::move(contents), 0);
}

std::vector<std::string> SnapshotFiles::get_file_names() const {
  std::vector<std::string> names;
  names.reserve(current_.file_sizes.size());
  for (const auto& [file, size] : current_.file_sizes)
    names.push_back(filter_files.format_name(file));
  return names;
}

const SnapshotFiles::StoredFilter* SnapshotFiles::find_stored_filter(const FilterId& id,
                                                                     std::uint64_t revision) const {
  const auto stored = std::ranges::lower_bound(current_.filters, id, {}, &StoredFilter::id);
  return stored != current_.filters.end() && stored->id == id && stored->revision == revision
             ? &*stored
             : nullptr;
}

std::shared_ptr<engine::CatalogSnapshot> SnapshotFiles::capture_catalog(Catalog& catalog) const {
  return catalog.take_snapshot({[this](const FilterId& id, std::uint64_t revision) {
    return find_stored_filter(id, revision) == nullptr;
  }});
}

void SnapshotFiles::write(FileSystem& files, const Catalog& catalog,
                          engine::CatalogSnapshot& catalog_snapshot,
                          const JournalPosition& journal_start) {
  const std::uint64_t first_new_file = last_file_number_ + 1;
  std::optional<ManifestWriter> manifest;
  Contents contents;
  try {
    manifest.emplace(files, ManifestHeader{catalog_snapshot.state, journal_start,
                                           catalog_snapshot.claims.size()});
    FileSetWriter file_set(*this, files, catalog);
    for (std::vector<engine::CatalogSnapshot::Item> items;
         !(items = catalog_snapshot.take_items()).empty(); items.clear()) {
      for (engine::CatalogSnapshot::Item& item : items) {
        manifest->add_item({item.name, item.entry->id, file_set.store_filter(item), item.expires_at,
                            item.flags, item.mutation_count});
        item.entry.reset();
      }
    }
    contents = file_set.finish();
    manifest->finish(std::exchange(catalog_snapshot.claims, {}));
    catalog_snapshot.close();
  } catch (const std::system_error&) {
    catalog_snapshot.close();
    // The disk may be full, and the journal has priority, so the partial snapshot is deleted.
    manifest.reset();
    ManifestWriter::remove_staged(files);
    for (std::uint64_t file = first_new_file; file <= last_file_number_; ++file)
      files.remove(filter_files.format_name(file));
    throw;
  } catch (...) {
    catalog_snapshot.close();
    throw;
  }
  manifest->commit();
  set_current(std::move(contents), journal_start.segment);
  remove_unused_files(files);
}

void SnapshotFiles::set_current(Contents contents, std::uint64_t first_segment) {
  if (!std::ranges::is_sorted(contents.filters, {}, &StoredFilter::id))
    std::ranges::sort(contents.filters, {}, &StoredFilter::id);
  std::uint64_t bytes = 0;
  for (const StoredFilter& stored : contents.filters) bytes += stored.extent.size;
  if (!contents.file_sizes.empty())
    last_file_number_ = std::max(last_file_number_, contents.file_sizes.rbegin()->first);
  current_ = std::move(contents);
  snapshot_bytes_ = bytes;
  first_segment_ = first_segment;
}

void SnapshotFiles::remove_unused_files(FileSystem& files) {
  for (const std::uint64_t file : filter_files.list_numbers(files)) {
    if (!current_.file_sizes.contains(file)) files.remove(filter_files.format_name(file));
  }
  for (const std::uint64_t segment : journal_files.list_numbers(files)) {
    if (segment < first_segment_) files.remove(journal_files.format_name(segment));
  }
}

}  // namespace bloomsrv::storage
