#include "cli/io/held_claims.hpp"

#include <algorithm>
#include <boost/unordered/unordered_flat_set.hpp>

#include "operations/identity.hpp"

namespace bloomsrv::cli {
namespace {

using client::ClaimStatus;

struct ItemHashHasher {
  std::size_t operator()(const Hash& hash) const { return hash.low; }
};

/// Hashes `items` so that the spellings that are equal under `scheme.item_type` are equal. An item
/// that is invalid for the type, such as a decoded digest, is hashed as bytes.
std::vector<Hash> hash_for_comparison(std::span<const std::string_view> items,
                                      const KeyScheme& scheme) {
  std::vector<Hash> hashes(items.size());
  hash_items(items, scheme, hashes);
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (hashes[i] == invalid_item_hash) hashes[i] = hash_item(items[i], scheme.seed);
  }
  return hashes;
}

}  // namespace

void add_remote_items(client::RemoteFilter& filter, std::span<const std::string_view> items) {
  if (items.empty()) return;
  std::vector<Answer> answers(items.size());
  filter.send_batch(client::ItemOperation::add, items, true);
  filter.receive_answers(answers);
}

HeldClaims::HeldClaims(client::RemoteFilter& filter, ItemType item_type, std::chrono::seconds lease)
    : filter_(filter),
      key_scheme_{.seed = engine::make_random_seed(), .item_type = item_type},
      lease_(lease) {}

HeldClaims::~HeldClaims() {
  try {
    for (const Claim& claim : claims_) client::release_claim(filter_, claim.id);
  } catch (const std::exception&) {
    // The command reports the error that left the claims open.
  }
}

std::vector<ClaimStatus> HeldClaims::send_claim(Claim& claim,
                                                std::span<const std::string_view> items) {
  claim.renewal_time = Clock::now() + Clock::duration(lease_) / 3;
  return client::claim_items(filter_, claim.id, items, lease_);
}

std::vector<ClaimStatus> HeldClaims::open_claim(std::span<const std::string_view> items) {
  // The claim is listed first, since a request that fails may still have been applied.
  Claim& claim = claims_.emplace_back();
  claim.id = engine::format_id(engine::make_random_id());
  if (items.empty()) return {};
  std::vector<ClaimStatus> statuses;
  try {
    statuses = send_claim(claim, items);
  } catch (const client::ClaimOverMemoryLimit&) {
    claims_.pop_back();
    throw;
  }
  mark_own_items(items, statuses);
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (statuses[i] == ClaimStatus::claimed)
      claim.items.get_all().push_back(claim.items.store_copy(items[i]));
  }
  return statuses;
}

void HeldClaims::mark_own_items(std::span<const std::string_view> items,
                                std::span<ClaimStatus> statuses) const {
  std::vector<std::string_view> busy_items;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (statuses[i] == ClaimStatus::busy) busy_items.push_back(items[i]);
  }
  if (busy_items.empty()) return;
  const std::vector busy_hashes = hash_for_comparison(busy_items, key_scheme_);
  boost::unordered_flat_set<Hash, ItemHashHasher> foreign_hashes(busy_hashes.begin(),
                                                                 busy_hashes.end());
  for (const Claim& claim : claims_) {
    for (const Hash& hash : hash_for_comparison(claim.items.get_all(), key_scheme_))
      foreign_hashes.erase(hash);
  }
  auto hash = busy_hashes.begin();
  for (ClaimStatus& status : statuses) {
    if (status == ClaimStatus::busy && !foreign_hashes.contains(*hash++))
      status = ClaimStatus::duplicate;
  }
}

void HeldClaims::mark_printed(std::size_t item_count, std::uint64_t end_offset) {
  Claim& claim = claims_.back();
  claim.printed_count = item_count;
  claim.end_offset = end_offset;
  if (claim.items.get_all().empty()) claims_.pop_back();
}

void HeldClaims::complete_claims(std::uint64_t delivered_size) {
  for (; !claims_.empty() && claims_.front().end_offset <= delivered_size; claims_.pop_front()) {
    const Claim& claim = claims_.front();
    const std::span items = claim.items.get_all();
    add_remote_items(filter_, items.first(claim.printed_count));
    if (claim.printed_count != items.size()) client::release_claim(filter_, claim.id);
  }
}

void HeldClaims::renew_leases() {
  for (Claim& claim : claims_) {
    const std::span items = claim.items.get_all();
    if (!items.empty() && Clock::now() >= claim.renewal_time) send_claim(claim, items);
  }
}

}  // namespace bloomsrv::cli
