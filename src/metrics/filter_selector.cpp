#include "metrics/filter_selector.hpp"

namespace bloomsrv::metrics {
namespace {

constexpr std::size_t page_size = 4096;

/// Inserts `filter` into `ranking`, and keeps only the `max_size` highest scores.
void update_ranking(auto& ranking, std::size_t max_size, std::uint64_t score,
                    const NamedEntry& filter) {
  if (ranking.size() == max_size && score <= ranking.rbegin()->first) return;
  ranking.emplace(score, filter);
  if (ranking.size() > max_size) ranking.erase(std::prev(ranking.end()));
}

}  // namespace

bool FilterSelector::scan_next_page() {
  const std::vector<NamedEntry> page = scope_.list(store_, cursor_, page_size);
  for (const NamedEntry& filter : page) {
    update_ranking(largest_, max_reported_filters, filter.entry->filter.reserved_bytes(), filter);
    const std::optional traffic_stats = store_.get_traffic().find_stats(filter.name);
    if (!traffic_stats || traffic_stats->recent_weight == 0) continue;
    const bool has_rejected_adds = traffic_stats->counts[engine::Traffic::rejected_add] != 0;
    update_ranking(busiest_, max_reported_filters / 2,
                   traffic_stats->recent_weight | std::uint64_t{has_rejected_adds} << 63, filter);
  }
  scanned_count_ += page.size();
  if (page.size() < page_size) return false;
  cursor_ = page.back().name;
  return true;
}

std::map<std::string, std::shared_ptr<Entry>> FilterSelector::get_selected() const {
  std::map<std::string, std::shared_ptr<Entry>> filters;
  for (const Ranking* ranking : {&busiest_, &largest_}) {
    for (const auto& [score, filter] : *ranking) {
      if (filters.size() < max_reported_filters) filters.emplace(filter.name, filter.entry);
    }
  }
  return filters;
}

}  // namespace bloomsrv::metrics
