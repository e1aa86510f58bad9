#include "storage/disk/recovery.hpp"

#include <algorithm>
#include <format>

#include "operations/identity.hpp"
#include "storage/data_files.hpp"
#include "storage/journal/journal.hpp"
#include "storage/journal/mutation_codec.hpp"

namespace bloomsrv::storage {

namespace {

/// An empty first segment does not count as data: an interrupted initialization leaves one.
bool has_data(FileSystem& files) {
  return std::ranges::any_of(files.list(), [&](const std::string& name) {
    if (name == journal_files.format_name(1)) return files.open(name)->size() > segment_header_size;
    return name == manifest_name || name.starts_with(filter_files.prefix) ||
           name.starts_with(journal_files.prefix);
  });
}

/// Recovers a data directory into a temporary catalog, and keeps only its stats.
struct DirectoryInspection {
  explicit DirectoryInspection(FileSystem& files) {
    SnapshotFiles snapshots;
    ImportFiles imports(files);
    Catalog catalog;
    journal = recover_catalog(files, snapshots, imports, catalog);
    catalog.apply(engine::ResumeBulk{UINT32_MAX});
    filter_count = catalog.get_registry().size();
  }

  JournalReadResult journal;
  std::size_t filter_count = 0;
};

}  // namespace

bool initialise_if_new(FileSystem& files, std::uint64_t max_memory) {
  if (has_data(files)) return false;
  Journal::create_segment(files, 1);
  ManifestWriter manifest(files,
                          {{engine::make_random_seed(), max_memory}, {1, segment_header_size}});
  manifest.finish();
  manifest.commit();
  return true;
}

JournalReadResult recover_catalog(FileSystem& files, SnapshotFiles& snapshots, ImportFiles& imports,
                                  Catalog& catalog) try {
  return read_journal(files, snapshots.load(files, catalog), [&](std::string_view records) {
    replay_records(records, catalog, [&](Mutation& mutation) {
      if (auto* const import = std::get_if<Import>(&mutation)) imports.load_filters(*import);
    });
  });
} catch (const std::bad_alloc&) {
  throw std::runtime_error("the filters in " + files.get_path("") +
                           " need more memory than the system gives this process");
}

std::size_t count_filters(const std::filesystem::path& path) {
  if (!std::filesystem::is_directory(path)) return 0;
  const std::unique_ptr<FileSystem> files = open_directory(path, Access::read);
  return has_data(*files) ? DirectoryInspection(*files).filter_count : 0;
}

std::string verify_directory(const std::filesystem::path& path) {
  const std::unique_ptr<FileSystem> files = open_directory(path, Access::read);
  const DirectoryInspection inspection(*files);
  std::string report =
      std::format("{} is sound: {} filters, {} bytes of journal\n", files->get_path(""),
                  inspection.filter_count, inspection.journal.frame_bytes);
  if (inspection.journal.torn_bytes != 0) {
    report += std::format("The next start drops {} bytes of unfinished writes\n",
                          inspection.journal.torn_bytes);
  }
  return report;
}

}  // namespace bloomsrv::storage
