#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "catalog/captured_claim.hpp"
#include "operations/operation_result.hpp"
#include "operations/stored_entry.hpp"
#include "util/mutex.hpp"

namespace bloomsrv::engine {

class ClaimTable;

/// The totals over all filters, for metrics.
struct ClaimStats {
  std::uint64_t open_count = 0;
  std::uint64_t item_count = 0;
  /// The claims whose items were all added, whose lease ended, and that a client released.
  std::uint64_t completed_count = 0;
  std::uint64_t expired_count = 0;
  std::uint64_t released_count = 0;
};

/// The claims of all filters, with their leases and their share of the memory budget. A filter with
/// no claims has no state here, and `StoredEntry::has_claims` tells without a lock. Thread-safe.
class Claims {
 public:
  explicit Claims(MemoryBudget& budget);
  ~Claims();

  /// Sets each of `answers` to a ClaimAnswer, or claims nothing and returns why. REQUIRES: no other
  /// thread is reserving from the budget.
  Status claim_items(StoredEntry& entry, std::string_view id, std::span<const Hash> hashes,
                     std::span<Answer> answers, Time now, Time lease_ms);
  /// Ends the claims on those of `hashes` that an add has accepted, according to its `answers`.
  void complete_items(StoredEntry& entry, std::span<const Hash> hashes,
                      std::span<const Answer> answers);
  /// Returns the number of items that the claim `id` held.
  std::size_t release_claim(StoredEntry& entry, std::string_view id, Time now);
  /// Expires a bounded number of the claims whose lease has ended by `now`.
  void expire_due_claims(Time now);

  /// Call when the filter is cleared or leaves the registry.
  void drop_claims(StoredEntry& entry);
  /// Drops every claim. REQUIRES: their filters still exist.
  void clear();

  [[nodiscard]] std::vector<CapturedClaim> capture_claims();
  /// Inserts a claim from a stored snapshot, even past the memory limit. Throws FormatError if it
  /// is invalid or conflicts with another.
  void restore_claim(StoredEntry& entry, std::string_view id, Time deadline,
                     std::span<const Hash> hashes);

  /// Returns when the first lease ends, or `never`.
  [[nodiscard]] Time get_next_deadline() const { return next_deadline_; }
  [[nodiscard]] std::uint64_t get_charged_bytes() const { return charged_bytes_; }
  [[nodiscard]] ClaimStats get_stats() const;
  /// Zeroes the counts of claims that have ended.
  void reset_counters();

 private:
  // Defined in claims.cpp, so that the catalog's users do not compile the tables.
  struct State;

  /// Calls `update` with the filter's table, and then updates the budget and the totals.
  template <typename Update>
  void update_table(StoredEntry& entry, Update update) REQUIRES(mutex_);
  void erase_table(StoredEntry& entry) REQUIRES(mutex_);
  void publish_ledger() REQUIRES(mutex_);

  MemoryBudget& budget_;
  Mutex mutex_;
  // `mutex_` guards all of it but the atomic counters.
  const std::unique_ptr<State> state_;
  std::atomic<Time> next_deadline_ = never;
  std::atomic<std::uint64_t> claim_count_ = 0;
  std::atomic<std::uint64_t> item_count_ = 0;
  std::atomic<std::uint64_t> charged_bytes_ = 0;
};

}  // namespace bloomsrv::engine
