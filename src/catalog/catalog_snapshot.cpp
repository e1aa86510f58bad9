#include "catalog/catalog_snapshot.hpp"

#include <algorithm>
#include <utility>

namespace bloomsrv::engine {
namespace {

constexpr std::size_t page_size = 256;

/// Returns the page that starts at the id `next`, and whether another follows. If so, it sets
/// `next` to the start of that page.
std::pair<std::vector<NamedEntry>, bool> read_next_page(const Registry& registry, FilterId& next) {
  std::vector<NamedEntry> page = registry.list_by_id(next, page_size + 1);
  const bool has_more = page.size() > page_size;
  if (has_more) {
    next = page.back().entry->id;
    page.pop_back();
  }
  return {std::move(page), has_more};
}

}  // namespace

void for_each_filter(const Registry& registry,
                     const std::function<void(const NamedEntry&)>& visit) {
  for (FilterId next{};;) {
    const auto [page, has_more] = read_next_page(registry, next);
    for (const NamedEntry& filter : page) visit(filter);
    if (!has_more) return;
  }
}

CatalogSnapshot::CatalogSnapshot(const CatalogState& catalog_state, const Registry& registry,
                                 OpenSnapshots& open, std::uint32_t number, Request request)
    : state(catalog_state),
      open_(open),
      registry_(&registry),
      mark_(2 * number),
      request_(std::move(request)) {
  request_.writer_options.noted_bits = &undo_record_count_;
  const std::lock_guard lock(open_.mutex);
  open_.snapshots.push_back(this);
}

std::vector<CatalogSnapshot::Item> CatalogSnapshot::take_items() {
  std::vector<Item> items;
  while (take_page(items) && items.empty()) {
  }
  return items;
}

bool CatalogSnapshot::take_page(std::vector<Item>& items) {
  // Destroyed after the mutex is unlocked.
  std::shared_ptr<const Registry> flushed;
  const std::lock_guard lock(open_.mutex);
  items.swap(preserved_items_);
  preserved_count_ = items.size();
  if (!items.empty() || registry_ == nullptr) return !items.empty();
  auto [page, has_more] = read_next_page(*registry_, next_id_);
  for (NamedEntry& filter : page)
    capture_entry(filter.name, to_stored_entry(std::move(filter.entry)), items);
  if (has_more) return true;
  registry_ = nullptr;
  if (flushed_) charge_all_items();
  flushed.swap(flushed_);
  flushed_bytes_ = 0;
  return true;
}

void CatalogSnapshot::release_item(Item& item) {
  {
    const std::lock_guard lock(open_.mutex);
    if (const auto node = charges_.extract(item.entry.get()))
      retained_bytes_ -= node.mapped().retained_bytes;
  }
  item.writer.reset();
  item.entry.reset();
}

void CatalogSnapshot::close() {
  std::vector<Item> remaining_items;
  const std::lock_guard lock(open_.mutex);
  std::erase(open_.snapshots, this);
  registry_ = nullptr;
  flushed_.reset();
  remaining_items.swap(preserved_items_);
  preserved_count_ = 0;
}

void CatalogSnapshot::preserve_entry(std::string_view name, const EntryPointer& entry) {
  if (registry_ == nullptr || entry->id < next_id_) return;
  const std::size_t before = preserved_items_.size();
  capture_entry(name, entry, preserved_items_);
  preserved_count_ += preserved_items_.size() - before;
}

void CatalogSnapshot::switch_to_flushed_registry(const std::shared_ptr<const Registry>& flushed,
                                                 std::uint64_t bytes) {
  if (registry_ == nullptr) return charge_all_items();
  if (flushed_) return;
  flushed_ = flushed;
  registry_ = flushed.get();
  if (request_.tracks_discards) flushed_bytes_ = bytes;
}

void CatalogSnapshot::charge_discard(const StoredEntry& entry, Discard discard) {
  const auto found = charges_.find(&entry);
  if (found == charges_.end()) return;
  Charge& charge = found->second;
  // The writer retains the captured layers, and the item retains the filter's current ones.
  set_retained_bytes(charge, discard == Discard::layers
                                 ? charge.captured_bytes
                                 : charge.retained_bytes + entry.filter.reserved_bytes());
}

void CatalogSnapshot::charge_all_items() {
  for (auto& [entry, charge] : charges_)
    set_retained_bytes(charge, std::max(charge.retained_bytes, charge.captured_bytes));
}

void CatalogSnapshot::set_retained_bytes(Charge& charge, std::uint64_t bytes) {
  retained_bytes_ += bytes - std::exchange(charge.retained_bytes, bytes);
}

/// Appends `entry` to `items`, unless its mark shows that it is newer than the snapshot or
/// captured.
void CatalogSnapshot::capture_entry(std::string_view name, EntryPointer entry,
                                    std::vector<Item>& items) {
  if (entry->snapshot_mark >= mark_ || (request_.selects_filter && !request_.selects_filter(name)))
    return;
  const StoredEntry& stored = *entry;
  const std::uint64_t revision = FilterInternals::get_revision(stored.filter);
  items.push_back({std::string(name), std::move(entry), stored.expires_at, stored.flags, revision,
                   stored.mutation_count,
                   !request_.needs_data || request_.needs_data(stored.id, revision)
                       ? std::make_unique<FilterWriter>(stored.filter, request_.writer_options)
                       : nullptr});
  if (request_.tracks_discards) charges_.try_emplace(&stored, stored.filter.reserved_bytes());
}

}  // namespace bloomsrv::engine
