#include "engine/lanes.hpp"

#include <algorithm>
#include <unordered_map>

namespace bloomsrv::engine {
namespace {

// Less work than this, which is about 50 µs, is not worth waking a thread.
constexpr std::size_t min_lane_cost = 16 << 10;

/// Returns the filter name of a Lookup or an ItemMutation, and otherwise null.
const std::string_view* get_filter_name(const Operation& operation) {
  if (const auto* const mutation = std::get_if<ItemMutation>(operation.get_mutation()))
    return &mutation->name;
  const auto* const lookup = std::get_if<Lookup>(std::get_if<Read>(&operation.request));
  return lookup != nullptr ? &lookup->name : nullptr;
}

/// Returns the name of the one filter that `job` uses, or null if it uses several or none.
const std::string_view* get_only_filter_name(const Job& job) {
  const std::string_view* found = nullptr;
  for (const Operation& operation : job.executor.get_slice()) {
    const std::string_view* const name = get_filter_name(operation);
    if (name == nullptr) continue;
    if (found != nullptr && *found != *name) return nullptr;
    found = name;
  }
  return found;
}

/// The work that a group of jobs does on one filter.
struct FilterUsage {
  std::size_t item_count = 0;
  std::size_t cost = 0;
  /// A job uses both this filter and another.
  bool is_in_multi_filter_job = false;
  bool has_claim = false;
  std::size_t lane = 0;
};

std::size_t count_hashes(const Job& job) {
  std::size_t count = 0;
  for (const Mutation& mutation : job.executor.get_mutations()) {
    for (const HashedItems& items : std::get<ItemMutation>(mutation).items)
      count += items.hashes.size();
  }
  return count;
}

}  // namespace

std::optional<std::size_t> get_item_only_cost(std::span<Job* const> jobs) {
  std::size_t cost = 0;
  for (const Job* job : jobs) {
    for (const Operation& operation : job->executor.get_slice()) {
      if (operation.has_request() && get_filter_name(operation) == nullptr) return std::nullopt;
    }
    cost += job->executor.get_item_cost();
  }
  return cost;
}

std::vector<std::vector<Job*>> partition_jobs(std::span<Job* const> jobs, const Catalog& catalog,
                                              std::size_t max_lane_count) {
  const std::size_t count =
      std::min({max_lane_count, jobs.size(), get_item_only_cost(jobs).value_or(0) / min_lane_cost});
  if (count <= 1) return {{jobs.begin(), jobs.end()}};

  // The first lane gets the work that cannot be moved.
  std::vector<std::size_t> costs(count);
  std::unordered_map<std::string_view, FilterUsage> usages;
  std::vector<const FilterUsage*> job_usages;
  std::vector<const Job*> multi_filter_jobs;
  for (const Job* job : jobs) {
    const std::string_view* const name = get_only_filter_name(*job);
    FilterUsage* const usage = name != nullptr ? &usages[*name] : nullptr;
    job_usages.push_back(usage);
    if (usage == nullptr) {
      multi_filter_jobs.push_back(job);
      costs[0] += job->executor.get_item_cost();
    } else {
      usage->item_count += count_hashes(*job);
      usage->has_claim |=
          std::ranges::any_of(job->executor.get_mutations(),
                              [](const Mutation& mutation) { return is_claim(&mutation); });
      usage->cost += job->executor.get_item_cost();
    }
  }
  if (usages.empty()) return {{jobs.begin(), jobs.end()}};
  for (const Job* job : multi_filter_jobs) {
    for (const Operation& operation : job->executor.get_slice()) {
      const std::string_view* const name = get_filter_name(operation);
      if (const auto usage = name != nullptr ? usages.find(*name) : usages.end();
          usage != usages.end())
        usage->second.is_in_multi_filter_job = true;
    }
  }
  std::vector<FilterUsage*> movable;
  for (auto& [name, usage] : usages) {
    const EntryPointer entry = usage.is_in_multi_filter_job ? nullptr : catalog.find(name);
    // A claim takes memory, and an add that completes one frees it.
    if (entry && !entry->has_claims && !usage.has_claim &&
        FilterInternals::get_free_capacity(entry->filter) >=
            std::max<std::size_t>(1, usage.item_count)) {
      movable.push_back(&usage);
    } else {
      costs[0] += usage.cost;
    }
  }
  std::ranges::sort(movable, std::greater(), &FilterUsage::cost);
  for (FilterUsage* usage : movable) {
    usage->lane = std::ranges::min_element(costs) - costs.begin();
    costs[usage->lane] += usage->cost;
  }

  std::vector<std::vector<Job*>> lanes(count);
  for (std::size_t i = 0; i < jobs.size(); ++i)
    lanes[job_usages[i] != nullptr ? job_usages[i]->lane : 0].push_back(jobs[i]);
  std::erase_if(lanes, [](const std::vector<Job*>& lane) { return lane.empty(); });
  return lanes;
}

}  // namespace bloomsrv::engine
