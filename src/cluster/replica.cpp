#include "cluster/replica.hpp"

#include <spdlog/spdlog.h>
#include <cassert>
#include <format>

#include "cluster/postgres_directory.hpp"
#include "storage/journal/mutation_codec.hpp"
#include "storage/snapshot/filter_streams.hpp"
#include "storage/snapshot/snapshot_files.hpp"

namespace bloomsrv::cluster {

void Replica::unload_filters() {
  assert(thread_checker_.is_owner_thread());
  busy_until_ = engine::Instant::min();
  is_valid_ = false;
  catalog_.reset({catalog_.get_default_scheme().seed, max_memory_});
}

void Replica::load_snapshot(SharedJournal& journal) {
  assert(thread_checker_.is_owner_thread());
  assert(!is_valid_);
  // The transaction keeps the rows visible even if a newer snapshot deletes them.
  journal.get_connection().execute("BEGIN ISOLATION LEVEL REPEATABLE READ");
  const JournalHead head = journal.read_head();
  require_memory(head.snapshot_memory);
  if (head.snapshot_directory_id == 0) {
    // The journal may begin with frames of format 1.
    catalog_.reset({head.default_seed, head.first_max_memory, 0, Rules::format_1});
  } else {
    PostgresDirectory directory(journal.get_connection(), head.snapshot_directory_id);
    storage::SnapshotFiles().load(directory, catalog_);
  }
  journal.get_connection().execute("COMMIT");
  position_ = head.snapshot_position;
  is_valid_ = true;
  spdlog::info("loaded {} filters as of entry {}", catalog_.get_registry().size(),
               position_.position);
}

void Replica::apply_frames(SharedJournal& journal, SyncResult& sync_result,
                           MutationPreloader& preloader,
                           const std::function<void()>& apply_own_frame,
                           const std::function<void()>& before_frame) try {
  assert(thread_checker_.is_owner_thread());
  assert(is_valid_);
  const auto prepare = [&](engine::Mutation& mutation) {
    preloader.attach_preloaded_data(mutation);
    auto* const import = std::get_if<engine::Import>(&mutation);
    if (import != nullptr && !import->staged_filters) load_import(journal, *import);
  };
  const auto apply_frame = [&](Time time, std::optional<std::string_view> records) {
    before_frame();
    busy_until_ = engine::Instant::max();
    is_valid_ = false;
    const std::lock_guard apply_lock(apply_mutex_);
    replay_cost_meter_.measure_call([&] {
      if (!records) return apply_own_frame();
      // A frame that 1.0.0 stored has no tick. Its row's `time` serves as one.
      if (!storage::starts_with_tick(*records))
        catalog_.apply(engine::Tick{time, 0, Rules::format_1});
      storage::replay_records(*records, catalog_, prepare);
    });
    require_memory(catalog_.get_used_bytes());
    is_valid_ = true;
    busy_until_ = engine::get_uptime();
  };
  journal.read_frames(position_, sync_result, apply_frame);
} catch (const postgres::Error&) {
  throw;
} catch (...) {
  // The next frame is missing, corrupt or from another history, so only a snapshot can get past it.
  is_valid_ = false;
  throw;
}

/// Checks each layer against the limits before allocating it. Concurrent imports through two
/// replicas can together far exceed the limit, and an import that exhausted this process's memory
/// would do so again on every replay.
void Replica::load_import(SharedJournal& journal, engine::Import& import) const try {
  struct ReplicaImportBudget final : engine::StagedFilterBuilder::MemoryGate {
    ReplicaImportBudget(const Replica& owner, engine::Import::IfPresent if_present)
        : replica(owner), catalog_budget(owner.catalog_, if_present) {}
    void begin_filter(std::string_view name) override { catalog_budget.begin_filter(name); }
    bool try_reserve(std::uint64_t bytes) override {
      if (!catalog_budget.try_reserve(bytes)) return false;
      replica.require_memory(catalog_budget.get_used_bytes());
      return true;
    }
    const Replica& replica;
    engine::Catalog::ImportBudget catalog_budget;
  } memory_budget(*this, import.if_present);
  PostgresDirectory directory(journal.get_connection(),
                              static_cast<std::int64_t>(import.extent.file));
  storage::read_import(directory, import, memory_budget);
} catch (const OverBudget&) {
  spdlog::debug("skipping an import that exceeds the cluster's memory limit");
}

/// Throws if `bytes` exceeds this process's limit. The cluster's limit, which decides the result of
/// every mutation, may be higher.
void Replica::require_memory(std::uint64_t bytes) const {
  if (bytes <= max_memory_) return;
  throw std::runtime_error(
      std::format("the filters need {} bytes, which is more than this replica's --max-memory. If "
                  "they have shrunk since, send SAVE to a larger replica",
                  bytes));
}

}  // namespace bloomsrv::cluster
