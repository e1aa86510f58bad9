#pragma once

#include <array>
#include <string>
#include <vector>

#include "engine/store.hpp"
#include "lookup/source.hpp"
#include "metrics/counters.hpp"
#include "metrics/filter_selector.hpp"
#include "net/server_status.hpp"

namespace bloomsrv::metrics {

/// Returns the resident set size of this process.
std::uint64_t get_resident_bytes();

/// The data sources of /metrics. The referenced objects must outlive it.
struct MetricsPage {
  /// Returns the page in the Prometheus text format.
  [[nodiscard]] std::string render(const FilterSelector& filters) const;

  const engine::Store& store;
  const net::ServerStatus& status;
  /// Null without --source-url.
  const lookup::Source* source = nullptr;
  /// Indexed by Protocol.
  std::array<const CallCounters*, 2> calls{};
};

}  // namespace bloomsrv::metrics
