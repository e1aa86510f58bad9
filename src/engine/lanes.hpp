#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/job.hpp"

namespace bloomsrv::engine {

/// Returns the total item cost of `jobs` if they only add, remove and look up items, and otherwise
/// std::nullopt.
std::optional<std::size_t> get_item_only_cost(std::span<Job* const> jobs);

/// Partitions `jobs` into at most `max_lane_count` lanes, each in the original order. Running the
/// lanes in parallel gives the same filters and answers as running the jobs in sequence, as a
/// replay does. REQUIRES: no other mutation is applied until the lanes have run.
///
/// Jobs that share a filter share a lane. So do all jobs that might allocate or free memory, since
/// their order decides which of them the memory limit rejects. If any job does more than process
/// items, there is one lane.
std::vector<std::vector<Job*>> partition_jobs(std::span<Job* const> jobs, const Catalog& catalog,
                                              std::size_t max_lane_count);

}  // namespace bloomsrv::engine
