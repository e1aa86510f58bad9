#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <thread>

#include "core/filter_internals.hpp"
#include "operations/identity.hpp"
#include "pipeline/pipeline.hpp"
#include "storage/disk/disk_store.hpp"
#include "support/fake_file_system.hpp"
#include "support/items.hpp"

namespace bloomsrv::testing {

inline std::string serialize_filter(const Filter& filter,
                                    const FilterWriter::Options& options = {}) {
  std::string bytes;
  for (FilterWriter writer(filter, options); writer.write(bytes);) {
  }
  return bytes;
}

inline std::unique_ptr<Filter> deserialize_filter(std::string_view file) {
  FilterReader reader;
  reader.feed(file);
  return std::make_unique<Filter>(std::move(reader));
}

/// Returns an Import of `entry` as `name`, which replaces any filter with that name.
inline engine::Import make_import(std::string_view name, const engine::EntryPointer& entry) {
  const auto staged_filters = std::make_shared<engine::StagedFilters>();
  staged_filters->push_back({std::string(name), entry});
  return {entry->id, engine::Import::IfPresent::replace, staged_filters};
}

/// Like `make_import`, for the filter serialized in `file`.
inline engine::Import make_file_import(std::string_view name, std::string_view file,
                                       const FilterId& id = engine::make_random_id()) {
  FilterReader reader;
  reader.feed(file);
  return make_import(name, std::make_shared<engine::StoredEntry>(id, std::move(reader)));
}

/// Maps each filter's name to a printable summary: its id, expiry, stats and file hash.
using CatalogState = std::map<std::string, std::string>;

inline CatalogState describe_catalog(const engine::Catalog& catalog) {
  CatalogState state;
  for (const auto& [name, entry] : catalog.get_registry().list()) {
    const Filter& filter = entry->filter;
    // Fix the times: a window's file holds its last-use time, which snapshots do not keep current.
    const std::string file = serialize_filter(filter, {.now = max_stored_time / 2, .date = 1});
    state[name] =
        fmt::format("id {}, expires {}, {} items in {} layers, file {:x}",
                    engine::format_id(entry->id), entry->expires_at.load(), filter.stats().inserted,
                    FilterInternals::get_layer_count(filter), hash_item(file, 0).low);
  }
  return state;
}

/// Runs crash recovery on a disk that holds `contents`, loading the filters into `catalog`.
inline void recover_catalog(engine::Catalog& catalog, const FileContents& contents) {
  FakeDisk disk(contents);
  const auto files = disk.mount();
  storage::initialise_if_new(*files, 0);
  storage::SnapshotFiles snapshots;
  storage::ImportFiles imports(*files);
  storage::recover_catalog(*files, snapshots, imports, catalog);
}

inline CatalogState recover_catalog_state(const FileContents& contents) {
  engine::Catalog catalog;
  recover_catalog(catalog, contents);
  return describe_catalog(catalog);
}

/// Calls `queue_operations(pipeline, reply)`, runs the pipeline to completion, and returns the last
/// status passed to `reply`. Throws if `reply` is never called.
template <typename QueueOperations>
engine::Status run_operations(engine::Store& store, QueueOperations queue_operations) {
  using Progress = engine::Pipeline::Progress;
  std::optional<engine::Status> status;
  const auto is_woken = std::make_shared<std::atomic<bool>>();
  engine::Pipeline pipeline(store, [is_woken] { *std::shared_ptr(is_woken) = true; });
  queue_operations(pipeline, [&](const engine::OperationResult& result, std::string&) {
    status = result.status;
  });
  std::string out;
  for (Progress progress{}; (progress = pipeline.run(out)) != Progress::finished;) {
    while (progress == Progress::wait && !is_woken->exchange(false)) std::this_thread::yield();
  }
  return status.value();
}

inline engine::Status run_mutation(engine::Store& store, const engine::Mutation& mutation,
                                   const Items& items = {0, 0}) {
  return run_operations(store, [&](engine::Pipeline& pipeline, const engine::Reply& reply) {
    pipeline.get_items().get_all() = items.views;
    pipeline.queue(mutation, reply);
  });
}

inline engine::Status save_snapshot(engine::Store& store) {
  return run_operations(store, [](engine::Pipeline& pipeline, const engine::Reply& reply) {
    pipeline.queue(engine::Save{}, reply);
  });
}

/// The result holds a view of `name`, so `name` must outlive it.
inline engine::Create make_create_mutation(std::string_view name, std::uint64_t capacity = 100) {
  return {name, engine::make_random_id(), {capacity, 0.01}};
}

/// A manually controlled clock. `advance` moves both `wall` and `uptime`; set either field directly
/// to simulate a clock step.
struct TestClock {
  void advance(Time milliseconds) {
    wall += milliseconds;
    uptime += milliseconds;
  }

  [[nodiscard]] engine::Clock make_engine_clock() const {
    return {[this] { return engine::MachineTime{wall, uptime, {boot}}; },
            [this] { return is_synchronized.load(); }};
  }

  std::atomic<Time> wall = 1'800'000'000'000;
  std::atomic<Time> uptime = 50'000;
  std::atomic<std::uint8_t> boot = 1;
  std::atomic<bool> is_synchronized = true;
};

}  // namespace bloomsrv::testing
