#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "bloomsrv/filter.hpp"
#include "cluster/mutation_preloader.hpp"
#include "cluster/options.hpp"
#include "operations/clock.hpp"
#include "postgres/connection.hpp"

namespace bloomsrv::cluster {

/// A position in the shared journal. `checksum` is chained over the ids of all frames up to there.
struct LogPosition {
  std::int64_t position = 0;
  std::string checksum;

  bool operator==(const LogPosition&) const = default;
};

/// The row of bloomsrv.head: the end of the journal, and the current snapshot.
struct JournalHead {
  LogPosition log_position;
  /// The cumulative size of the journal, and of the part that the snapshot replaces.
  std::int64_t bytes = 0;
  std::int64_t snapshot_bytes = 0;
  /// 0 before the first snapshot.
  std::int64_t snapshot_directory_id = 0;
  LogPosition snapshot_position;
  std::uint64_t snapshot_memory = 0;
  std::uint64_t default_seed = 0;
  std::uint64_t first_max_memory = 0;
  /// The database's clock.
  Time now = 0;
  /// After an append: false if the journal no longer continues from the replica's position.
  bool is_frame_appended = false;
};

/// The records of a frame that is about to be appended.
struct PendingFrame {
  std::string id;
  std::string payload;
  /// The directories that the frame's imports refer to, and their total size.
  std::vector<std::int64_t> import_directory_ids{};
  std::int64_t import_bytes = 0;

  /// Call after the last record.
  void append_checksum();
};

/// The result of one `SharedJournal::sync_journal` round trip.
struct SyncResult {
  JournalHead head;
  /// The longest lease of any other replica, which may not have the appended frame yet.
  engine::Instant max_other_lease{};
  std::vector<Announcement> announcements;
  /// The first page of the frames that this replica has not applied.
  postgres::Result frames;
};

/// One replica's connection to the journal. Calls throw std::runtime_error.
class SharedJournal {
 public:
  /// Terminates any earlier connection with this `replica_id`, which may be blocked in a commit.
  SharedJournal(const ClusterOptions& options, std::int64_t replica_id, std::stop_token stop);

  /// Reads the head without a commit, so the result may come from a deposed primary.
  JournalHead read_head();

  /// Sets this connection's lease, appends `frame` unless it is null, and reads the head. Retries
  /// with the same `frame` append it only once. The writer of any later frame sees the lease.
  ///
  /// The call includes a synchronous commit, which a standby or a deposed primary cannot make. All
  /// frames up to the returned head are therefore authoritative and replicated.
  SyncResult sync_journal(const LogPosition& known_position, engine::Instant lease,
                          const PendingFrame* frame);

  /// `records` is std::nullopt for the frame that the last `sync_journal` appended.
  using ApplyFrame = std::function<void(Time time, std::optional<std::string_view> records)>;
  /// Calls `apply` for each frame up to `sync_result.head`, advancing `log_position`. Throws an
  /// exception other than postgres::Error if the journal does not continue from `log_position`.
  void read_frames(LogPosition& log_position, SyncResult& sync_result, const ApplyFrame& apply);

  postgres::Connection& get_connection() { return connection_; }

 private:
  [[nodiscard]] postgres::Statement make_frames_statement(const LogPosition& known_position) const;

  const std::int64_t replica_id_;
  postgres::Connection connection_;
  // The connection holds an advisory lock with this key, which shows that the lease is not
  // orphaned.
  const std::int64_t lease_id_;
  std::string own_frame_id_;
  // The orphaned leases that the last sweep found, and the time by which they have expired.
  std::vector<std::int64_t> orphaned_lease_ids_;
  engine::Instant next_sweep_time_{};
  bool has_seen_leases_ = false;
};

}  // namespace bloomsrv::cluster
