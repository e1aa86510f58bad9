#include "catalog/claims.hpp"

#include <algorithm>
#include <format>
#include <unordered_map>

#include "catalog/claim_table.hpp"

namespace bloomsrv::engine {
namespace {

// The work of expiring claims in one tick, in items. More would delay other writes. Part of the
// journal format.
constexpr std::size_t max_expiry_cost_per_tick = 100'000;
constexpr std::size_t expiry_cost_per_claim = 32;

}  // namespace

struct Claims::State {
  // Declared first, because a table's destructor uses it.
  ClaimLedger ledger;
  std::unordered_map<StoredEntry*, ClaimTable> tables;
};

Claims::Claims(MemoryBudget& budget) : budget_(budget), state_(std::make_unique<State>()) {}
Claims::~Claims() = default;

template <typename Update>
void Claims::update_table(StoredEntry& entry, Update update) {
  ClaimTable& table = state_->tables.try_emplace(&entry, entry, state_->ledger).first->second;
  const std::uint64_t old_bytes = table.get_charged_bytes();
  const std::size_t old_item_count = table.get_item_count();
  std::exception_ptr error;
  try {
    update(table);
  } catch (const std::bad_alloc&) {
    error = std::current_exception();
  }
  const std::uint64_t new_bytes = table.get_charged_bytes();
  new_bytes > old_bytes ? budget_.overdraw(new_bytes - old_bytes)
                        : budget_.release(old_bytes - new_bytes);
  charged_bytes_ += new_bytes - old_bytes;
  item_count_ += table.get_item_count() - old_item_count;
  entry.has_claims = !table.is_empty();
  if (table.is_empty()) state_->tables.erase(&entry);
  publish_ledger();
  if (error) std::rethrow_exception(error);
}

void Claims::erase_table(StoredEntry& entry) {
  const auto found = state_->tables.find(&entry);
  if (found == state_->tables.end()) return;
  budget_.release(found->second.get_charged_bytes());
  charged_bytes_ -= found->second.get_charged_bytes();
  item_count_ -= found->second.get_item_count();
  entry.has_claims = false;
  state_->tables.erase(found);
  publish_ledger();
}

void Claims::publish_ledger() {
  const auto& claims = state_->ledger.claims;
  claim_count_ = claims.size();
  next_deadline_ = claims.empty() ? never : (*claims.begin())->deadline;
}

Status Claims::claim_items(StoredEntry& entry, std::string_view id, std::span<const Hash> hashes,
                           std::span<Answer> answers, Time now, Time lease_ms) {
  entry.filter.contains(hashes, answers, now);
  Status status = Status::ok;
  const MutexLock lock(mutex_);
  update_table(entry, [&](ClaimTable& table) {
    const std::uint64_t other_bytes = budget_.used() - table.get_charged_bytes();
    status = table.claim_items({id, hashes, now, now + lease_ms}, answers,
                               budget_.limit() - std::min(budget_.limit(), other_bytes));
  });
  return status;
}

void Claims::complete_items(StoredEntry& entry, std::span<const Hash> hashes,
                            std::span<const Answer> answers) {
  if (!entry.has_claims) return;
  const MutexLock lock(mutex_);
  update_table(entry, [&](ClaimTable& table) { table.complete_items(hashes, answers); });
}

std::size_t Claims::release_claim(StoredEntry& entry, std::string_view id, Time now) {
  std::size_t item_count = 0;
  const MutexLock lock(mutex_);
  update_table(entry, [&](ClaimTable& table) { item_count = table.release_claim(id, now); });
  return item_count;
}

void Claims::expire_due_claims(Time now) {
  if (next_deadline_ > now) return;
  const MutexLock lock(mutex_);
  for (std::size_t cost = 0; cost < max_expiry_cost_per_tick && next_deadline_ <= now;) {
    Claim& claim = **state_->ledger.claims.begin();
    cost += expiry_cost_per_claim + claim.open_item_count;
    update_table(*claim.entry, [&](ClaimTable& table) { table.expire_claim(claim); });
  }
}

void Claims::drop_claims(StoredEntry& entry) {
  if (!entry.has_claims) return;
  const MutexLock lock(mutex_);
  erase_table(entry);
}

void Claims::clear() {
  const MutexLock lock(mutex_);
  state_->ledger.claims.clear();
  while (!state_->tables.empty()) erase_table(*state_->tables.begin()->first);
}

std::vector<CapturedClaim> Claims::capture_claims() {
  const MutexLock lock(mutex_);
  std::vector<CapturedClaim> captured;
  captured.reserve(state_->ledger.claims.size());
  for (Claim* const claim : state_->ledger.claims) {
    claim->is_captured = true;
    captured.push_back({claim->entry->id, std::string(claim->id), claim->deadline, claim->items});
  }
  return captured;
}

void Claims::restore_claim(StoredEntry& entry, std::string_view id, Time deadline,
                           std::span<const Hash> hashes) {
  // The filter is not consulted, since it may hold items that are still claimed.
  std::vector<Answer> answers(hashes.size());
  const MutexLock lock(mutex_);
  const std::uint64_t expected_claim_count = claim_count_ + 1;
  const std::uint64_t expected_item_count = item_count_ + hashes.size();
  // No lease has ended at the time -1.
  update_table(entry, [&](ClaimTable& table) {
    table.claim_items({id, hashes, -1, deadline}, answers, UINT64_MAX);
  });
  if (claim_count_ != expected_claim_count || item_count_ != expected_item_count) {
    throw FormatError(std::format(
        "a claim of {} items exceeds a limit, or repeats an id or an item", hashes.size()));
  }
}

ClaimStats Claims::get_stats() const {
  const ClaimLedger& ledger = state_->ledger;
  return {claim_count_, item_count_, ledger.completed_count, ledger.expired_count,
          ledger.released_count};
}

void Claims::reset_counters() {
  ClaimLedger& ledger = state_->ledger;
  ledger.completed_count = ledger.expired_count = ledger.released_count = 0;
}

}  // namespace bloomsrv::engine
