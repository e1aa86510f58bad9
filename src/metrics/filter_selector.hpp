#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "pipeline/scope.hpp"

namespace bloomsrv::metrics {

/// The maximum number of filters that get their own time series.
inline constexpr std::size_t max_reported_filters = 100;

/// Selects the filters to report: up to half by recent traffic, and the rest by size. A filter that
/// has recently rejected adds ranks highest by traffic.
class FilterSelector {
 public:
  /// `store` must outlive the selector.
  FilterSelector(const engine::Store& store, engine::Scope scope) : store_(store), scope_(scope) {}

  /// Ranks the next page of filters, in about a millisecond. Returns false after the last page.
  bool scan_next_page();

  /// Returns the selected filters, keyed by name.
  [[nodiscard]] std::map<std::string, std::shared_ptr<Entry>> get_selected() const;
  [[nodiscard]] std::size_t get_scanned_count() const { return scanned_count_; }

 private:
  /// The highest-scoring filters so far. On a tie, the first name ranks higher.
  using Ranking = std::multimap<std::uint64_t, NamedEntry, std::greater<>>;

  const engine::Store& store_;
  const engine::Scope scope_;
  std::string cursor_;
  std::size_t scanned_count_ = 0;
  Ranking largest_;
  Ranking busiest_;
};

}  // namespace bloomsrv::metrics
