#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <variant>

#include "operations/clock.hpp"
#include "operations/filter_names.hpp"
#include "operations/item_options.hpp"

// Every write, from any protocol, is one of these values. Ids and seeds are chosen beforehand, so
// applying the same mutations in the same order always gives the same state. A mutation does not
// own its names and hashes, which must outlive it.
namespace bloomsrv::engine {

class MemoryReservation;

/// Creates an empty filter, unless `name` is in use.
struct Create {
  [[nodiscard]] FilterNames get_names() const { return FilterNames(name); }

  std::string_view name;
  FilterId id{};
  Settings settings;
  /// Positive, or std::nullopt for a filter that never expires.
  std::optional<std::chrono::milliseconds> ttl{};
};

/// The filter that an ItemMutation creates if its name is not in use.
struct FilterSpec {
  FilterId id{};
  Settings settings;
  /// As in Create.
  std::optional<std::chrono::milliseconds> ttl{};
};

/// The hashes of an operation's items under one key scheme.
struct HashedItems {
  KeyScheme scheme;
  std::span<const Hash> hashes;
};

/// The kinds that a Redis command works on: BF.* or CF.*. The values are stored.
enum class Family : std::uint8_t { any, bloom, cuckoo };

inline Family get_family(Kind kind) {
  return kind == Kind::cuckoo ? Family::cuckoo : Family::bloom;
}
inline bool is_in_family(Family family, const Filter& filter) {
  return family == Family::any || family == get_family(filter.kind());
}

/// Adds, removes or claims items. No other mutation has items.
struct ItemMutation {
  /// The values are stored.
  enum class Action : std::uint8_t { add, add_if_absent, remove, claim };

  [[nodiscard]] FilterNames get_names() const { return FilterNames(name); }

  /// Returns the hashes under `scheme`, or null if the items were not hashed with it.
  [[nodiscard]] const HashedItems* find_hashes(const KeyScheme& scheme) const {
    for (const HashedItems& hashed : items) {
      if (hashed.scheme == scheme) return &hashed;
    }
    return nullptr;
  }

  std::string_view name;
  std::optional<FilterSpec> if_missing{};
  /// The items under each key scheme that the filter can have when this is applied. ItemHasher sets
  /// it.
  std::span<const HashedItems> items{};
  Action action = Action::add;
  Family family = Family::any;
  ItemOptions options{};
  /// Only for Action::claim, which takes all its free items or none, and gives ClaimAnswers.
  std::uint32_t lease_ms = 0;
  std::string_view claim_id{};
};

/// Ends a claim, and sets `processed_item_count` to the number of items that it held.
struct ReleaseClaim {
  [[nodiscard]] FilterNames get_names() const { return FilterNames(name); }

  std::string_view name;
  std::string_view claim_id;
};

/// Removes all items from a filter.
struct Clear {
  [[nodiscard]] FilterNames get_names() const { return FilterNames(name); }

  std::string_view name;
};

/// Makes the next ItemMutation of a filter change its version, even if that changes no item. A
/// conditional Import then cannot drop an item whose add found it present. Only that one mutation
/// is journaled in addition, so a watch needs no expiry.
struct Watch {
  [[nodiscard]] FilterNames get_names() const { return FilterNames(name); }

  std::string_view name;
};

/// Deletes one filter.
struct Delete {
  [[nodiscard]] FilterNames get_names() const {
    return fallback_id ? FilterNames(name).with_unnamed() : FilterNames(name);
  }

  std::string_view name;
  /// The filter to delete if `name` is not in use.
  std::optional<FilterId> fallback_id{};
  /// A filter whose name does not start with `prefix` counts as missing.
  std::string_view prefix{};
};

/// Deletes every filter whose name starts with `prefix`, and sets `details->filter_count`.
struct DeleteAll {
  [[nodiscard]] static FilterNames get_names() { return FilterNames().with_unnamed(); }

  std::string_view prefix{};
};

/// Sets the memory limit that decides which later mutations succeed.
struct SetMemoryLimit {
  [[nodiscard]] static FilterNames get_names() { return {}; }

  std::uint64_t bytes = 0;
};

/// Advances the catalog's time, which nothing else does. Each journal frame starts with one.
struct Tick {
  [[nodiscard]] static FilterNames get_names() { return {}; }

  /// Elapsed time.
  Time now = 0;
  /// Memory that running imports and merges have reserved. Filters cannot be created in it or grow
  /// into it until the next tick.
  std::uint64_t reserved_bytes = 0;
  Rules rules = Rules::current;
};

/// Gives the catalog a new clock reading.
struct ClockUpdate {
  /// The values are stored.
  enum class Cause : std::uint8_t {
    /// The wall clock has stepped, and may be wrong.
    step,
    /// The server has started with an unconfirmed wall clock, and has not counted its downtime.
    reboot,
    /// The wall clock is synchronized, or has been steady.
    confirmation
  };

