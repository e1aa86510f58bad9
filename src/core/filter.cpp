#include "bloomsrv/filter.hpp"

#include <algorithm>
#include <array>
#include <cassert>
#include <format>

#include "bloomsrv/filter_file.hpp"
#include "core/filter_impl.hpp"
#include "core/item_types/leveled_filter.hpp"
#include "core/item_types/matching.hpp"

namespace bloomsrv {
namespace {

using item_types::LeveledFilter;

/// Returns up to `max_items_per_lock` elements from the index `start`.
template <typename T>
std::span<T> get_item_chunk(std::span<T> elements, std::size_t start) {
  return elements.subspan(start, std::min(max_items_per_lock, elements.size() - start));
}

std::span<const Hash> hash_chunk(std::span<const std::string_view> items, const KeyScheme& scheme,
                                 std::array<Hash, max_items_per_lock>& hashes) {
  hash_items(items, scheme, hashes);
  return {hashes.data(), items.size()};
}

/// Calls `add_chunk_at` with the start index of each chunk, until an item is rejected.
template <typename AddChunk>
AddResult add_in_chunks(std::size_t item_count, AddChunk add_chunk_at) {
  for (std::size_t start = 0; start < item_count; start += max_items_per_lock) {
    const AddResult result = add_chunk_at(start);
    if (result.refusal != Refusal::none) return {start + result.accepted, result.refusal};
  }
  return {item_count, Refusal::none};
}

}  // namespace

void hash_valid_items(std::span<const std::string_view> items, std::size_t start,
                      const KeyScheme& scheme, std::span<Hash> hashes) {
  hash_items(items.subspan(start, hashes.size()), scheme, hashes);
  if (const std::size_t index = find_invalid_hash(scheme.item_type, hashes); index != hashes.size())
    throw InvalidItem(scheme.item_type, items[start + index], start + index);
}

template <typename Mutator>
auto Filter::with_write_lock(Mutator mutator) {
  const std::lock_guard lock(mutex_);
  MutationContext context(*settings_, budget_);
  auto result = mutator(context);
  if (context.successor) {
    impl_ = std::move(context.successor);
    result = mutator(context);
  }
  if (context.has_changed) ++revision_;
  return result;
}

template <typename Accessor>
auto Filter::with_read_lock(Accessor accessor) const {
  const std::shared_lock lock(mutex_);
  return std::invoke(accessor, *impl_);
}

Filter::Filter(const Settings& settings, MemoryBudget* budget)
    : Filter(FilterConstruction{settings, budget}) {}

Filter::Filter(const FilterConstruction& construction) : budget_(construction.budget) {
  const auto& [settings, budget, rules] = construction;
  settings.validate();
  if (settings.kind == Kind::frozen)
    throw std::invalid_argument("a frozen filter is made by a FrozenBuilder");
  const Settings resolved = settings.resolved();
  MutationContext context(resolved, budget);
  FilterComponents created = find_kind(resolved.kind)->create(context, rules);
  settings_ = std::move(created.settings);
  impl_ = std::move(created.impl);
  if (!item_types::has_levels(settings.item_type)) return;
  const std::uint64_t reserved_bytes = filter_overhead + impl_->get_reserved_bytes();
  const auto wrap_impl = [&] {
    impl_ = std::make_unique<LeveledFilter>(resolved.item_type, std::move(impl_));
  };
  try {
    if (!context.try_allocate(LeveledFilter::overhead_bytes, wrap_impl)) throw OverBudget();
  } catch (...) {
    context.release(reserved_bytes);
    throw;
  }
}

Filter::Filter(FilterReader reader) {
  if (!reader.wanted().empty())
    throw FormatError(std::format("the file is truncated: expected at least {} more bytes",
                                  reader.wanted().size()));
  FilterComponents created = reader.loader_->finish();
  settings_ = std::move(created.settings);
  impl_ = std::move(created.impl);
}

Filter::~Filter() { FilterInternals::leave_budget(*this); }

bool Filter::add(std::string_view item) {
  Answer added = 0;
  const Refusal refusal = add({&item, 1}, {&added, 1}).refusal;
  if (refusal == Refusal::invalid_item) throw InvalidItem(settings_->item_type, item, 0);
  if (refusal != Refusal::none)
    throw std::length_error("the filter is full and cannot grow, or is frozen");
  return added != 0;
}

bool Filter::contains(std::string_view item) const {
  Answer found = 0;
  contains({&item, 1}, {&found, 1});
  return found != 0;
}

AddResult Filter::add(std::span<const std::string_view> items, std::span<Answer> added,
                      AddOptions options) {
  std::array<Hash, max_items_per_lock> hashes;
  return add_in_chunks(items.size(), [&](std::size_t start) {
    return add_chunk(hash_chunk(get_item_chunk(items, start), settings_->key_scheme(), hashes),
                     &added[start], {options.only_if_absent});
  });
}

AddResult Filter::add(std::span<const Hash> hashes, std::span<Answer> added, AddOptions options) {
  return FilterInternals::add(*this, hashes, added, {options.only_if_absent});
}

AddResult FilterInternals::add(Filter& filter, std::span<const Hash> hashes,
                               std::span<Answer> added, AddPolicy policy) {
  return add_in_chunks(hashes.size(), [&](std::size_t start) {
    return filter.add_chunk(get_item_chunk(hashes, start), &added[start], policy);
  });
}

AddResult Filter::add_chunk(std::span<const Hash> hashes, Answer* added, const AddPolicy& policy) {
  assert(hashes.size() <= max_items_per_lock);
  std::fill_n(added, hashes.size(), 0);
  const std::span valid_hashes = hashes.first(find_invalid_hash(settings_->item_type, hashes));
  AddResult result = with_write_lock(
      [&](MutationContext& context) { return impl_->add(context, valid_hashes, added, policy); });
  if (result.refusal == Refusal::none && valid_hashes.size() != hashes.size())
    result.refusal = Refusal::invalid_item;
  return result;
}

void Filter::contains(std::span<const std::string_view> items, std::span<Answer> found,
                      Time now) const {
  if (FilterInternals::match_items(*this, settings_->key_scheme(), items, found, now)) return;
  const std::size_t index = std::ranges::find(found, invalid_answer) - found.begin();
  throw InvalidItem(settings_->item_type, items[index], index);
}

bool FilterInternals::match_items(const Filter& filter, const KeyScheme& scheme,
                                  std::span<const std::string_view> items, std::span<Answer> found,
                                  Time now) {
  using namespace item_types;
  std::array<Hash, max_items_per_lock> hashes;
  if (scheme.item_type == ItemType::bytes) {
    for (std::size_t start = 0; start < items.size(); start += max_items_per_lock) {
      filter.contains(hash_chunk(get_item_chunk(items, start), scheme, hashes),
                      found.subspan(start), now);
    }
    return true;
  }
  bool are_all_valid = true;
  for_each_key_batch(scheme.item_type, items, [&](const KeyBatch& batch, std::size_t start) {
    const std::span answers = found.subspan(start, batch.size());
    if (has_levels(scheme.item_type)) {
      std::ranges::fill(answers, 0);
      filter.with_read_lock([&](const FilterImpl& impl) {
        const auto& leveled = static_cast<const LeveledFilter&>(impl);
        match_keys(leveled.get_inner(), leveled.get_summary(), scheme, batch, answers.data(), now);
      });
    } else {
      filter.contains(hash_chunk(batch.get_keys(), {.seed = scheme.seed}, hashes), answers, now);
    }
    if (batch.get_invalid_count() == 0) return;
    are_all_valid = false;
    for (std::size_t i = 0; i < batch.size(); ++i) {
      if (batch.get_error(i) != ItemError::none) answers[i] = invalid_answer;
    }
  });
  return are_all_valid;
}

void Filter::contains(std::span<const Hash> hashes, std::span<Answer> found, Time now) const {
  for (std::size_t start = 0; start < hashes.size(); start += max_items_per_lock) {
    const std::span chunk = get_item_chunk(hashes, start);
    std::fill_n(&found[start], chunk.size(), 0);
    with_read_lock([&](const FilterImpl& impl) { impl.contains(chunk, &found[start], now); });
  }
}

bool Filter::can_remove() const { return find_kind(kind())->can_remove; }

bool Filter::remove(std::string_view item) {
  Answer removed = 0;
  remove({&item, 1}, {&removed, 1});
  return removed != 0;
}

void Filter::remove(std::span<const std::string_view> items, std::span<Answer> removed) {
  std::array<Hash, max_items_per_lock> hashes;
  for (std::size_t start = 0; start < items.size(); start += max_items_per_lock) {
    const std::span chunk = std::span(hashes).first(get_item_chunk(items, start).size());
    hash_valid_items(items, start, settings_->key_scheme(), chunk);
    remove(chunk, removed.subspan(start));
  }
}

void Filter::remove(std::span<const Hash> hashes, std::span<Answer> removed) {
  if (!can_remove()) throw std::logic_error("only a cuckoo filter can remove items");
  for (std::size_t start = 0; start < hashes.size(); start += max_items_per_lock) {
    const std::span chunk = get_item_chunk(hashes, start);
    std::fill_n(&removed[start], chunk.size(), 0);
    with_write_lock([&](MutationContext& context) {
      impl_->remove(context, chunk, &removed[start]);
      return true;
    });
  }
}

std::uint64_t Filter::count(std::string_view item, Time now) const {
  Hash hash{};
  hash_valid_items({&item, 1}, 0, settings_->key_scheme(), {&hash, 1});
  return with_read_lock([&](const FilterImpl& impl) { return impl.count_copies(hash, now); });
}

bool FilterInternals::is_changed_by_repeated_add(const Filter& filter, AddPolicy policy) {
  return filter.with_read_lock([&](const FilterImpl& impl) {
    return impl.is_changed_by_repeated_add(*filter.settings_, policy);
  });
}

void Filter::clear() {
  // The old implementation is destroyed after the lock is released.
  std::unique_ptr<FilterImpl> old_impl;
  with_write_lock([&](MutationContext& context) {
    old_impl = impl_->make_empty();
    impl_.swap(old_impl);
    assert(impl_->get_reserved_bytes() <= old_impl->get_reserved_bytes());
    context.release(old_impl->get_reserved_bytes() - impl_->get_reserved_bytes());
    return context.has_changed = true;
  });
}

void Filter::advance(Time now) {
  if (kind() != Kind::window) return;
  with_write_lock([&](MutationContext& context) {
    impl_->advance_time(context, now);
    return true;
  });
}

Time Filter::next_expiry() const {
  return kind() == Kind::window ? with_read_lock(&FilterImpl::get_next_expiry) : never;
}

Time Filter::time() const { return with_read_lock(&FilterImpl::get_time); }

void Filter::set_time(Time now) {
  if (kind() != Kind::window) return;
  with_write_lock([&](MutationContext& context) {
    impl_->set_time(now);
    return context.has_changed = true;
  });
}

void FilterInternals::close_add_group(Filter& filter) {
  if (filter.kind() != Kind::window) return;
  filter.with_write_lock([&](MutationContext& context) {
    filter.impl_->close_add_group();
    return context.has_changed = true;
  });
}

void FilterInternals::age_items(Filter& filter, Time added_before, Time duration) {
  if (filter.kind() != Kind::window) return;
  filter.with_write_lock([&](MutationContext& context) {
    filter.impl_->age_items(context, added_before, duration);
    return context.has_changed = true;
  });
}

void FilterInternals::join_budget(Filter& filter, MemoryBudget& budget) {
  const std::lock_guard lock(filter.mutex_);
  assert(filter.budget_ == nullptr);
  filter.budget_ = &budget;
  budget.overdraw(filter_overhead + filter.impl_->get_reserved_bytes());
}

void FilterInternals::leave_budget(Filter& filter) {
  const std::lock_guard lock(filter.mutex_);
  if (filter.budget_ != nullptr)
    filter.budget_->release(filter_overhead + filter.impl_->get_reserved_bytes());
  filter.budget_ = nullptr;
}

void FilterInternals::detach_budget(Filter& filter) {
  const std::lock_guard lock(filter.mutex_);
  filter.budget_ = nullptr;
}

FilterStats Filter::stats() const { return with_read_lock(&FilterImpl::get_stats); }

LayerList Filter::layers() const {
  LayerList list;
  with_read_lock([&](const FilterImpl& impl) { impl.append_layers(list); });
  return list;
}

std::int64_t FilterInternals::append_dump_chunk(const Filter& filter, std::int64_t iterator,
                                                std::string& out) {
  return filter.with_read_lock(
      [&](const FilterImpl& impl) { return impl.append_dump_chunk(iterator, out); });
}

std::size_t FilterInternals::get_layer_count(const Filter& filter) {
  return filter.with_read_lock(&FilterImpl::get_layer_count);
}

std::size_t FilterInternals::get_probe_count(const Filter& filter) {
  if (!item_types::has_levels(filter.settings_->item_type)) return 1;
  return filter.with_read_lock([](const FilterImpl& impl) {
    return static_cast<const LeveledFilter&>(impl).get_probe_count();
  });
}

std::uint64_t FilterInternals::get_free_capacity(const Filter& filter) {
  return filter.with_read_lock(&FilterImpl::get_free_capacity);
}

std::uint64_t Filter::reserved_bytes() const {
  return filter_overhead + with_read_lock(&FilterImpl::get_reserved_bytes);
}

std::uint64_t FilterInternals::get_revision(const Filter& filter) {
  const std::shared_lock lock(filter.mutex_);
  return filter.revision_;
}

void FilterInternals::prefetch(const Filter& filter) {
  if (!filter.mutex_.try_lock_shared()) return;
  // Five cache lines cover all of the small filter that an add creates by default.
  for (int line = 0; line < 5; ++line) {
    __builtin_prefetch(reinterpret_cast<const char*>(filter.impl_.get()) + line * line_bytes);
  }
  filter.mutex_.unlock_shared();
}

}  // namespace bloomsrv
