#include "engine/store_state.hpp"

#include <algorithm>

namespace bloomsrv::engine {
namespace {

/// Inserts `filter` into `page`, which is sorted by `get_key`, and keeps at most `limit` filters.
/// It replaces a filter with the same key.
template <typename GetKey>
void insert_into_page(std::vector<NamedEntry>& page, NamedEntry filter, std::size_t limit,
                      GetKey get_key) {
  const auto position = std::ranges::lower_bound(page, get_key(filter), {}, get_key);
  if (position != page.end() && get_key(*position) == get_key(filter)) {
    *position = std::move(filter);
  } else {
    page.insert(position, std::move(filter));
    page.resize(std::min(page.size(), limit));
  }
}

/// Calls `fetch_page` with ever larger sizes until it yields `limit` unexpired filters, or all.
template <typename FetchPage>
std::vector<NamedEntry> list_unexpired(const Catalog& catalog, std::size_t limit,
                                       FetchPage fetch_page) {
  for (std::size_t requested_count = limit;; requested_count *= 4) {
    std::vector<NamedEntry> page = fetch_page(requested_count);
    const bool is_last_page = page.size() < requested_count;
    std::erase_if(page,
                  [&](const NamedEntry& filter) { return catalog.has_expired(*filter.entry); });
    if (page.size() > limit) page.resize(limit);
    if (is_last_page || page.size() == limit) return page;
  }
}

}  // namespace

std::vector<NamedEntry> StoreState::list(std::string_view after, std::size_t limit,
                                         std::string_view prefix) const {
  std::vector<NamedEntry> page = list_unexpired(catalog_, limit, [&](std::size_t count) {
    return catalog_.get_registry().list(after, count, prefix);
  });
  for (const ReadOnlyFilter& read_only : read_only_filters_) {
    if (read_only.name <= after || !read_only.name.starts_with(prefix)) continue;
    insert_into_page(page, {read_only.name, read_only.get_entry()}, limit,
                     [](const NamedEntry& filter) { return std::string_view(filter.name); });
  }
  return page;
}

std::vector<NamedEntry> StoreState::list_by_id(const FilterId& first, std::size_t limit) const {
  std::vector<NamedEntry> page = list_unexpired(catalog_, limit, [&](std::size_t count) {
    return catalog_.get_registry().list_by_id(first, count);
  });
  for (const ReadOnlyFilter& read_only : read_only_filters_) {
    if (read_only.get_entry()->id < first) continue;
    insert_into_page(page, {read_only.name, read_only.get_entry()}, limit,
                     [](const NamedEntry& filter) { return filter.entry->id; });
  }
  return page;
}

std::shared_ptr<Export> StoreState::begin_export(EntryPointer entry, bool is_dense) {
  // Each export can come to retain a copy of its filter, faster than the periodic check runs.
  limit_exports();
  return exports_.begin_export(
      std::move(entry), {.now = get_elapsed_time(), .date = get_wall_time(), .is_dense = is_dense});
}

std::shared_ptr<Export> StoreState::begin_backup(
    std::function<bool(std::string_view)> is_selected) {
  return exports_.begin_backup(catalog_, {.selects_filter = std::move(is_selected),
                                          .writer_options = {.now = get_elapsed_time(),
                                                             .date = get_wall_time(),
                                                             .allows_later_adds = true}});
}

void StoreState::limit_exports() {
  const std::uint64_t max_bytes = max_memory_ + get_working_memory_limits().share_bytes / 2;
  exports_.enforce_memory_limit(
      max_bytes - std::min(max_bytes, catalog_.get_used_bytes() + reserved_bytes_), catalog_);
}

bool StoreState::is_within_memory_limit() const {
  return catalog_.get_used_bytes() + catalog_.get_uninstalled_bytes() + reserved_bytes_ <=
         std::min(catalog_.get_max_memory(), max_memory_);
}

}  // namespace bloomsrv::engine