  [[nodiscard]] static FilterNames get_names() { return {}; }

  ClockReading reading{};
  Cause cause = Cause::confirmation;
};

/// Applies the next increment of the BulkMutation, if there is one.
struct ResumeBulk {
  /// The `max_filter_count` that completes the BulkMutation.
  static constexpr std::uint32_t unlimited = UINT32_MAX;

  [[nodiscard]] static FilterNames get_names() { return {}; }

  /// The size of the increment. The default takes about 5 ms.
  std::uint32_t max_filter_count = 1500;
};

/// The expiry of a filter that never expires.
struct NoExpiry {};

/// An expiry on the wall clock.
struct ExpiryDate {
  /// Since the Unix epoch.
  std::chrono::milliseconds date{};
  /// Whether the expiry moves with later steps of the wall clock. False only in format 2.
  bool follows_clock = true;
};

/// Sets or removes a filter's expiry. An expiry that is not in the future deletes the filter.
struct Expire {
  /// Redis's NX, XX, GT and LT. NoExpiry counts as later than any time. The values are stored.
  enum Conditions : std::uint8_t { if_none = 1, if_any = 2, if_later = 4, if_sooner = 8 };
  /// A duration counts from the tick before the mutation.
  using Expiry = std::variant<NoExpiry, std::chrono::milliseconds, ExpiryDate>;

  [[nodiscard]] FilterNames get_names() const { return FilterNames(name); }

  std::string_view name;
  Expiry expiry{};
  /// A set of Conditions that must all hold. Otherwise the result is Status::unchanged.
  std::uint8_t conditions = 0;
};

/// Moves a filter from `name` to `to`.
struct Rename {
  [[nodiscard]] FilterNames get_names() const { return {name, to}; }

  std::string_view name;
  std::string_view to;
  /// Whether a filter called `to` is replaced. Otherwise the result is Status::name_in_use.
  bool replace = false;
};

/// Gives Status::name_in_use if a filter has `name`. It changes nothing, and is a mutation so that
/// it is ordered with the writes of all replicas.
struct CheckNameFree {
  [[nodiscard]] FilterNames get_names() const { return FilterNames(name); }

  std::string_view name;
};

/// Adds the items of the filter `from` to the filter `name`.
struct Merge {
  [[nodiscard]] FilterNames get_names() const { return {name, from}; }

  std::string_view name;
  std::string_view from;
  /// A precomputed union. It is optional, and is not journaled.
  std::shared_ptr<MergeDraft> draft{};
};

/// The location of a filter file or a backup within a store's files.
struct Extent {
  std::uint64_t file = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::uint64_t checksum = 0;
};

/// Installs all of its filters or none. A merge that fails omits only its own filter.
struct Import {
  /// What happens to a filter whose name is in use. The values are stored.
  enum class IfPresent : std::uint8_t { reject, replace, merge };

  [[nodiscard]] FilterNames get_names() const { return FilterNames(staged_filters.get()); }

  /// The id of the first filter. The other ids count up from it.
  FilterId id{};
  IfPresent if_present = IfPresent::reject;
  /// Not journaled. A replay leaves it null if the filters cannot fit in memory.
  std::shared_ptr<StagedFilters> staged_filters{};
  /// Where the store has written the filters, as a backup.
  Extent extent{};
  /// In format 1 the extent holds one filter file, and this is the filter's name.
  std::string_view bare_name{};
  /// Whether the client sent a backup. Only the audit log uses it.
  bool is_restore = false;
  /// Whether a filter that replaces another inherits its expiry, and ignores
  /// `StagedFilter::ttl_ms`.
  bool keeps_expiry = false;
  /// Whether the target of a merge takes `StagedFilter::ttl_ms` if it has no expiry, unless it has
  /// EntryFlag::is_persistent.
  bool adopts_expiry = false;
  /// Preconditions on every name: that a filter has it, and that this is the filter's
  /// `StoredEntry::get_version`. The result is Status::precondition_failed if either is false.
  bool must_exist = false;
  std::optional<std::uint64_t> expected_version{};
  /// The memory that is reserved for the filters, if any. It is released when a BulkMutation takes
  /// over their accounting.
  MemoryReservation* reservation = nullptr;
};

using Mutation =
    std::variant<Create, ItemMutation, Clear, Delete, DeleteAll, SetMemoryLimit, Tick, ClockUpdate,
                 Expire, Rename, CheckNameFree, Merge, Import, Watch, ResumeBulk, ReleaseClaim>;

/// Returns whether `mutation`, which may be null, claims items.
inline bool is_claim(const Mutation* mutation) {
  const auto* const item_mutation = std::get_if<ItemMutation>(mutation);
  return item_mutation != nullptr && item_mutation->action == ItemMutation::Action::claim;
}

}  // namespace bloomsrv::engine
