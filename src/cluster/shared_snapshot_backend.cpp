#include "cluster/shared_snapshot_backend.hpp"

#include <fmt/format.h>

#include "cluster/postgres_directory.hpp"
#include "cluster/schema.hpp"
#include "storage/snapshot/snapshot_files.hpp"

namespace bloomsrv::cluster {
namespace {

constexpr std::chrono::minutes snapshot_timeout{10};

// A single statement, so that the head is never locked while PostgreSQL waits for this replica. The
// unchanged files are first moved to the new directory. A chunk's bytes are stored out of line, and
// are not rewritten.
constexpr const char* publish_snapshot = R"(
WITH kept AS (
  UPDATE bloomsrv.chunks SET folder = $1
   WHERE folder = $6 AND name = ANY ($7::text[]) AND (SELECT bloomsrv.leads_on($2, $3)) RETURNING true)
UPDATE bloomsrv.head SET snapshot_folder = $1, snapshot_position = $2, snapshot_checksum = $3,
                         snapshot_bytes = $4, snapshot_memory = $5, published_folder = $1
 WHERE is_only_row AND bloomsrv.leads_on($2, $3) AND (SELECT count(*) FROM kept) >= 0 RETURNING true)";

// Deletes frames up to the previous snapshot that are at least 2 s old, so that an idle or slightly
// lagging replica need not reload.
constexpr const char* trim_journal = R"(
WITH gone AS (
  DELETE FROM bloomsrv.journal
   WHERE position <= (SELECT max(position) FROM bloomsrv.journal
                       WHERE position <= $1 AND time < (SELECT bloomsrv.now() - 2000))
  RETURNING position)
DELETE FROM bloomsrv.folders WHERE position <= (SELECT max(position) FROM gone))";

constexpr const char* drop_other_snapshots =
    "DELETE FROM bloomsrv.folders WHERE NOT is_import AND id <> (SELECT snapshot_folder FROM "
    "bloomsrv.head)";

}  // namespace

/// Writes one snapshot. Every statement uses the session that holds `snapshot_lock`, so a replica
/// that loses the lock cannot continue writing.
class SharedSnapshotBackend::Writer {
 public:
  Writer(engine::Catalog& catalog, JournalHead head)
      : catalog_(catalog),
        head_(std::move(head)),
        used_memory_bytes_(catalog.get_used_bytes()),
        catalog_snapshot_(catalog.take_snapshot({})) {}
  /// Returns false if another replica holds the lock or has published a snapshot meanwhile.
  bool write(const std::string& url, bool is_requested, const std::stop_token& stop) {
    postgres::Connection connection(url, snapshot_timeout, stop);
    connection.execute(
        "SET idle_session_timeout = '5min'; SET idle_in_transaction_session_timeout = '30s'");
    const char* const lock_query = is_requested ? "SELECT pg_advisory_lock($1) IS NOT NULL"
                                                : "SELECT pg_try_advisory_lock($1)";
    if (connection.query(lock_query, {snapshot_lock}).get_integer(0) == 0) return false;
    const postgres::Result current =
        connection.query("SELECT snapshot_position, snapshot_folder FROM bloomsrv.head");
    const std::int64_t last_position = current.get_integer(0);
    const std::int64_t last_directory_id = current.get_integer(1);
    if (last_position >= head_.log_position.position ||
        (!is_requested && last_position != head_.snapshot_position.position))
      return false;

    connection.query(drop_other_snapshots);
    PostgresDirectory directory = PostgresDirectory::make_directory(connection, false);
    storage::SnapshotFiles snapshots;
    directory.set_read_directory(last_directory_id);
    if (last_directory_id != 0) snapshots.match_existing_snapshot(directory, catalog_);
    snapshots.write(directory, catalog_, *catalog_snapshot_, {});
    directory.mark_complete();
    if (connection
            .query(publish_snapshot,
                   {directory.get_id(), head_.log_position.position,
                    postgres::Parameter::from_bytes(head_.log_position.checksum), head_.bytes,
                    static_cast<std::int64_t>(used_memory_bytes_), last_directory_id,
                    fmt::format("{{{}}}", fmt::join(snapshots.get_file_names(), ","))})
            .get_row_count() == 0) {
      throw std::runtime_error("history was rewritten during the snapshot");
    }
    connection.query(trim_journal, {last_position});
    connection.query(drop_other_snapshots);
    connection.execute("VACUUM (SKIP_LOCKED) bloomsrv.journal, bloomsrv.chunks");
    return true;
  }

  [[nodiscard]] const std::shared_ptr<engine::CatalogSnapshot>& get_catalog_snapshot() const {
    return catalog_snapshot_;
  }

 private:
  const engine::Catalog& catalog_;
  const JournalHead head_;
  const std::uint64_t used_memory_bytes_;
  const std::shared_ptr<engine::CatalogSnapshot> catalog_snapshot_;
};

void SharedSnapshotBackend::update_head(const JournalHead& head, std::uint64_t total_replay_cost) {
  if (head.snapshot_directory_id != head_.snapshot_directory_id) {
    peak_memory_ = head.snapshot_memory;
    published_replay_cost_ = total_replay_cost_;
  }
  total_replay_cost_ = total_replay_cost;
  if (head.log_position == head.snapshot_position) published_replay_cost_ = total_replay_cost;
  peak_memory_ = std::max(peak_memory_, catalog_.get_used_bytes());
  head_ = head;
  journal_bytes_ = head.bytes - head.snapshot_bytes;
}

SharedSnapshotBackend::SnapshotTask SharedSnapshotBackend::begin_snapshot(bool is_requested) {
  stop_ = {};
  const auto writer = std::make_shared<Writer>(catalog_, head_);
  return {writer->get_catalog_snapshot(),
          [writer, &url = options_.url, is_requested, stop = stop_.get_token()] {
            return writer->write(url, is_requested, stop);
          }};
}

}  // namespace bloomsrv::cluster
