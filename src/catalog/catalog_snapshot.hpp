#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "bloomsrv/filter_file.hpp"
#include "catalog/captured_claim.hpp"
#include "operations/clock.hpp"
#include "operations/stored_entry.hpp"

namespace bloomsrv::engine {

/// A catalog's state other than its filters.
struct CatalogState {
  std::uint64_t default_seed = 0;
  std::uint64_t max_memory = 0;
  /// The time of the latest Tick.
  Time now = 0;
  Rules rules = Rules::current;
  ClockState clock{};
};

/// Calls `visit` with each filter in the order of the ids, and holds no lock meanwhile.
void for_each_filter(const Registry& registry, const std::function<void(const NamedEntry&)>& visit);

class CatalogSnapshot;

/// A catalog's snapshots that are still being read.
struct OpenSnapshots {
  /// Guards `snapshots`, each snapshot in it, and every increase of a filter's `snapshot_mark`.
  std::mutex mutex;
  std::vector<CatalogSnapshot*> snapshots;
};

/// A point-in-time view of the catalog, which one thread reads while another continues to apply
/// mutations. Taking it copies nothing. The reader captures the filters page by page, and the
/// catalog calls `preserve_entry` before it changes a filter.
class CatalogSnapshot {
 public:
  /// One captured filter.
  struct Item {
    std::string name;
    EntryPointer entry;
    Time expires_at;
    std::uint8_t flags;
    std::uint64_t revision;
    std::uint32_t mutation_count;
    /// Null if `Request::needs_data` returned false.
    std::unique_ptr<FilterWriter> writer;
  };

  /// What to capture. The functions are called on either thread, and an empty one selects
  /// everything.
  struct Request {
    std::function<bool(const FilterId& id, std::uint64_t revision)> needs_data{};
    std::function<bool(std::string_view name)> selects_filter{};
    /// The snapshot overrides `noted_bits`.
    FilterWriter::Options writer_options{};
    /// Whether `get_retained_bytes` includes filter memory that the catalog has discarded and the
    /// snapshot retains. The reader must then call `release_item` for each item.
    bool tracks_discards = false;
  };

  CatalogSnapshot(const CatalogState& catalog_state, const Registry& registry, OpenSnapshots& open,
                  std::uint32_t number, Request request);
  ~CatalogSnapshot() { close(); }
  CatalogSnapshot(const CatalogSnapshot&) = delete;
  CatalogSnapshot& operator=(const CatalogSnapshot&) = delete;

  /// Returns the next filters, in no fixed order. The result is empty once all have been taken.
  std::vector<Item> take_items();
  /// Sets `items` to the next filters within a bounded time, so it may find none. Returns false
  /// once all have been taken. REQUIRES: `items` is empty.
  bool take_page(std::vector<Item>& items);
  /// Frees the item's writer and filter, and stops counting their memory.
  void release_item(Item& item);
  /// Stops capturing. REQUIRES: the reader has destroyed all its items.
  void close();

  /// Returns the memory that closing the snapshot would free. Thread-safe.
  [[nodiscard]] std::uint64_t get_retained_bytes() const {
    return 4 * undo_record_count_ + preserved_count_ * bytes_per_item + retained_bytes_ +
           flushed_bytes_;
  }

  // These three are for the catalog. REQUIRES: it holds `OpenSnapshots::mutex`.
  /// Captures `entry`, which is about to change, unless it has been captured.
  void preserve_entry(std::string_view name, const EntryPointer& entry);
  /// Captures the remaining filters from `flushed`, to which a flush has moved them all. They
  /// occupy `bytes`.
  void switch_to_flushed_registry(const std::shared_ptr<const Registry>& flushed,
                                  std::uint64_t bytes);
  /// A clear or a merge discards a filter's layers, and a delete discards the filter.
  enum class Discard { layers, filter };
  /// Counts memory of `entry` that the catalog has discarded and this snapshot still retains.
  void charge_discard(const StoredEntry& entry, Discard discard);

  const CatalogState state;
  /// Empty in a backup's snapshot.
  std::vector<CapturedClaim> claims;

 private:
  // An item with its writer, and the copy that the writer of a small filter makes.
  static constexpr std::size_t bytes_per_item = 1024;

  /// The accounting for an item that has been captured and not released.
  struct Charge {
    /// The filter's size at its capture.
    std::uint64_t captured_bytes;
    std::uint64_t retained_bytes = 0;
  };

  void capture_entry(std::string_view name, EntryPointer entry, std::vector<Item>& items);
  void set_retained_bytes(Charge& charge, std::uint64_t bytes);
  /// Charges every unreleased item for its filter, after a flush.
  void charge_all_items();

  std::unordered_map<const StoredEntry*, Charge> charges_;
  // The sum over `charges_`.
  std::atomic<std::uint64_t> retained_bytes_ = 0;
  // The size of `flushed_`, if discards are tracked.
  std::atomic<std::uint64_t> flushed_bytes_ = 0;
  std::atomic<std::size_t> undo_record_count_ = 0;
  std::atomic<std::size_t> preserved_count_ = 0;
  OpenSnapshots& open_;
  // Null once every filter has been captured.
  const Registry* registry_;
  std::shared_ptr<const Registry> flushed_;
  // The filters with lower ids have been captured.
  FilterId next_id_{};
  std::vector<Item> preserved_items_;
  const std::uint32_t mark_;
  Request request_;
};

}  // namespace bloomsrv::engine
