#pragma once

#include <list>

#include "client/claims.hpp"
#include "items/item_list.hpp"

namespace bloomsrv::cli {

/// The claims of this process whose rows are not delivered yet, oldest first. Calls throw the
/// exceptions of client::RemoteFilter.
class HeldClaims {
 public:
  /// `filter` must outlive this object. `item_type` is the filter's.
  HeldClaims(client::RemoteFilter& filter, ItemType item_type, std::chrono::seconds lease);
  /// Releases the remaining claims. If that fails, their leases expire instead.
  ~HeldClaims();
  HeldClaims(const HeldClaims&) = delete;
  HeldClaims& operator=(const HeldClaims&) = delete;

  /// Claims `items` under a new id, which becomes the newest claim even if it holds no item. An
  /// item that an older claim holds gets the status `duplicate` instead of `busy`.
  std::vector<client::ClaimStatus> open_claim(std::span<const std::string_view> items);
  /// Records that the rows of the newest claim's first `item_count` claimed items end at the output
  /// offset `end_offset`. Its other items are never added.
  void mark_printed(std::size_t item_count, std::uint64_t end_offset);

  /// Adds the printed items of each claim whose rows end within `delivered_size`, and releases its
  /// other items.
  void complete_claims(std::uint64_t delivered_size);
  /// Renews each lease of which a third has elapsed.
  void renew_leases();

  [[nodiscard]] std::size_t get_claim_count() const { return claims_.size(); }

 private:
  using Clock = std::chrono::steady_clock;

  struct Claim {
    std::string id;
    Clock::time_point renewal_time;
    /// Copies of the items whose status was `claimed`.
    items::ItemList items;
    std::size_t printed_count = 0;
    std::uint64_t end_offset = UINT64_MAX;
  };

  /// Claims `items` for `claim`, and schedules its next renewal.
  std::vector<client::ClaimStatus> send_claim(Claim& claim,
                                              std::span<const std::string_view> items);
  /// Changes `busy` to `duplicate` in `statuses` for each of `items` that `claims_` hold.
  void mark_own_items(std::span<const std::string_view> items,
                      std::span<client::ClaimStatus> statuses) const;

  client::RemoteFilter& filter_;
  const KeyScheme key_scheme_;
  const std::chrono::seconds lease_;
  std::list<Claim> claims_;
};

/// Adds `items` to `filter`, with retries. Sends nothing if `items` is empty.
void add_remote_items(client::RemoteFilter& filter, std::span<const std::string_view> items);

}  // namespace bloomsrv::cli
