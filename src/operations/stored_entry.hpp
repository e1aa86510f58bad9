#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "bloomsrv/registry.hpp"
#include "core/filter_internals.hpp"
#include "core/format/bytes.hpp"
#include "core/registry/name_hash.hpp"

namespace bloomsrv::engine {

/// The boolean state of a StoredEntry. The values are stored.
enum class EntryFlag : std::uint8_t {
  /// The expiry was given as a date, and moves when the wall clock steps.
  expiry_is_date = 1,
  /// The expiry was set before a downtime that has not been counted yet.
  expiry_awaits_downtime = 2,
  /// The same for the items of a window.
  items_await_downtime = 4,
  /// A client has asked for no expiry, and none has been set since.
  is_persistent = 8,
  /// The next ItemMutation changes the version, even if it changes no item. See Watch.
  is_watched = 16,
};

/// The bytes that `name` counts against the memory limit. A filter's fixed cost covers the
/// first 48.
inline std::uint64_t get_name_cost(std::string_view name) {
  return name.size() - std::min<std::size_t>(name.size(), 48);
}

/// A filter in a catalog's registry, with the catalog's own bookkeeping.
struct StoredEntry : Entry {
  using Entry::Entry;

  /// Returns when the filter expires or items of its window next expire, or `never`.
  [[nodiscard]] Time get_deadline() const {
    return std::min(expires_at.load(), filter.next_expiry());
  }

  [[nodiscard]] bool has_flag(EntryFlag flag) const {
    return (flags & std::to_underlying(flag)) != 0;
  }
  void set_flag(EntryFlag flag, bool is_set) {
    is_set ? flags |= std::to_underlying(flag) : flags &= ~std::to_underlying(flag);
  }

  /// Replaces the expiry with `elapsed_time`, which no earlier downtime shortens.
  void set_expiry(Time elapsed_time, bool is_date = false) {
    expires_at = elapsed_time;
    set_flag(EntryFlag::expiry_is_date, is_date);
    set_flag(EntryFlag::expiry_awaits_downtime, false);
    if (elapsed_time != never) set_flag(EntryFlag::is_persistent, false);
  }

  /// Identifies this filter with its current items. It is equal on every replica and after a
  /// restart, and differs between filters because it includes `id`.
  [[nodiscard]] std::uint64_t get_version() const {
    return compute_checksum({reinterpret_cast<const char*>(id.data()), id.size()}, mutation_count);
  }

  /// The number of mutations that added, renewed, removed, cleared or merged items. Unlike
  /// `FilterInternals::get_revision`, it is stored in snapshots and does not count a window's
  /// expirations.
  std::atomic<std::uint32_t> mutation_count = 0;

  /// Twice the number of the latest CatalogSnapshot when the filter was created or last changed,
  /// plus 1 unless it is unchanged since it was loaded from a stored snapshot.
  std::atomic<std::uint32_t> snapshot_mark = 0;

  /// The index of the filter in the heap of Deadlines, or `no_deadline`.
  static constexpr std::uint32_t no_deadline = UINT32_MAX;
  std::uint32_t deadline_index = no_deadline;

  /// A set of EntryFlag values.
  std::atomic<std::uint8_t> flags = 0;

  /// Whether the catalog's Claims has any for this filter.
  std::atomic<bool> has_claims = false;
};

using EntryPointer = std::shared_ptr<StoredEntry>;

/// REQUIRES: `entry` is null or came from a catalog's registry.
inline EntryPointer to_stored_entry(std::shared_ptr<Entry> entry) {
  return std::static_pointer_cast<StoredEntry>(std::move(entry));
}

}  // namespace bloomsrv::engine
