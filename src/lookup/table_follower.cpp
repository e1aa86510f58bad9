#include "lookup/table_follower.hpp"

#include <spdlog/spdlog.h>

#include <format>
#include <future>
#include <utility>

#include "lookup/staleness_log.hpp"
#include "lookup/trigger.hpp"
#include "util/timer.hpp"

namespace bloomsrv::lookup {
namespace {

using namespace std::chrono_literals;
using engine::get_uptime;
using engine::Instant;
using postgres::Connection;

constexpr auto heartbeat_timeout = 10s;
constexpr std::size_t rows_per_add = 4096;

// Sums the planner's or the statistics' row counts. Returns no row if a table has neither.
constexpr const char* estimate_rows_sql = R"(
SELECT sum(greatest(reltuples, pg_stat_get_live_tuples(oid)))::int8 FROM pg_class
 WHERE oid = ANY ($1::oid[]) AND relkind = 'r'
HAVING min(greatest(reltuples, pg_stat_get_live_tuples(oid) - 1)) >= 0)";

}  // namespace

/// Runs copy_table() on its own thread. The destructor cancels an unfinished build.
class TableFollower::Build {
 public:
  Build(TableFollower& follower, const SchemaFingerprint& fingerprint) : filter_(follower.filter_) {
    std::packaged_task<void(const std::stop_token&)> task(
        [&follower, &fingerprint](const std::stop_token& stop) {
          follower.copy_table(fingerprint, stop);
        });
    result_ = task.get_future();
    thread_ = std::jthread(std::move(task));
  }
  ~Build() {
    thread_ = {};
    filter_.cancel_build();
  }
  Build(const Build&) = delete;
  Build& operator=(const Build&) = delete;

  [[nodiscard]] bool is_finished() const {
    return result_.wait_for(0s) == std::future_status::ready;
  }
  [[nodiscard]] Instant get_elapsed_time() const { return get_uptime() - start_time_; }

  /// Makes the built filter live, or rethrows the exception that ended the build.
  void finish() {
    result_.get();
    filter_.finish_build();
  }

 private:
  SourceFilter& filter_;
  const Instant start_time_ = get_uptime();
  std::future<void> result_;
  std::jthread thread_;
};

TableFollower::TableFollower(const SourceOptions& options, const SourceColumn& source,
                             SourceFilter& filter,
                             std::function<std::uint64_t()> get_available_bytes)
    : options_(options),
      source_(source),
      filter_(filter),
      get_available_bytes_(std::move(get_available_bytes)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void TableFollower::run(const std::stop_token& stop) {
  do {
    try {
      follow_table(stop);
    } catch (const std::exception& error) {
      filter_.mark_stale();
      if (!stop.stop_requested() && std::exchange(last_error_, error.what()) != error.what()) {
        spdlog::warn(
            "the filter over {} is out of use, and the database answers every /check until it is "
            "reloaded: {}",
            filter_.get_column()->label, error.what());
      }
    }
    retry_delay_ = std::clamp<std::chrono::milliseconds>(2 * retry_delay_, 20ms, 2s);
  } while (!sleep_unless_stopped(stop, retry_delay_));
}

void TableFollower::follow_table(const std::stop_token& stop) {
  Connection connection(options_.url, heartbeat_timeout, stop);
  // While the fingerprint is unchanged, the trigger sends a notification for every new value.
  SchemaFingerprint fingerprint(connection);
  const Column column(fingerprint, options_.table, source_);
  // The pool's queries need the current schema even if the column is no longer supported.
  filter_.set_column(column);
  column.require_supported();
  const Trigger trigger(column);
  trigger.require_installed(fingerprint);
  const std::string& channel = trigger.get_channel();
  connection.listen(channel, [&](std::string_view payload) {
    if (const std::optional digest = parse_payload(payload)) filter_.add_digest(*digest);
  });
  const Instant heartbeat_interval =
      options_.freshness == 0s ? 1s : std::clamp<Instant>(Instant(options_.freshness) / 3, 1ms, 1s);
  std::optional<Build> build(std::in_place, *this, fingerprint);
  bool is_loaded = false;
  std::optional<StalenessLog> staleness_log;
  for (Instant next_rebuild_time{};;) {
    const bool is_built = build && build->is_finished();
    const Instant start_time = get_uptime();
    // The heartbeat is a notification, which arrives after those of all earlier commits. A plain
    // query is not enough: a transaction that drops tables is visible long before it wakes the
    // listeners. The heartbeat commits first, so the schema is read after all those commits.
    fingerprint.verify(
        connection,
        {{.sql = "SELECT pg_notify($1, '')", .parameters = {channel}, .ends_transaction = true}});
    if (is_built) {
      try {
        build->finish();
        spdlog::info("the filter over {} is loaded: {} values in {} ms", column.label,
                     filter_.get_entry()->filter.stats().inserted, build->get_elapsed_time() / 1ms);
      } catch (const std::exception& error) {
        if (!is_loaded) throw;
        spdlog::warn("a rebuild failed, and the old filter stays: {}", error.what());
      }
      // Limit rebuilds to a tenth of the elapsed time.
      next_rebuild_time = get_uptime() + std::max<Instant>(1s, 9 * build->get_elapsed_time());
      build.reset();
      if (!is_loaded && options_.freshness != 0s)
        staleness_log.emplace(column.label, options_.freshness, start_time);
      is_loaded = true;
      retry_delay_ = {};
      last_error_.clear();
    }
    if (is_loaded) filter_.mark_caught_up(start_time);
    if (staleness_log) staleness_log->mark_caught_up(start_time);
    if (!build && start_time > next_rebuild_time && filter_.exceeds_target_rate())
      build.emplace(*this, fingerprint);
    connection.await_notifications(start_time + heartbeat_interval - get_uptime());
  }
}

void TableFollower::copy_table(const SchemaFingerprint& fingerprint, const std::stop_token& stop) {
  const Column column = *filter_.get_column();
  Connection connection(options_.url, Connection::no_timeout, stop);
  fingerprint.verify(connection);
  postgres::Result row_count = connection.query(estimate_rows_sql, {column.table_oids});
  if (row_count.get_row_count() == 0)
    row_count = connection.query("SELECT count(*) FROM " + column.sql_table);

  // Later commits reach the new filter as notifications, and earlier ones are in the copy.
  filter_.begin_build(row_count.get_integer(0), get_available_bytes_());
  const std::string canonical_sql = column.make_canonical_sql(column.sql_name);
  // Skip the conversion for UTF-8, where it would only cost the database time.
  const std::string value_sql =
      column.database_encoding == "UTF8" ? canonical_sql : column.make_bytes_sql(canonical_sql);
  std::vector<Digest> digests;
  connection.copy_values(std::format("SELECT {} FROM {}", value_sql, column.sql_table),
                         [&](std::string_view value) {
                           digests.push_back(compute_digest(value));
                           if (digests.size() < rows_per_add) return;
                           filter_.add_to_build(digests);
                           digests.clear();
                         });
  filter_.add_to_build(digests);
}

}  // namespace bloomsrv::lookup
