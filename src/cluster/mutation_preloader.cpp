#include "cluster/mutation_preloader.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cassert>
#include <thread>

#include "cluster/heartbeat.hpp"
#include "cluster/postgres_directory.hpp"
#include "cluster/schema.hpp"
#include "operations/identity.hpp"
#include "storage/journal/mutation_codec.hpp"
#include "storage/snapshot/filter_streams.hpp"

namespace bloomsrv::cluster {
namespace {

using namespace std::chrono_literals;
using engine::get_uptime;

// An idle replica syncs twice a second, and must then open a connection.
constexpr auto notification_delay = 700ms;
constexpr int notification_round_trip_count = 10;
constexpr auto max_announcement_wait = 4min;
// How long a paused replica can delay an announced mutation. Writes to the filters of a merge wait
// meanwhile, and are rejected after 2 s. An import blocks no writes.
constexpr auto merge_session_timeout = 1s;
constexpr auto import_session_timeout = 5s;

// An announcement expires 5 s after its last renewal, the time that its mutation may wait to
// commit.
constexpr const char* upsert_announcement = R"(
WITH expired AS (DELETE FROM bloomsrv.announcements WHERE until < now() AND id <> $1)
INSERT INTO bloomsrv.announcements VALUES ($1, $2, $3, now() + interval '5 seconds')
    ON CONFLICT (id) DO UPDATE SET until = excluded.until)";

}  // namespace

void announce_mutation(postgres::Connection& connection, const engine::Mutation& mutation,
                       std::int64_t replica_id) {
  const auto id = static_cast<std::int64_t>(engine::make_random_seed());
  std::string record;
  storage::write_record(mutation, record);
  const engine::Instant start_time = get_uptime();
  const char* const count_other_replicas =
      "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND "
      "application_name LIKE 'bloomsrv replica %' AND application_name <> $1";
  if (connection.query(count_other_replicas, {format_session_name(replica_id)}).get_integer(0) == 0)
    return;
  const engine::Instant min_end_time = get_uptime() + notification_delay +
                                       notification_round_trip_count * (get_uptime() - start_time);
  // Each replica holds the advisory lock `id` in shared mode while it preloads. PostgreSQL releases
  // a paused replica's lock when the session times out.
  do {
    connection.query(upsert_announcement,
                     {id, replica_id, postgres::Parameter::from_bytes(record)});
    std::this_thread::sleep_for(100ms);
  } while (get_uptime() < min_end_time ||
           (get_uptime() < start_time + max_announcement_wait &&
            connection.query("SELECT pg_try_advisory_xact_lock($1)", {id}).get_integer(0) == 0));
}

/// Preloads one announced mutation on a dedicated thread.
class MutationPreloader::PreloadTask final : engine::StagedFilterBuilder::MemoryGate {
 public:
  PreloadTask(const ClusterOptions& options, engine::Store& store, Announcement announcement)
      : store_(store),
        announcement_(std::move(announcement)),
        reservation_(std::in_place, store),
        thread_([this, &options](const std::stop_token& stop) {
          preload_mutation(options.url, stop);
          has_ended_ = true;
        }) {}

  /// Requests a stop. Returns true once the thread has ended, so that the destructor will not
  /// block.
  bool try_cancel() {
    thread_.request_stop();
    return has_ended_;
  }

  /// Moves the preloaded data into `mutation` if it is the announced one. A merge ignores an
  /// outdated draft.
  void attach_preloaded_data(engine::Mutation& mutation) {
    if (!is_ready_ || !reservation_ || mutation.index() != mutation_.index()) return;
    if (auto* const import = std::get_if<engine::Import>(&mutation)) {
      auto& preloaded = std::get<engine::Import>(mutation_);
      if (preloaded.id != import->id) return;
      import->staged_filters = std::move(preloaded.staged_filters);
    } else {
      auto& merge = std::get<engine::Merge>(mutation);
      auto& preloaded = std::get<engine::Merge>(mutation_);
      if (preloaded.name != merge.name || preloaded.from != merge.from) return;
      merge.draft = std::move(preloaded.draft);
    }
    reservation_.reset();
  }

 private:
  bool try_reserve(std::uint64_t bytes) override { return reservation_->try_grow(bytes); }

  void preload_mutation(const std::string& url, const std::stop_token& stop) try {
    postgres::Connection connection(url, 30s, stop);
    engine::Mutation mutation = storage::read_mutation(announcement_.record);
    auto* const import = std::get_if<engine::Import>(&mutation);
    if (import == nullptr && !std::holds_alternative<engine::Merge>(mutation)) return;
    set_session_timeout(connection,
                        import != nullptr ? import_session_timeout : merge_session_timeout);
    connection.query("SELECT pg_advisory_lock_shared($1)", {announcement_.id});
    if (import != nullptr) {
      PostgresDirectory directory(connection, static_cast<std::int64_t>(import->extent.file));
      storage::read_import(directory, *import, *this);
    }
    run_with_heartbeat(
        connection, [&] { engine::draft_merges(mutation, store_.get_catalog(), *reservation_); });
    mutation_ = std::move(mutation);
    is_ready_ = true;
  } catch (const std::exception& error) {
    reservation_.reset();
    spdlog::debug("cannot preload another replica's mutation: {}", error.what());
  }

  engine::Store& store_;
  const Announcement announcement_;
  std::optional<engine::MemoryReservation> reservation_;
  engine::Mutation mutation_;
  std::atomic<bool> is_ready_ = false;
  std::atomic<bool> has_ended_ = false;
  std::jthread thread_;
};

MutationPreloader::MutationPreloader(const ClusterOptions& options, engine::Store& store)
    : options_(options), store_(store) {}
MutationPreloader::~MutationPreloader() = default;

void MutationPreloader::update_tasks(const std::vector<Announcement>& announcements) {
  assert(thread_checker_.is_owner_thread());
  std::erase_if(tasks_, [&](const auto& task) {
    return std::ranges::count(announcements, task.first, &Announcement::id) == 0 &&
           task.second->try_cancel();
  });
  for (const Announcement& announcement : announcements) {
    if (!tasks_.contains(announcement.id))
      tasks_.emplace(announcement.id,
                     std::make_unique<PreloadTask>(options_, store_, announcement));
  }
}

void MutationPreloader::clear() { tasks_.clear(); }

void MutationPreloader::attach_preloaded_data(engine::Mutation& mutation) {
  assert(thread_checker_.is_owner_thread());
  for (const auto& [id, task] : tasks_) task->attach_preloaded_data(mutation);
}

}  // namespace bloomsrv::cluster
