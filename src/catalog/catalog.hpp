#pragma once

#include <cstdint>
#include <span>

#include "catalog/bulk_mutation.hpp"
#include "catalog/catalog_snapshot.hpp"
#include "catalog/claims.hpp"
#include "catalog/deadlines.hpp"
#include "catalog/transaction_isolation.hpp"
#include "util/mutex.hpp"

namespace bloomsrv::engine {

/// The server's whole state. Once it is loaded, only `apply` changes it.
///
/// Any thread may read it. Adds, removes, and ticks that find nothing due, may be applied
/// concurrently. Every other mutation must be applied exclusively, except that adds to other
/// filters that take no memory may overlap a claim.
class Catalog {
 public:
  explicit Catalog(const CatalogState& state = {}) { reset(state); }

  enum class Mode {
    apply,
    /// As `apply`, but a mutation to many filters begins a BulkMutation and gives
    /// Status::in_progress.
    apply_incrementally,
    /// Changes nothing, and so counts as a read. A mutation that would change something gives
    /// Status::has_effect.
    dry_run
  };

  /// Applies `mutation`. `answers` has one element for each item of an ItemMutation. Throws
  /// std::bad_alloc if the system has no memory for what the budget allows.
  OperationResult apply(const Mutation& mutation, std::span<Answer> answers = {},
                        Mode mode = Mode::apply);

  /// Completes the BulkMutation if `mutation` conflicts with it. Call this with every mutation of a
  /// record before checking the record's key schemes or applying any of it.
  void complete_conflicting_bulk(const Mutation& mutation);
  [[nodiscard]] bool has_bulk_mutation() const { return has_bulk_; }
  /// Returns the BulkMutation in progress, or null.
  [[nodiscard]] std::shared_ptr<BulkMutation> get_bulk_mutation() const {
    if (!has_bulk_) return nullptr;
    const MutexLock lock(bulk_mutex_);
    return bulk_;
  }
  /// The memory of the filters that the BulkMutation has yet to install.
  [[nodiscard]] std::uint64_t get_uninstalled_bytes() const { return uninstalled_bytes_; }

  [[nodiscard]] TransactionIsolation& get_isolation() { return isolation_; }

  /// Returns the filter `name`, or null if there is none or it had expired by the latest tick.
  [[nodiscard]] EntryPointer find(std::string_view name) const;
  [[nodiscard]] bool has_expired(const Entry& entry) const { return entry.expires_at <= now_; }

  /// Computes the memory use after each filter of an Import, in order. `apply` rejects an Import
  /// for which `try_reserve` returns false.
  class ImportBudget {
   public:
    ImportBudget(const Catalog& catalog, Import::IfPresent if_present);
    /// Call before each filter.
    void begin_filter(std::string_view name);
    /// Counts `bytes`. Returns false if the total exceeds the memory limit, or if a name is in use
    /// under IfPresent::reject.
    bool try_reserve(std::uint64_t bytes);
    /// Returns the memory of all filters after those counted so far are installed.
    [[nodiscard]] std::uint64_t get_used_bytes() const { return used_bytes_; }

   private:
    const Catalog& catalog_;
    const Import::IfPresent if_present_;
    std::uint64_t used_bytes_;
    bool is_rejected_ = false;
  };

  /// Removes all filters and sets `state`. It first increments the generation, so that a listing
  /// can detect it.
  void reset(const CatalogState& state);
  [[nodiscard]] std::uint64_t get_generation() const { return generation_; }

  /// Inserts a filter from a stored snapshot. Throws FormatError if its name or id is in use.
  void restore_filter(std::string_view name, const EntryPointer& entry);
  /// Inserts a claim from a stored snapshot, after its filter. Throws FormatError if it is invalid.
  void restore_claim(const FilterId& filter_id, std::string_view id, Time deadline,
                     std::span<const Hash> hashes);

  /// REQUIRES: no mutation or BulkMutation is in progress. `take_snapshot` is for a stored
  /// snapshot. It also captures the claims, and resets `get_changed_bytes`.
  std::shared_ptr<CatalogSnapshot> take_snapshot(CatalogSnapshot::Request request);
  std::shared_ptr<CatalogSnapshot> take_backup_snapshot(CatalogSnapshot::Request request);

  [[nodiscard]] const Registry& get_registry() const { return registry_; }
  [[nodiscard]] std::uint64_t get_used_bytes() const { return budget_.used(); }
  [[nodiscard]] std::uint64_t get_max_memory() const { return max_memory_; }
  [[nodiscard]] KeyScheme get_default_scheme() const { return {HashFunction::xxh3, default_seed_}; }
  /// Whether any filter has another key scheme than the default.
  [[nodiscard]] bool has_other_schemes() const { return other_scheme_count_ != 0; }
  /// Returns an upper bound on the number of layers of any filter.
  [[nodiscard]] std::size_t get_max_layer_count() const { return max_layer_count_; }

