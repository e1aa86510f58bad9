// The mutations of one or two filters, and of the catalog's own state.

#include <algorithm>
#include <cassert>

#include "catalog/mutation_applier.hpp"
#include "operations/filter_info.hpp"

namespace bloomsrv::engine {
namespace {

// Format 1 rejected more filters than this, and a replay of its journal must do so too.
constexpr std::size_t max_filters_in_format_1 = 1'000'000;

Status to_status(Refusal refusal) {
  switch (refusal) {
    case Refusal::full:
      return Status::full;
    case Refusal::too_many_layers:
      return Status::too_many_layers;
    case Refusal::over_budget:
      return Status::over_memory_limit;
    case Refusal::frozen:
      return Status::frozen;
    case Refusal::invalid_item:
      return Status::invalid_item;
    case Refusal::none:
      break;
  }
  return Status::ok;
}

/// Returns whether a lookup gives `answer` for all of `hashes`. It looks up chunks of growing size,
/// since a different answer is usually among the first few.
bool has_only_answer(Answer answer, const Filter& filter, std::span<const Hash> hashes,
                     std::span<Answer> scratch, Time now) {
  for (std::size_t run_size = 2; !hashes.empty(); run_size *= 4) {
    const std::span found = scratch.first(std::min(run_size, hashes.size()));
    filter.contains(hashes.first(found.size()), found, now);
    if (std::ranges::contains(found, answer ^ 1)) return false;
    hashes = hashes.subspan(found.size());
  }
  return true;
}

}  // namespace

OperationResult Catalog::apply(const Mutation& mutation, std::span<Answer> answers, Mode mode) {
  if (mode == Mode::dry_run && has_bulk_) {
    if (const std::shared_ptr bulk = get_bulk_mutation(); bulk && bulk->conflicts_with(mutation))
      return {Status::has_effect};
  }
  return std::visit(MutationApplier(*this, answers, mode), mutation);
}

OperationResult Catalog::MutationApplier::operator()(const Create& create) {
  EntryPointer entry = find_unexpired(create.name);
  if (entry) return describe_entry(*entry, Status::name_in_use, create.name);
  if (is_dry_run_) return {Status::has_effect};
  const Status status = create_filter(create, entry);
  return entry ? describe_entry(*entry, status, create.name) : OperationResult{status, create.name};
}

OperationResult Catalog::MutationApplier::operator()(const ItemMutation& mutation) {
  const std::string_view name = mutation.name;
  EntryPointer entry = find_unexpired(name);
  if (!entry && !mutation.if_missing) return reject_items(Status::not_found, name);
  const bool is_remove = mutation.action == ItemMutation::Action::remove;
  if (entry && !is_in_family(mutation.family, entry->filter))
    return reject_items(Status::wrong_family, name);
  if (is_remove && (!entry || !entry->filter.can_remove()))
    return reject_items(Status::cannot_remove, name);
  if (entry && entry->filter.kind() == Kind::frozen) return reject_items(Status::frozen, name);
  const HashedItems* const items = mutation.find_hashes(
      (entry ? entry->filter.settings() : mutation.if_missing->settings).key_scheme());
  if (items == nullptr) return {Status::stale_key_scheme};
  assert(items->hashes.size() == answers_.size());
  if (mutation.action == ItemMutation::Action::claim)
    return claim_items(mutation, *entry, items->hashes);
  if (is_dry_run_) {
    if (!entry || entry->has_flag(EntryFlag::is_watched) ||
        !is_no_op(mutation, entry->filter, items->hashes))
      return {Status::has_effect};
    // Even an item that the filter holds may have a claim, which its add ends.
    if (!is_remove && entry->has_claims) return {Status::has_effect};
    std::ranges::fill(answers_, 0);
    return {Status::ok, name, answers_.size()};
  }
  if (!entry) {
    const Status status = create_filter(
        {name, mutation.if_missing->id, mutation.if_missing->settings, mutation.if_missing->ttl},
        entry);
    if (!entry) return reject_items(status, name);
    // A concurrent mutation has created the filter, perhaps with another kind or key scheme.
    if (status == Status::name_in_use) return (*this)(mutation);
    if (!is_in_family(mutation.family, entry->filter))
      return reject_items(Status::wrong_family, name);
  }
  catalog_.preserve_before_write(name, entry);
  if (entry->has_flag(EntryFlag::is_watched)) {
    ++entry->mutation_count;
    entry->set_flag(EntryFlag::is_watched, false);
  }
  return is_remove ? remove_items(mutation, *entry, items->hashes)
                   : add_items(mutation, *entry, items->hashes);
}

bool Catalog::MutationApplier::is_no_op(const ItemMutation& mutation, const Filter& filter,
                                        std::span<const Hash> hashes) {
  const bool is_remove = mutation.action == ItemMutation::Action::remove;
  if (!is_remove && FilterInternals::is_changed_by_repeated_add(filter, get_add_policy(mutation)))
    return false;
  return find_invalid_hash(filter.settings().item_type, hashes) == hashes.size() &&
         has_only_answer(is_remove ? 0 : 1, filter, hashes, answers_, catalog_.now_);
}

OperationResult Catalog::MutationApplier::add_items(const ItemMutation& mutation,
                                                    StoredEntry& entry,
                                                    std::span<const Hash> hashes) {
  Filter& filter = entry.filter;
  const AddPolicy policy = get_add_policy(mutation);
  filter.advance(catalog_.now_);
  const std::uint64_t used_bytes_before = catalog_.get_used_bytes();
  AddResult result = FilterInternals::add(filter, hashes, answers_, policy);
  while (result.refusal == Refusal::invalid_item && mutation.options.skips_invalid) {
    answers_[result.accepted] = invalid_answer;
    const std::size_t start = result.accepted + 1;
    result = FilterInternals::add(filter, hashes.subspan(start), answers_.subspan(start), policy);
    result.accepted += start;
  }
  const bool renews_items = filter.kind() == Kind::window && filter.settings().renew;
  if (renews_items ? result.accepted != 0
                   : std::ranges::contains(answers_.first(result.accepted), 1)) {
    ++entry.mutation_count;
  }
  if (catalog_.get_used_bytes() != used_bytes_before) catalog_.update_max_layer_count(filter);
  if (filter.kind() == Kind::window) catalog_.deadlines_.update(entry);
  if (result.refusal != Refusal::none)
    answer_remaining_items(filter, hashes, result.accepted, policy);
  catalog_.claims_.complete_items(entry, hashes, answers_);
  return make_item_result(mutation, filter, to_status(result.refusal), result.accepted);
}

OperationResult Catalog::MutationApplier::remove_items(const ItemMutation& mutation,
                                                       StoredEntry& entry,
                                                       std::span<const Hash> hashes) {
  std::ranges::fill(answers_, rejected_answer);
  std::size_t count = 0;
  for (;; answers_[count++] = invalid_answer) {
    const std::size_t valid_count =
        find_invalid_hash(entry.filter.settings().item_type, hashes.subspan(count));
    entry.filter.remove(hashes.subspan(count, valid_count), answers_.subspan(count));
    count += valid_count;
    if (count == hashes.size() || !mutation.options.skips_invalid) break;
  }
  if (std::ranges::contains(answers_, 1)) ++entry.mutation_count;
  return make_item_result(mutation, entry.filter,
                          count == hashes.size() ? Status::ok : Status::invalid_item, count);
}

OperationResult Catalog::MutationApplier::make_item_result(const ItemMutation& mutation,
                                                           const Filter& filter, Status status,
                                                           std::size_t processed_count) const {
  const ItemType type = filter.settings().item_type;
  return {.status = status,
          .name = mutation.name,
          .processed_item_count = processed_count,
          .has_reached_filter = true,
          .has_invalid_items =
              type != ItemType::bytes && std::ranges::contains(answers_, invalid_answer),
          .item_type = type};
}

void Catalog::MutationApplier::answer_remaining_items(const Filter& filter,
                                                      std::span<const Hash> hashes,
                                                      std::size_t accepted_count,
                                                      AddPolicy policy) {
  const std::span remaining = answers_.subspan(accepted_count);
  std::ranges::fill(remaining, 0);
  if (!FilterInternals::is_changed_by_repeated_add(filter, policy))
    filter.contains(hashes.subspan(accepted_count), remaining);
  for (Answer& answer : remaining) answer = answer != 0 ? 0 : rejected_answer;
}

OperationResult Catalog::MutationApplier::reject_items(Status status, std::string_view name) {
  std::ranges::fill(answers_, rejected_answer);
  return {status, name};
}

OperationResult Catalog::MutationApplier::operator()(const Clear& clear) {
  const EntryPointer entry = find_unexpired(clear.name);
  if (!entry) return {Status::not_found, clear.name};
  if (entry->filter.kind() == Kind::frozen) return {Status::frozen, clear.name};
  if (is_dry_run_) return {Status::has_effect};
  catalog_.preserve_before_write(clear.name, entry);
  catalog_.discarded_bytes_ += entry->filter.reserved_bytes();
  catalog_.charge_open_snapshots(*entry, CatalogSnapshot::Discard::layers);
  entry->filter.clear();
  catalog_.claims_.drop_claims(*entry);
  ++entry->mutation_count;
  catalog_.deadlines_.update(*entry);
  return {Status::ok, clear.name};
}

OperationResult Catalog::MutationApplier::operator()(const Watch& watch) {
  const EntryPointer entry = find_unexpired(watch.name);
  if (!entry) return {Status::not_found, watch.name};
  if (is_dry_run_) return {Status::has_effect};
  catalog_.preserve_before_write(watch.name, entry);
  entry->set_flag(EntryFlag::is_watched, true);
  return {Status::ok, watch.name};
}

OperationResult Catalog::MutationApplier::operator()(const Delete& request) {
  std::string name(request.name);
  const auto find_under_prefix = [&] {
    return name.starts_with(request.prefix) ? find_unexpired(name) : nullptr;
  };
  EntryPointer entry = find_under_prefix();
  if (!entry && request.fallback_id) {
    name = catalog_.registry_.name_of(*request.fallback_id).value_or(name);
    entry = find_under_prefix();
  }
  if (!entry) return {Status::not_found, request.name};
  if (is_dry_run_) return {Status::has_effect};
  catalog_.remove_entry(name, entry);
  OperationResult result{.name = request.name, .has_destroyed_filter = true};
  if (name != request.name) result.set_owned_name(std::move(name));
  return result;
}

OperationResult Catalog::MutationApplier::operator()(const SetMemoryLimit& limit) {
  return apply_unconditionally([&] {
    catalog_.max_memory_ = limit.bytes;
    catalog_.update_budget_limit();
  });
}

OperationResult Catalog::MutationApplier::operator()(const Tick& tick) {
  return apply_unconditionally([&] { catalog_.apply_tick(tick); });
}

OperationResult Catalog::MutationApplier::operator()(const ClockUpdate& update) {
  return apply_unconditionally([&] { catalog_.update_clock(update); });
}

OperationResult Catalog::MutationApplier::operator()(const Expire& expire) {
  const EntryPointer entry = find_unexpired(expire.name);
  if (!entry) return {Status::not_found, expire.name};
  // The conditions can depend on the time, which only a tick determines.
  if (is_dry_run_) return {Status::has_effect};
  // This precedes the conditions, because PERSIST also counts for a filter that has no expiry.
  if (std::holds_alternative<NoExpiry>(expire.expiry)) {
    catalog_.preserve_before_write(expire.name, entry);
    entry->set_flag(EntryFlag::is_persistent, true);
  }
  const auto* const date = std::get_if<ExpiryDate>(&expire.expiry);
  const auto* const ttl = std::get_if<std::chrono::milliseconds>(&expire.expiry);
  Time new_expiry = never;
  if (date != nullptr) new_expiry = date->date.count() - catalog_.date_offset_;
  if (ttl != nullptr) new_expiry = catalog_.now_ + ttl->count();
  const Time old_expiry = entry->expires_at;
  const unsigned true_conditions = (old_expiry == never ? Expire::if_none : Expire::if_any) |
                                   (new_expiry > old_expiry ? Expire::if_later : 0) |
                                   (new_expiry < old_expiry ? Expire::if_sooner : 0);
  if ((expire.conditions & ~true_conditions) != 0) return {Status::unchanged, expire.name};
  if (new_expiry <= catalog_.now_) return (*this)(Delete{expire.name});
  catalog_.preserve_before_write(expire.name, entry);
  entry->set_expiry(new_expiry, date != nullptr && date->follows_clock);
  catalog_.deadlines_.update(*entry);
  return {Status::ok, expire.name};
}

OperationResult Catalog::MutationApplier::operator()(const Rename& rename) {
  const EntryPointer entry = find_unexpired(rename.name);
  if (!entry) return {Status::not_found, rename.name};
  const EntryPointer replaced = find_unexpired(rename.to);
  if (replaced && !rename.replace) return {Status::name_in_use, rename.to};
  if (is_dry_run_) return {Status::has_effect};
  if (replaced == entry) return {Status::ok, rename.to};
  catalog_.preserve_before_write(rename.name, entry);
  replace_entry(rename.to, replaced, [&](std::shared_ptr<Entry>* old_entry) {
    catalog_.registry_.rename(rename.name, rename.to, old_entry);
  });
  catalog_.release_name(rename.name);
  catalog_.charge_name(rename.to);
  return {.name = rename.to, .has_destroyed_filter = replaced != nullptr};
}

OperationResult Catalog::MutationApplier::operator()(const CheckNameFree& check) {
  return {find_unexpired(check.name) ? Status::name_in_use : Status::ok, check.name};
}

OperationResult Catalog::MutationApplier::operator()(const Merge& merge) {
  const EntryPointer target = find_unexpired(merge.name);
  const EntryPointer source = find_unexpired(merge.from);
  if (!target || !source) return {Status::not_found, target ? merge.from : merge.name};
  if (is_dry_run_) return {Status::has_effect};
  return merge_into(merge.name, target, source->filter, merge.draft.get());
}

OperationResult Catalog::MutationApplier::merge_into(std::string_view name,
                                                     const EntryPointer& target,
                                                     const Filter& source, MergeDraft* draft) {
  catalog_.preserve_before_write(name, target);
  catalog_.discarded_bytes_ += target->filter.reserved_bytes();
  const MergeResult result = FilterInternals::merge(target->filter, source, draft);
  if (result == MergeResult::done) {
    ++target->mutation_count;
    catalog_.charge_open_snapshots(*target, CatalogSnapshot::Discard::layers);
  }
  catalog_.update_max_layer_count(target->filter);
  return make_merge_result(result, name, target->filter.settings(), source.settings());
}

OperationResult Catalog::MutationApplier::describe_entry(const Entry& entry, Status status,
                                                         std::string_view name) {
  return OperationResult{status, name}.with_detail(&ResultDetails::filter,
                                                   make_filter_info(entry, Describe::settings, 0));
}

EntryPointer Catalog::MutationApplier::find_unexpired(std::string_view name) {
  EntryPointer entry = to_stored_entry(catalog_.registry_.find(name));
  if (entry && catalog_.has_expired(*entry)) {
    if (!is_dry_run_) catalog_.remove_entry(name, entry);
    entry.reset();
  }
  return entry;
}

bool Catalog::MutationApplier::is_below_format_1_filter_limit() const {
  return catalog_.rules_ == Rules::current || catalog_.registry_.size() < max_filters_in_format_1;
}

Status Catalog::MutationApplier::create_filter(const Create& create, EntryPointer& entry) {
  assert(!is_dry_run_);
  if (!is_below_format_1_filter_limit()) return Status::over_memory_limit;
  try {
    entry = std::make_shared<StoredEntry>(
        create.id, FilterConstruction{create.settings, &catalog_.budget_, catalog_.rules_});
  } catch (const OverBudget&) {
    return Status::over_memory_limit;
  }
  if (const std::uint64_t name_bytes = catalog_.get_charged_name_bytes(create.name);
      name_bytes != 0 && catalog_.get_used_bytes() + name_bytes > catalog_.budget_.limit()) {
    entry.reset();
    return Status::over_memory_limit;
  }
  if (create.ttl) entry->expires_at = catalog_.now_ + create.ttl->count();
  entry->snapshot_mark = catalog_.get_changed_mark();
  if (catalog_.registry_.insert(create.name, entry) != Registry::Insertion::done) {
    entry = find_unexpired(create.name);
    return Status::name_in_use;
  }
  catalog_.register_entry(create.name, *entry);
  return Status::ok;
}

}  // namespace bloomsrv::engine
