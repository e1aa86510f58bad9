#include "catalog/transaction_isolation.hpp"

#include <algorithm>
#include <cassert>

namespace bloomsrv::engine {

void TransactionIsolation::WriteSet::add(const Mutation& mutation) {
  if (const auto* const delete_all = std::get_if<DeleteAll>(&mutation))
    prefixes.emplace_back(delete_all->prefix);
  get_names(mutation).for_each(
      [this](std::string_view name) { name_hashes.push_back(hash_name(name)); });
}

void TransactionIsolation::begin_transaction(WriteSet write_set) {
  assert(sequence_ % 2 == 0);
  std::ranges::sort(write_set.name_hashes);
  const std::uint64_t sequence = sequence_ + 1;
  for (const std::uint64_t hash : write_set.name_hashes)
    stripe_sequences_[hash % stripe_count].store(sequence, std::memory_order_relaxed);
  if (!write_set.prefixes.empty()) delete_all_sequence_ = sequence;
  const MutexLock lock(mutex_);
  std::swap(write_set_, write_set);
  sequence_ = sequence;
}

bool TransactionIsolation::conflicts_with_write_set(const Operation& operation) const {
  const FilterNames names = operation.get_names();
  if (names.has_unnamed()) return true;
  const auto conflicts_with = [&](const WriteSet& write_set) {
    return names.any_of([&](std::string_view name) {
      return std::ranges::binary_search(write_set.name_hashes, hash_name(name)) ||
             std::ranges::any_of(write_set.prefixes, [&](const std::string& prefix) {
               return name.starts_with(prefix);
             });
    });
  };
  const MutexLock lock(mutex_);
  return conflicts_with(write_set_);
}

bool TransactionIsolation::has_write_since(const Operation& operation,
                                           std::uint64_t sequence) const {
  const FilterNames names = operation.get_names();
  return names.has_unnamed() || names.any_of([&](std::string_view name) {
    return delete_all_sequence_ > sequence ||
           stripe_sequences_[hash_name(name) % stripe_count] > sequence;
  });
}

}  // namespace bloomsrv::engine
