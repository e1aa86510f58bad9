#include "cluster/shared_journal.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <format>

#include "cluster/lease_policy.hpp"
#include "cluster/schema.hpp"
#include "core/format/bytes.hpp"
#include "engine/freshness.hpp"
#include "operations/identity.hpp"

namespace bloomsrv::cluster {
namespace {

using postgres::Parameter;

constexpr std::chrono::seconds journal_query_timeout{5};
// PostgreSQL's approximate storage overhead for one frame.
constexpr std::int64_t row_overhead_bytes = 200;

// Returns the frames after position $1, limited to 1,000 rows or about 8 MiB.
constexpr const char* select_frames = R"(
SELECT position, previous, checksum, time, CASE WHEN id <> $2 THEN payload END, id = $2
  FROM bloomsrv.journal
 WHERE position > $1 AND position <= $1::int8 + 1000
   AND start < (SELECT start FROM bloomsrv.journal WHERE position = $1::int8 + 1) + 8388608
 ORDER BY position)";

// The upper bound discards announcements from before a backward step of the database's clock.
constexpr const char* select_leases_and_announcements = R"(
SELECT (SELECT bloomsrv.other_lease($1, $3)), a.id, a.record
  FROM (SELECT) one LEFT JOIN bloomsrv.announcements a
    ON a.replica <> $2 AND a.until > now() AND a.until < now() + interval '10 seconds')";

// A lease is orphaned once its connection has ended and released its advisory lock. Its replica may
// still be answering reads, so one sweep finds the lease and only the next deletes it.
constexpr const char* sweep_leases = R"(
WITH gone AS (DELETE FROM bloomsrv.leases WHERE id = ANY ($2::int8[]))
SELECT id FROM bloomsrv.leases WHERE id <> $1 AND pg_try_advisory_xact_lock(id))";

std::string format_head_query(std::string_view from) {
  return std::format(
      "SELECT version, position, checksum, bytes, snapshot_bytes, snapshot_folder, "
      "snapshot_position, snapshot_checksum, snapshot_memory, seed, first_max_memory, "
      "bloomsrv.now(), has_entry FROM {}",
      from);
}

JournalHead parse_head(const postgres::Result& row) {
  require_schema_version(row.get_integer(0));
  const auto get_unsigned = [&](int column) {
    return static_cast<std::uint64_t>(row.get_integer(column));
  };
  return {{row.get_integer(1), row.get_text(2)},
          row.get_integer(3),
          row.get_integer(4),
          row.get_integer(5),
          {row.get_integer(6), row.get_text(7)},
          get_unsigned(8),
          get_unsigned(9),
          get_unsigned(10),
          row.get_integer(11),
          get_unsigned(12) != 0};
}

std::string format_sql_array(const std::vector<std::int64_t>& numbers) {
  return fmt::format("{{{}}}", fmt::join(numbers, ","));
}

/// Returns the statement that appends `frame`, or a pulse if `frame` is null. Both select the head.
postgres::Statement make_commit_statement(const LogPosition& known_position,
                                          const PendingFrame* frame) {
  // A pulse is a commit without a frame. Locking a row forces a WAL write, and leaves no dead
  // tuple.
  static const std::string pulse = format_head_query(
      "bloomsrv.head, (SELECT false AS has_entry FROM bloomsrv.pulses "
      "WHERE slot = pg_backend_pid() % 256 FOR UPDATE) pulse WHERE is_only_row");
  static const std::string append = format_head_query(
      "(SELECT (head).*, has_entry FROM bloomsrv.append($1, $2, $3, $4, $5, $6)) appended");
  if (frame == nullptr) return {pulse, {}};
  return {append,
          {known_position.position, Parameter::from_bytes(known_position.checksum), frame->id,
           Parameter::from_bytes(frame->payload),
           std::ssize(frame->payload) + frame->import_bytes + row_overhead_bytes,
           format_sql_array(frame->import_directory_ids)}};
}

/// Returns `payload` without its trailing checksum. Throws FormatError on a mismatch.
std::string_view verify_payload(std::string_view payload, std::int64_t position) {
  ByteReader reader{payload};
  const std::string_view records = reader.read_bytes(payload.size() - sizeof(std::uint64_t));
  if (reader.read_value<std::uint64_t>() != compute_checksum(records)) {
    throw FormatError(
        std::format("entry {} of bloomsrv.journal is damaged; restore a backup", position));
  }
  return records;
}

std::runtime_error make_history_rewritten_error(const LogPosition& log_position) {
  return std::runtime_error(std::format(
      "history was rewritten at or before entry {}, as by a restore or an asynchronous failover, "
      "and acknowledged writes may be lost",
      log_position.position));
}

}  // namespace

void PendingFrame::append_checksum() { ByteWriter{payload}(compute_checksum(payload)); }