  /// Returns the elapsed time of the latest tick.
  [[nodiscard]] Time get_time() const { return now_; }
  /// Returns the earliest deadline of any filter, or `never`.
  [[nodiscard]] Time get_next_deadline() const { return deadlines_.get_next_deadline(); }
  /// Returns the earliest deadline of any filter or claim, or `never`.
  [[nodiscard]] Time get_next_tick_time() const {
    return std::min(get_next_deadline(), claims_.get_next_deadline());
  }
  /// Converts `expires_at`, which was read from `entry`, to a time on the wall clock.
  [[nodiscard]] Time get_expiry_date(const StoredEntry& entry, Time expires_at) const {
    return expires_at + (entry.has_flag(EntryFlag::expiry_is_date) ? date_offset_ : wall_offset_);
  }
  /// Returns the number of filters that will expire, or whose items will.
  [[nodiscard]] std::size_t count_deadlines() const { return deadlines_.size(); }

  [[nodiscard]] const Claims& get_claims() const { return claims_; }

  // These are for the thread that applies mutations.

  void reset_claim_counters() { claims_.reset_counters(); }
  [[nodiscard]] Rules get_rules() const { return rules_; }
  [[nodiscard]] const ClockState& get_clock_state() const { return clock_; }
  /// Returns the total memory of all filters that were ever cleared, merged into or deleted.
  [[nodiscard]] std::uint64_t get_discarded_bytes() const { return discarded_bytes_; }
  /// Returns the memory of the claims, and of the filters that have changed since the last stored
  /// snapshot.
  [[nodiscard]] std::uint64_t get_changed_bytes() const {
    return get_used_bytes() - std::min(get_used_bytes(), unchanged_bytes_.load());
  }

 private:
  class MutationApplier;

  /// Lets open snapshots capture `entry`. Call it before changing a filter, its name or its expiry.
  void preserve_before_write(std::string_view name, const EntryPointer& entry);
  /// Updates the counters and deadlines for a filter that has just entered the registry.
  void register_entry(std::string_view name, StoredEntry& entry);
  /// Reverses `register_entry`.
  void unregister_entry(std::string_view name, StoredEntry& entry);
  /// Reports discarded filter memory to the open snapshots, which may retain it.
  void charge_open_snapshots(const StoredEntry& entry, CatalogSnapshot::Discard discard);
  void remove_entry(std::string_view name, const EntryPointer& entry);
  void remove_all();
  /// Removes up to `max_count` filters whose names start with `prefix`. Returns whether none is
  /// left.
  bool remove_prefix(std::string_view prefix, std::size_t max_count = SIZE_MAX);

  /// Counts `name` against the memory limit.
  void charge_name(std::string_view name);
  void release_name(std::string_view name);
  [[nodiscard]] std::uint64_t get_charged_name_bytes(std::string_view name) const;
  void update_max_layer_count(const Filter& filter);
  /// Returns the `snapshot_mark` of a filter that has changed since the latest snapshot.
  [[nodiscard]] std::uint32_t get_changed_mark() const { return 2 * snapshot_count_ + 1; }

  /// Null ends the BulkMutation.
  void set_bulk_mutation(std::shared_ptr<BulkMutation> bulk);

  // These are in catalog_clock.cpp.
  void set_clock_state(const ClockState& state);
  /// Stores the clocks' reading, shifts dates after a step of the wall clock, and begins or applies
  /// the downtime of a reboot.
  void update_clock(const ClockUpdate& update);
  /// Calls `modify` with each filter that has a deadline and passes `is_selected`.
  template <typename Predicate, typename Modify>
  void modify_deadlines(Predicate is_selected, Modify modify);
  /// Adds `shift` to each expiry that is a date.
  void shift_dates(Time shift);
  /// Flags the relative expiries and the windows that `apply_downtime` will age.
  void mark_filters_for_downtime();
  /// Ages by `duration` the expiries and window items from before the elapsed time `start`.
  void apply_downtime(Time start, Time duration);

  void apply_tick(const Tick& tick);
  /// Switches to the current rules, at the first tick that is not in format 1.
  void upgrade_from_format_1();
  void update_budget_limit();

  std::atomic<std::uint64_t> generation_ = 0;
  std::atomic<std::uint64_t> default_seed_ = 0;
  std::atomic<std::uint64_t> max_memory_ = 0;
  std::atomic<std::uint64_t> reserved_bytes_ = 0;
  std::atomic<Time> now_ = 0;
  std::atomic<Rules> rules_ = Rules::current;
  ClockState clock_;
  // Copies of the offsets in `clock_`, for other threads.
  std::atomic<Time> wall_offset_ = 0;
  std::atomic<Time> date_offset_ = 0;

  MemoryBudget budget_;
  Registry registry_{SIZE_MAX};
  Deadlines deadlines_;
  // Declared after `registry_`, because it refers to the filters.
  Claims claims_{budget_};
  TransactionIsolation isolation_;

  mutable Mutex bulk_mutex_;
  std::shared_ptr<BulkMutation> bulk_ GUARDED_BY(bulk_mutex_);
  std::atomic<bool> has_bulk_ = false;
  std::atomic<std::uint64_t> uninstalled_bytes_ = 0;

  OpenSnapshots open_snapshots_;
  std::uint32_t snapshot_count_ = 0;
  // The number of the latest CatalogSnapshot that `take_snapshot` made.
  std::uint32_t last_stored_snapshot_ = 0;

  std::atomic<std::size_t> other_scheme_count_ = 0;
  std::atomic<std::size_t> max_layer_count_ = 1;
  std::atomic<std::uint64_t> discarded_bytes_ = 0;
  std::atomic<std::uint64_t> unchanged_bytes_ = 0;
};

}  // namespace bloomsrv::engine
