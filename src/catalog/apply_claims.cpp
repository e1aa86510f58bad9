// The mutations that take and release claims.

#include <format>

#include "catalog/mutation_applier.hpp"
#include "operations/claims.hpp"

namespace bloomsrv::engine {

OperationResult Catalog::MutationApplier::claim_items(const ItemMutation& mutation,
                                                      StoredEntry& entry,
                                                      std::span<const Hash> hashes) {
  const Settings& settings = entry.filter.settings();
  if (settings.counting) return reject_items(Status::cannot_claim, mutation.name);
  // The leases depend on the time, which only a tick determines.
  if (is_dry_run_) return {Status::has_effect};
  if (const std::size_t index = find_invalid_hash(settings.item_type, hashes);
      index != hashes.size()) {
    OperationResult result = reject_items(Status::invalid_item, mutation.name);
    result.processed_item_count = index;
    result.item_type = settings.item_type;
    return result;
  }
  const Status status = catalog_.claims_.claim_items(entry, mutation.claim_id, hashes, answers_,
                                                     catalog_.now_, mutation.lease_ms);
  if (status == Status::over_memory_limit) {
    return reject_items(status, mutation.name)
        .with_detail(&ResultDetails::text,
                     std::format("The claim on filter '{}' needs more memory than --max-memory "
                                 "leaves; claim fewer items at a time",
                                 mutation.name));
  }
  if (status != Status::ok) return reject_items(status, mutation.name);
  return {Status::ok, mutation.name, answers_.size()};
}

OperationResult Catalog::MutationApplier::operator()(const ReleaseClaim& release) {
  const EntryPointer entry = find_unexpired(release.name);
  if (!entry) return {Status::not_found, release.name};
  if (!entry->has_claims) return {Status::ok, release.name};
  if (is_dry_run_) return {Status::has_effect};
  return {Status::ok, release.name,
          catalog_.claims_.release_claim(*entry, release.claim_id, catalog_.now_)};
}

}  // namespace bloomsrv::engine
