#pragma once

#include <boost/unordered/unordered_flat_set.hpp>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "catalog/captured_claim.hpp"
#include "operations/claims.hpp"
#include "operations/operation_result.hpp"
#include "operations/stored_entry.hpp"

namespace bloomsrv::engine {

/// The items that one id holds in one filter.
struct Claim {
  StoredEntry* entry = nullptr;
  std::string_view id{};
  /// The elapsed time at which the lease ends.
  Time deadline = 0;
  std::shared_ptr<ClaimItems> items{};
  std::uint32_t open_item_count = 0;
  /// The claim's index in its table.
  std::uint32_t slot = 0;
  /// Whether a CapturedClaim may share `items`, which must then be copied before a write.
  bool is_captured = false;
};

/// The state that all the ClaimTables of a catalog share.
struct ClaimLedger {
  /// The order is equal on every replica, since it decides which claims a tick expires.
  struct DeadlineOrder {
    bool operator()(const Claim* left, const Claim* right) const {
      return std::tie(left->deadline, left->entry->id, left->id) <
             std::tie(right->deadline, right->entry->id, right->id);
    }
  };

  /// Every open claim.
  std::set<Claim*, DeadlineOrder> claims;
  /// The number of claims that have ended in each way.
  std::atomic<std::uint64_t> completed_count = 0;
  std::atomic<std::uint64_t> expired_count = 0;
  std::atomic<std::uint64_t> released_count = 0;
};

/// The open claims of one filter. Not thread-safe. It stays consistent after std::bad_alloc.
class ClaimTable {
 public:
  /// The memory that counts against the limit. It depends only on the open claims and items, so
  /// that a replay from a snapshot makes the same decisions. Part of the journal format.
  static constexpr std::uint64_t bytes_per_item = 32;
  static constexpr std::uint64_t bytes_per_claim = 512;
  static constexpr std::uint64_t bytes_per_table = 1024;

  ClaimTable(StoredEntry& entry, ClaimLedger& ledger)
      : entry_(entry), ledger_(ledger), index_(0, {}, {this}) {}
  ~ClaimTable();
  ClaimTable(const ClaimTable&) = delete;
  ClaimTable& operator=(const ClaimTable&) = delete;

  [[nodiscard]] bool is_empty() const { return claims_.empty(); }
  [[nodiscard]] std::size_t get_item_count() const { return index_.size(); }
  [[nodiscard]] std::uint64_t get_charged_bytes() const {
    return compute_charged_bytes(claims_.size(), index_.size());
  }

  struct Request {
    std::string_view id;
    std::span<const Hash> hashes;
    Time now;
    Time deadline;
  };

  /// Claims the items of `request` that are neither held nor in the filter, and renews the lease.
  /// `answers` has the filter's answers on entry, and ClaimAnswers after Status::ok. After another
  /// status nothing is claimed or renewed. The table may grow to `max_bytes`.
  Status claim_items(const Request& request, std::span<Answer> answers, std::uint64_t max_bytes);

  /// Ends the claim on each of `hashes` whose add has the answer 0 or 1.
  void complete_items(std::span<const Hash> hashes, std::span<const Answer> answers);

  /// Ends the claim `id`, and returns the number of items that it held at the time `now`.
  std::size_t release_claim(std::string_view id, Time now);
  void expire_claim(Claim& claim);

 private:
  /// Where the hash of an open item is.
  struct Location {
    /// Some bits of the hash, so that most comparisons and all rehashing read no claim.
    std::uint64_t tag : 28;
    std::uint64_t slot : 19;
    mutable std::uint64_t item_index : 17;

    bool operator==(const Location&) const = default;
  };
  static constexpr std::size_t max_item_index_count = 1 << 17;
  static_assert(max_claims_per_filter <= 1 << 19 && max_items_per_claim <= max_item_index_count);

  /// The key for finding an item's Location.
  struct TaggedHash {
    explicit TaggedHash(const Hash& item_hash);

    const Hash& hash;
    std::uint64_t tag;
  };

  struct TagHasher {
    using is_transparent = void;
    using is_avalanching = void;
    std::size_t operator()(const auto& key) const { return key.tag * 0x9e3779b97f4a7c15; }
  };

  struct LocationEqual {
    using is_transparent = void;
    bool operator()(const Location& left, const Location& right) const { return left == right; }
    bool operator()(const TaggedHash& key, const Location& location) const {
      return key.tag == location.tag &&
             key.hash == table->slots_[location.slot]->items->hashes[location.item_index];
    }
    const ClaimTable* table;
  };

  static std::uint64_t compute_charged_bytes(std::size_t claim_count, std::size_t item_count) {
    return claim_count == 0
               ? 0
               : bytes_per_table + claim_count * bytes_per_claim + item_count * bytes_per_item;
  }
  static Location make_location(const Claim& claim, const Hash& hash, std::size_t item_index);

  /// Return the claim with `id`, or the one that holds `hash`, or null. They expire a claim whose
  /// lease has ended by `now`.
  Claim* find_claim(std::string_view id, Time now);
  Claim* find_holder(const Hash& hash, Time now);
  Claim* expire_if_due(Claim& claim, Time now);

  /// Sets the ClaimAnswer of each item, except that a free item gets 0. Returns the number of
  /// those.
  std::size_t classify_items(const Request& request, const Claim* own_claim,
                             std::span<Answer> answers);
  Claim& insert_claim(std::string_view id, Time deadline);
  void extend_lease(Claim& claim, Time deadline);
  void insert_free_items(Claim& claim, std::span<const Hash> hashes, std::span<Answer> answers,
                         std::size_t free_count);
  /// Drops the completed items from `claim.items`.
  void compact_items(Claim& claim);
  void erase_claim(Claim& claim);
  void shrink_index();

  StoredEntry& entry_;
  ClaimLedger& ledger_;
  std::map<std::string, Claim, std::less<>> claims_;
  // Indexed by `Claim::slot`. The elements at `free_slots_` are null.
  std::vector<Claim*> slots_;
  std::vector<std::uint32_t> free_slots_;
  boost::unordered_flat_set<Location, TagHasher, LocationEqual> index_;
};

}  // namespace bloomsrv::engine
