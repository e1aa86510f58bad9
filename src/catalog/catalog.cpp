// The catalog's bookkeeping. MutationApplier defines what each mutation does.

#include "catalog/catalog.hpp"

#include <algorithm>
#include <cassert>

#include "util/background.hpp"

namespace bloomsrv::engine {
namespace {

// The due filters that one tick processes. More would delay other writes. Part of the journal
// format.
constexpr std::size_t max_due_per_tick = 2000;

template <typename T>
void store_max(std::atomic<T>& value, T min_value) {
  for (T current = value;
       current < min_value && !value.compare_exchange_weak(current, min_value);) {
  }
}

/// Destroys `registry`, whose filters no budget counts any more, on the background thread. If that
/// thread has a backlog, the caller does the work, so that flushed filters cannot accumulate.
void destroy_registry_async(Registry* registry) noexcept {
  // The unit is filters. An empty registry uses about as much memory as 64 filters.
  constexpr std::size_t registry_overhead = 64;
  constexpr std::size_t allowed_backlog = 10'000;
  static std::atomic<std::size_t> backlog = 0;
  const std::size_t size = registry_overhead + registry->size();
  // A flush of more than `allowed_backlog` filters is queued anyway, since it would block the
  // caller for a long time.
  const bool is_backlog_full = backlog.fetch_add(size) > std::max(allowed_backlog, size);
  // This allocates nothing, so it cannot throw.
  const auto step = [registry, size] {
    for (int count = 0; count < 1000 && registry->size() != 0; ++count)
      FilterInternals::detach_budget(registry->remove_first()->filter);
    if (registry->size() != 0) return true;
    delete registry;
    backlog -= size;
    return false;
  };
  try {
    if (!is_backlog_full) return run_in_background(step);
  } catch (const std::bad_alloc&) {
    // The loop below does the work instead.
  }
  while (step()) {
  }
}

}  // namespace

EntryPointer Catalog::find(std::string_view name) const {
  EntryPointer entry = to_stored_entry(registry_.find(name));
  if (entry && has_expired(*entry)) entry.reset();
  return entry;
}

Catalog::ImportBudget::ImportBudget(const Catalog& catalog, Import::IfPresent if_present)
    : catalog_(catalog), if_present_(if_present), used_bytes_(catalog.get_used_bytes()) {}

void Catalog::ImportBudget::begin_filter(std::string_view name) {
  const std::shared_ptr<Entry> present = catalog_.registry_.find(name);
  if (!present) {
    used_bytes_ += catalog_.get_charged_name_bytes(name);
  } else if (if_present_ == Import::IfPresent::replace || catalog_.has_expired(*present)) {
    used_bytes_ -= present->filter.reserved_bytes();
  } else {
    is_rejected_ |= if_present_ == Import::IfPresent::reject;
  }
}

bool Catalog::ImportBudget::try_reserve(std::uint64_t bytes) {
  used_bytes_ += bytes;
  return !is_rejected_ && used_bytes_ <= catalog_.get_max_memory();
}

void Catalog::reset(const CatalogState& state) {
  ++generation_;
  set_bulk_mutation(nullptr);
  remove_all();
  default_seed_ = state.default_seed;
  max_memory_ = state.max_memory;
  reserved_bytes_ = 0;
  update_budget_limit();
  now_ = state.now;
  rules_ = state.rules;
  set_clock_state(state.clock);
  last_stored_snapshot_ = snapshot_count_;
}

void Catalog::set_bulk_mutation(std::shared_ptr<BulkMutation> bulk) {
  uninstalled_bytes_ = bulk && bulk->staged_filters ? bulk->staged_filters->get_memory_cost() : 0;
  update_budget_limit();
  const MutexLock lock(bulk_mutex_);
  has_bulk_ = bulk != nullptr;
  bulk_.swap(bulk);
}

void Catalog::complete_conflicting_bulk(const Mutation& mutation) {
  if (has_bulk_ && get_bulk_mutation()->conflicts_with(mutation))
    apply(ResumeBulk{ResumeBulk::unlimited});
}

void Catalog::restore_filter(std::string_view name, const EntryPointer& entry) {
  if (registry_.name_of(entry->id) || registry_.insert(name, entry) != Registry::Insertion::done) {
    throw FormatError("two of its filters have one name or one id");
  }
  FilterInternals::join_budget(entry->filter, budget_);
  register_entry(name, *entry);
  entry->snapshot_mark = 2 * snapshot_count_;
  unchanged_bytes_ += entry->filter.reserved_bytes() + get_charged_name_bytes(name);
}

void Catalog::restore_claim(const FilterId& filter_id, std::string_view id, Time deadline,
                            std::span<const Hash> hashes) {
  const std::vector filters = registry_.list_by_id(filter_id, 1);
  if (filters.empty() || filters[0].entry->id != filter_id)
    throw FormatError("a claim belongs to none of its filters");
  claims_.restore_claim(*to_stored_entry(filters[0].entry), id, deadline, hashes);
}

std::shared_ptr<CatalogSnapshot> Catalog::take_backup_snapshot(CatalogSnapshot::Request request) {
  assert(!has_bulk_);
  return std::make_shared<CatalogSnapshot>(
      CatalogState{default_seed_, max_memory_, now_, rules_, clock_}, registry_, open_snapshots_,
      ++snapshot_count_, std::move(request));
}

std::shared_ptr<CatalogSnapshot> Catalog::take_snapshot(CatalogSnapshot::Request request) {
  std::shared_ptr<CatalogSnapshot> snapshot = take_backup_snapshot(std::move(request));
  snapshot->claims = claims_.capture_claims();
  last_stored_snapshot_ = snapshot_count_;
  unchanged_bytes_ = get_used_bytes() - claims_.get_charged_bytes();
  return snapshot;
}

void Catalog::preserve_before_write(std::string_view name, const EntryPointer& entry) {
  const std::uint32_t changed_mark = get_changed_mark();
  if (entry->snapshot_mark == changed_mark) return;
  const std::lock_guard lock(open_snapshots_.mutex);
  for (CatalogSnapshot* snapshot : open_snapshots_.snapshots) snapshot->preserve_entry(name, entry);
  if (entry->snapshot_mark.exchange(changed_mark) > 2 * last_stored_snapshot_) return;
  unchanged_bytes_ -= std::min(unchanged_bytes_.load(),
                               entry->filter.reserved_bytes() + get_charged_name_bytes(name));
}

void Catalog::register_entry(std::string_view name, StoredEntry& entry) {
  charge_name(name);
  if (entry.filter.settings().key_scheme() != get_default_scheme()) ++other_scheme_count_;
  if (entry.get_deadline() != never) deadlines_.update(entry);
  update_max_layer_count(entry.filter);
}

void Catalog::unregister_entry(std::string_view name, StoredEntry& entry) {
  release_name(name);
  if (entry.filter.settings().key_scheme() != get_default_scheme()) --other_scheme_count_;
  deadlines_.cancel(entry);
  claims_.drop_claims(entry);
  discarded_bytes_ += entry.filter.reserved_bytes();
  charge_open_snapshots(entry, CatalogSnapshot::Discard::filter);
  FilterInternals::leave_budget(entry.filter);
}

void Catalog::charge_open_snapshots(const StoredEntry& entry, CatalogSnapshot::Discard discard) {
  const std::lock_guard lock(open_snapshots_.mutex);
  for (CatalogSnapshot* snapshot : open_snapshots_.snapshots)
    snapshot->charge_discard(entry, discard);
}

void Catalog::remove_entry(std::string_view name, const EntryPointer& entry) {
  preserve_before_write(name, entry);
  registry_.remove(name);
  unregister_entry(name, *entry);
}

bool Catalog::remove_prefix(std::string_view prefix, std::size_t max_count) {
  while (max_count != 0) {
    const std::vector page = registry_.list({}, std::min<std::size_t>(max_count, 1024), prefix);
    if (page.empty()) return true;
    for (const NamedEntry& filter : page) remove_entry(filter.name, to_stored_entry(filter.entry));
    max_count -= page.size();
  }
  return false;
}

void Catalog::remove_all() {
  if (registry_.size() == 0) return;
  // Everything that can throw comes before the filters leave the registry.
  using Owner = std::unique_ptr<Registry, decltype(&destroy_registry_async)>;
  const auto owner = std::make_shared<Owner>(nullptr, destroy_registry_async);
  {
    const std::lock_guard lock(open_snapshots_.mutex);
    owner->reset(registry_.take_all().release());
    for (CatalogSnapshot* snapshot : open_snapshots_.snapshots)
      snapshot->switch_to_flushed_registry({owner, owner->get()}, get_used_bytes());
  }
  deadlines_.clear();
  claims_.clear();
  discarded_bytes_ += get_used_bytes();
  budget_.release(get_used_bytes());
  unchanged_bytes_ = 0;
  other_scheme_count_ = 0;
  max_layer_count_ = 1;
}

std::uint64_t Catalog::get_charged_name_bytes(std::string_view name) const {
  return rules_ == Rules::current ? get_name_cost(name) : 0;
}

void Catalog::charge_name(std::string_view name) {
  if (const std::uint64_t bytes = get_charged_name_bytes(name); bytes != 0) budget_.overdraw(bytes);
}

void Catalog::release_name(std::string_view name) {
  if (const std::uint64_t bytes = get_charged_name_bytes(name); bytes != 0) budget_.release(bytes);
}

void Catalog::update_max_layer_count(const Filter& filter) {
  store_max(max_layer_count_, FilterInternals::get_layer_count(filter));
}

void Catalog::update_budget_limit() {
  budget_.set_limit(max_memory_ -
                    std::min<std::uint64_t>(reserved_bytes_ + uninstalled_bytes_, max_memory_));
}

void Catalog::apply_tick(const Tick& tick) {
  const bool is_format_1 = tick.rules == Rules::format_1;
  // A stored journal can hold a frame that 1.0.0 appended after the upgrade to format 2.
  if (is_format_1 && rules_ == Rules::current) return;
  store_max(now_, tick.now);
  if (is_format_1) set_clock_state({{now_, {now_}}});
  if (tick.rules != rules_) upgrade_from_format_1();
  if (reserved_bytes_ != tick.reserved_bytes) {
    reserved_bytes_ = tick.reserved_bytes;
    update_budget_limit();
  }
  claims_.expire_due_claims(now_);
  for (std::size_t count = 0; is_format_1 || count < max_due_per_tick; ++count) {
    const StoredEntry* const due = deadlines_.find_first_due(now_);
    if (due == nullptr) break;
    const NamedEntry filter = std::move(registry_.list_by_id(due->id, 1).at(0));
    const EntryPointer entry = to_stored_entry(filter.entry);
    if (has_expired(*entry)) {
      remove_entry(filter.name, entry);
    } else {
      preserve_before_write(filter.name, entry);
      entry->filter.advance(now_);
      deadlines_.update(*entry);
    }
  }
}

void Catalog::upgrade_from_format_1() {
  rules_ = Rules::current;
  for_each_filter(registry_, [&](const NamedEntry& filter) {
    charge_name(filter.name);
    // In format 1, a window from a machine with a later clock did not age until this clock caught
    // up.
    if (filter.entry->filter.time() <= now_) return;
    const EntryPointer entry = to_stored_entry(filter.entry);
    preserve_before_write(filter.name, entry);
    entry->filter.set_time(now_);
    deadlines_.update(*entry);
  });
}

}  // namespace bloomsrv::engine
