#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "storage/file_system.hpp"
#include "storage/journal/journal_format.hpp"
#include "storage/names.hpp"

// A manifest describes a snapshot: the complete catalog at one position in the journal. It is
// written and read one section at a time, since it can list millions of filters.
namespace bloomsrv::storage {

struct ManifestHeader {
  engine::CatalogState state;
  /// The position at which the replay starts. Unused in a cluster.
  JournalPosition journal_start;
  std::uint64_t claim_count = 0;
};

/// The metadata and location of one filter.
struct ManifestItem {
  std::string_view name;
  FilterId id{};
  Extent extent;
  Time expires_at = never;
  /// A set of engine::EntryFlag values.
  std::uint8_t flags = 0;
  /// 0 in a manifest of version 1 or 2.
  std::uint32_t mutation_count = 0;
};

/// One open claim.
struct ManifestClaim {
  FilterId filter_id{};
  std::string_view id;
  Time deadline = 0;
  std::vector<Hash> hashes;
};

/// Writes a manifest under a temporary name, which `commit` renames to replace the current one.
class ManifestWriter {
 public:
  ManifestWriter(FileSystem& files, const ManifestHeader& header);

  void add_item(const ManifestItem& item);

  /// Appends `claims`, and makes the staged manifest durable, along with the names of the already
  /// synced files that it lists. REQUIRES: the header's `claim_count` is the size of `claims`.
  void finish(std::span<const engine::CapturedClaim> claims = {});
  /// Replaces the current manifest. After a failure, either manifest may be the current one.
  void commit();

  /// Deletes a staged manifest that was never committed.
  static void remove_staged(FileSystem& files);

 private:
  void write_section();

  FileSystem& files_;
  const std::unique_ptr<File> file_;
  std::string section_;
  std::uint64_t size_ = 0;
  std::uint64_t checksum_ = 0;
};

/// Calls `on_header` once, then `on_item` for each filter, and then `on_claim` for each claim.
/// Throws std::runtime_error with the file's path.
void read_manifest(FileSystem& files, const std::function<void(const ManifestHeader&)>& on_header,
                   const std::function<void(const ManifestItem&)>& on_item,
                   const std::function<void(const ManifestClaim&)>& on_claim);

}  // namespace bloomsrv::storage
