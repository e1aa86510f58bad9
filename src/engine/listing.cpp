#include "engine/listing.hpp"

#include <algorithm>
#include <map>

namespace bloomsrv::engine {

/// No index holds only these filters by id. A scan by id may have to skip many others, and a scan
/// by name must visit all of these. The two therefore alternate until either has the result.
std::vector<NamedEntry> list_prefix_by_id(const StoreState& store, std::string_view prefix,
                                          const FilterId& first, std::size_t limit) {
  if (prefix.empty()) return store.list_by_id(first, limit);
  const std::size_t page_size = std::max<std::size_t>(limit, 64);
  std::map<FilterId, NamedEntry> lowest_ids;
  // Returns false if `page` is the last of its scan.
  const auto merge_page = [&](const std::vector<NamedEntry>& page) {
    for (const NamedEntry& filter : page) {
      if (filter.name.starts_with(prefix) && filter.entry->id >= first)
        lowest_ids.try_emplace(filter.entry->id, filter);
      if (lowest_ids.size() > limit) lowest_ids.erase(std::prev(lowest_ids.end()));
    }
    return page.size() == page_size;
  };
  FilterId from = first;
  for (std::string after;;) {
    const std::vector by_id = store.list_by_id(from, page_size);
    if (!merge_page(by_id)) break;
    from = by_id.back().entry->id;
    if (lowest_ids.size() == limit && lowest_ids.upper_bound(from) == lowest_ids.end()) break;
    const std::vector by_name = store.list(after, page_size, prefix);
    if (!merge_page(by_name)) break;
    after = by_name.back().name;
  }
  std::vector<NamedEntry> page;
  page.reserve(lowest_ids.size());
  for (auto& [id, filter] : lowest_ids) page.push_back(std::move(filter));
  return page;
}

std::size_t count_prefix(const StoreState& store, std::string_view prefix) {
  if (prefix.empty()) return store.size();
  return store.get_catalog().get_registry().count(prefix) +
         std::ranges::count_if(store.get_read_only_filters(), [&](const ReadOnlyFilter& shown) {
           return shown.name.starts_with(prefix);
         });
}

}  // namespace bloomsrv::engine
