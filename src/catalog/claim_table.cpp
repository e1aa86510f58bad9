#include "catalog/claim_table.hpp"

#include <algorithm>
#include <bit>
#include <cassert>

#include "operations/identity.hpp"
#include "util/huge_pages.hpp"

namespace bloomsrv::engine {
namespace {

// A client can know a filter's seed, and could choose items whose hashes share any fixed bits.
const Hash tag_multipliers{make_random_seed() | 1, make_random_seed() | 1};

struct ItemHashMixer {
  std::size_t operator()(const Hash& hash) const {
    return hash.low * tag_multipliers.low + hash.high * tag_multipliers.high;
  }
};

ClaimItems& get_writable_items(Claim& claim) {
  if (claim.is_captured) {
    claim.items = std::make_shared<ClaimItems>(*claim.items);
    claim.is_captured = false;
  }
  return *claim.items;
}

}  // namespace

ClaimTable::TaggedHash::TaggedHash(const Hash& item_hash)
    : hash(item_hash), tag(ItemHashMixer()(item_hash) >> 36) {}

ClaimTable::Location ClaimTable::make_location(const Claim& claim, const Hash& hash,
                                               std::size_t item_index) {
  return {TaggedHash(hash).tag, claim.slot, item_index};
}

ClaimTable::~ClaimTable() {
  for (auto& [id, claim] : claims_) ledger_.claims.erase(&claim);
}

Status ClaimTable::claim_items(const Request& request, std::span<Answer> answers,
                               std::uint64_t max_bytes) {
  Claim* claim = find_claim(request.id, request.now);
  const std::size_t free_count = classify_items(request, claim, answers);
  if (free_count != 0) {
    const std::size_t claim_count = claims_.size() + (claim == nullptr ? 1 : 0);
    const std::size_t item_count = index_.size() + free_count;
    if (free_count + (claim != nullptr ? claim->open_item_count : 0) > max_items_per_claim)
      return Status::claim_too_large;
    if (claim_count > max_claims_per_filter || item_count > max_claimed_items_per_filter)
      return Status::too_many_claims;
    if (compute_charged_bytes(claim_count, item_count) > max_bytes)
      return Status::over_memory_limit;
    if (claim == nullptr) claim = &insert_claim(request.id, request.deadline);
    insert_free_items(*claim, request.hashes, answers, free_count);
  }
  if (claim != nullptr) extend_lease(*claim, request.deadline);
  return Status::ok;
}

std::size_t ClaimTable::classify_items(const Request& request, const Claim* own_claim,
                                       std::span<Answer> answers) {
  boost::unordered_flat_set<Hash, ItemHashMixer> distinct_hashes;
  distinct_hashes.reserve(answers.size());
  std::size_t free_count = 0;
  for (std::size_t i = 0; i < answers.size(); ++i) {
    if (!distinct_hashes.insert(request.hashes[i]).second) {
      answers[i] = duplicate_answer;
    } else if (const Claim* const holder = find_holder(request.hashes[i], request.now)) {
      // This overrides the filter, which may have a false positive for the item by now.
      answers[i] = holder == own_claim ? claimed_answer : busy_answer;
    } else if (answers[i] != 0) {
      answers[i] = seen_answer;
    } else {
      ++free_count;
    }
  }
  return free_count;
}

Claim* ClaimTable::find_claim(std::string_view id, Time now) {
  const auto found = claims_.find(id);
  return found == claims_.end() ? nullptr : expire_if_due(found->second, now);
}

Claim* ClaimTable::find_holder(const Hash& hash, Time now) {
  const auto found = index_.find(TaggedHash(hash));
  return found == index_.end() ? nullptr : expire_if_due(*slots_[found->slot], now);
}

Claim* ClaimTable::expire_if_due(Claim& claim, Time now) {
  if (claim.deadline > now) return &claim;
  expire_claim(claim);
  return nullptr;
}

Claim& ClaimTable::insert_claim(std::string_view id, Time deadline) {
  if (free_slots_.empty()) {
    // With this capacity, `erase_claim` allocates nothing.
    slots_.reserve(std::bit_ceil(slots_.size() + 1));
    free_slots_.reserve(slots_.capacity());
    free_slots_.push_back(static_cast<std::uint32_t>(slots_.size()));
    slots_.push_back(nullptr);
  }
  const auto position = claims_
                            .emplace(id, Claim{.entry = &entry_,
                                               .deadline = deadline,
                                               .items = std::make_shared<ClaimItems>(),
                                               .slot = free_slots_.back()})
                            .first;
  Claim& claim = position->second;
  claim.id = position->first;
  try {
    ledger_.claims.insert(&claim);
  } catch (const std::bad_alloc&) {
    claims_.erase(position);
    throw;
  }
  free_slots_.pop_back();
  slots_[claim.slot] = &claim;
  return claim;
}

/// It never shortens a lease, so that a delayed request cannot undo a later renewal.
void ClaimTable::extend_lease(Claim& claim, Time deadline) {
  if (deadline <= claim.deadline) return;
  auto node = ledger_.claims.extract(&claim);
  claim.deadline = deadline;
  ledger_.claims.insert(std::move(node));
}

void ClaimTable::insert_free_items(Claim& claim, std::span<const Hash> hashes,
                                   std::span<Answer> answers, std::size_t free_count) try {
  if (claim.items->hashes.size() + free_count > max_item_index_count) compact_items(claim);
  ClaimItems& items = get_writable_items(claim);
  reserve_additional(items.hashes, free_count);
  items.is_open.resize(items.hashes.size() + free_count, true);
  // An unconditional `reserve` could also shrink the index.
  if (index_.size() + free_count > index_.max_load()) index_.reserve(index_.size() + free_count);
  for (std::size_t i = 0; i < answers.size(); ++i) {
    if (answers[i] != 0) continue;
    index_.insert(make_location(claim, hashes[i], items.hashes.size()));
    items.hashes.push_back(hashes[i]);
    ++claim.open_item_count;
    answers[i] = claimed_answer;
  }
} catch (const std::bad_alloc&) {
  if (claim.open_item_count == 0) erase_claim(claim);
  throw;
}

void ClaimTable::complete_items(std::span<const Hash> hashes, std::span<const Answer> answers) {
  // Compaction waits for the end, since most adds complete a whole claim.
  std::vector<std::uint32_t> sparse_slots;
  for (std::size_t i = 0; i < hashes.size(); ++i) {
    if (answers[i] > 1) continue;
    const auto found = index_.find(TaggedHash(hashes[i]));
    if (found == index_.end()) continue;
    Claim& claim = *slots_[found->slot];
    get_writable_items(claim).is_open[found->item_index] = false;
    index_.erase(found);
    if (--claim.open_item_count == 0) {
      erase_claim(claim);
      ++ledger_.completed_count;
    } else if (claim.open_item_count == claim.items->hashes.size() / 2) {
      sparse_slots.push_back(claim.slot);
    }
  }
  for (const std::uint32_t slot : sparse_slots) {
    if (slots_[slot] != nullptr) compact_items(*slots_[slot]);
  }
  shrink_index();
}

void ClaimTable::compact_items(Claim& claim) {
  auto compacted = std::make_shared<ClaimItems>();
  compacted->hashes.reserve(claim.open_item_count);
  compacted->is_open.assign(claim.open_item_count, true);
  claim.items->for_each_open([&](const Hash& hash, std::size_t index) {
    index_.find(make_location(claim, hash, index))->item_index = compacted->hashes.size();
    compacted->hashes.push_back(hash);
  });
  claim.items = std::move(compacted);
  claim.is_captured = false;
}

std::size_t ClaimTable::release_claim(std::string_view id, Time now) {
  Claim* const claim = find_claim(id, now);
  if (claim == nullptr) return 0;
  const std::size_t item_count = claim->open_item_count;
  erase_claim(*claim);
  ++ledger_.released_count;
  shrink_index();
  return item_count;
}

void ClaimTable::expire_claim(Claim& claim) {
  erase_claim(claim);
  ++ledger_.expired_count;
  shrink_index();
}

void ClaimTable::erase_claim(Claim& claim) {
  if (claim.open_item_count != 0) {
    claim.items->for_each_open([&](const Hash& hash, std::size_t index) {
      index_.erase(make_location(claim, hash, index));
    });
  }
  ledger_.claims.erase(&claim);
  slots_[claim.slot] = nullptr;
  free_slots_.push_back(claim.slot);
  claims_.erase(claims_.find(claim.id));
}

void ClaimTable::shrink_index() {
  if (index_.size() < index_.bucket_count() / 4) index_.rehash(0);
}

}  // namespace bloomsrv::engine