SharedJournal::SharedJournal(const ClusterOptions& options, std::int64_t replica_id,
                             std::stop_token stop)
    : replica_id_(replica_id),
      connection_(options.url, journal_query_timeout, std::move(stop)),
      lease_id_(static_cast<std::int64_t>(engine::make_random_seed() | 1)) {
  const std::string name = format_session_name(replica_id);
  connection_.query(
      "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1 AND "
      "usename = session_user",
      {name});
  // `enable_seqscan = off` makes a plan that was cached while the journal was short use the index.
  // The timeouts release the locks of a paused replica.
  connection_.execute(
      "SET application_name = " + postgres::quote_literal(name) +
      "; SET synchronous_commit = on; SET enable_seqscan = off"
      "; SET idle_session_timeout = '1min'; SET idle_in_transaction_session_timeout = '1min'" +
      std::format("; SELECT pg_advisory_lock({})", lease_id_));
}

JournalHead SharedJournal::read_head() {
  return parse_head(connection_.query(
      format_head_query("bloomsrv.head, (SELECT false AS has_entry) none_sent WHERE is_only_row")));
}

postgres::Statement SharedJournal::make_frames_statement(const LogPosition& known_position) const {
  return {select_frames, {known_position.position, own_frame_id_}};
}

SyncResult SharedJournal::sync_journal(const LogPosition& known_position, engine::Instant lease,
                                       const PendingFrame* frame) {
  using namespace std::chrono_literals;
  own_frame_id_ = frame != nullptr ? frame->id : engine::format_id({});
  const bool is_sweep_due = has_seen_leases_ && engine::get_uptime() > next_sweep_time_;
  std::vector<postgres::Statement> statements{
      {"SELECT bloomsrv.set_lease($1, $2)", {lease_id_, (lease + 999ns) / 1us}},
      make_commit_statement(known_position, frame),
      {select_leases_and_announcements, {lease_id_, replica_id_, max_lease_duration / 1us}},
      make_frames_statement(known_position)};
  // A pulse must read the head after `set_lease` has locked it. An append locks the head itself,
  // and goes first so that no lock is held while its payload is transferred.
  const std::size_t head_index = frame != nullptr ? 0 : 1;
  std::swap(statements[1], statements[head_index]);
  statements[1].ends_transaction = true;
  if (is_sweep_due)
    statements.push_back({sweep_leases, {lease_id_, format_sql_array(orphaned_lease_ids_)}});
  std::vector<postgres::Result> results = connection_.run_pipeline(statements);
  if (connection_.is_commit_unconfirmed())
    throw postgres::Error(postgres::Error::timed_out, "a commit was not confirmed by the standby");

  const postgres::Result& peer_rows = results[2];
  SyncResult sync_result{
      parse_head(results[head_index]), peer_rows.get_integer(0) * 1us, {}, std::move(results[3])};
  for (int row = 0; row < peer_rows.get_row_count() && !peer_rows.get_bytes(2, row).empty(); ++row)
    sync_result.announcements.push_back(
        {peer_rows.get_integer(1, row), peer_rows.get_text(2, row)});
  has_seen_leases_ = sync_result.max_other_lease != 0s;
  if (is_sweep_due) {
    orphaned_lease_ids_.resize(results[4].get_row_count());
    for (int row = 0; row < results[4].get_row_count(); ++row)
      orphaned_lease_ids_[row] = results[4].get_integer(0, row);
    next_sweep_time_ =
        engine::get_uptime() + engine::Freshness::add_drift_margin(max_lease_duration);
  }
  return sync_result;
}

void SharedJournal::read_frames(LogPosition& log_position, SyncResult& sync_result,
                                const ApplyFrame& apply) {
  const LogPosition& head = sync_result.head.log_position;
  postgres::Result frames = std::move(sync_result.frames);
  for (int row = 0; log_position.position < head.position; ++row) {
    if (row == frames.get_row_count()) {
      const postgres::Statement next_page = make_frames_statement(log_position);
      frames = connection_.query(next_page.sql, next_page.parameters);
      row = 0;
    }
    if (frames.get_row_count() == 0) {
      throw std::runtime_error(
          std::format("the journal no longer has entry {}", log_position.position + 1));
    }
    if (frames.get_bytes(1, row) != log_position.checksum)
      throw make_history_rewritten_error(log_position);
    apply(frames.get_integer(3, row),
          frames.get_integer(5, row) != 0
              ? std::nullopt
              : std::optional(verify_payload(frames.get_bytes(4, row), log_position.position + 1)));
    log_position = {frames.get_integer(0, row), frames.get_text(2, row)};
  }
  if (log_position != head) throw make_history_rewritten_error(log_position);
}

}  // namespace bloomsrv::cluster
