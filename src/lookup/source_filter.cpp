#include "lookup/source_filter.hpp"

#include <algorithm>
#include <cassert>
#include <utility>

namespace bloomsrv::lookup {
namespace {

constexpr std::uint64_t min_capacity = 10'000;
// The number of lookups of absent values needed to estimate the false positive rate.
constexpr std::uint64_t min_sample_count = 1000;

std::string_view to_item(const Digest& digest) { return {digest.data(), digest.size()}; }

}  // namespace

/// Each instance has a random seed, so a rebuild also removes a frequently queried false positive.
SourceFilter::Instance::Instance(const FilterId& id, std::uint64_t capacity, MemoryBudget* budget)
    : entry(id, Settings{capacity, target_rate, 0, 2, engine::make_random_seed()}, budget) {}

void SourceFilter::Instance::add_digests(std::span<const Digest> digests) {
  std::vector<std::string_view> items(digests.size());
  std::ranges::transform(digests, items.begin(), to_item);
  std::vector<Answer> added(items.size());
  try {
    if (entry.filter.add(items, added).refusal == Refusal::none) return;
  } catch (const std::bad_alloc&) {
  }
  has_rejected_value = true;
}

SourceFilter::SourceFilter(Column get_column, std::chrono::milliseconds max_staleness,
                           MemoryBudget& budget)
    : freshness_(max_staleness),
      budget_(budget),
      column_(std::make_shared<Column>(std::move(get_column))),
      live_(std::make_shared<Instance>(id_, min_capacity, nullptr)) {}

FilterAnswer SourceFilter::check_value(std::string_view value) {
  std::string scratch;
  const std::shared_lock lock(mutex_);
  if (!freshness_.covers(engine::get_uptime()) || live_->has_rejected_value)
    return FilterAnswer::unknown;
  const std::optional canonical = column_->canonicalize(value, scratch);
  if (!canonical) return FilterAnswer::unknown;
  if (live_->entry.filter.contains(to_item(compute_digest(*canonical)))) return FilterAnswer::maybe;
  ++negative_count_;
  return FilterAnswer::absent;
}

bool SourceFilter::exceeds_target_rate() {
  if (negative_count_ + false_positive_count_ < min_sample_count) return false;
  const auto false_positive_count = static_cast<double>(false_positive_count_.exchange(0));
  return false_positive_count >
         target_rate * (false_positive_count + static_cast<double>(negative_count_.exchange(0)));
}

void SourceFilter::add_digest(const Digest& digest) {
  const std::shared_lock lock(mutex_);
  live_->add_digests({&digest, 1});
  if (building_) building_->add_digests({&digest, 1});
}

void SourceFilter::add_value(std::string_view value) {
  std::string scratch;
  if (const std::optional canonical = get_column()->canonicalize(value, scratch))
    add_digest(compute_digest(*canonical));
}

void SourceFilter::begin_build(std::uint64_t row_count, std::uint64_t available_bytes) {
  budget_.set_limit(available_bytes);
  auto instance = std::make_shared<Instance>(
      id_, std::clamp(2 * row_count, min_capacity, max_item_count), &budget_);
  const std::lock_guard lock(mutex_);
  building_.swap(instance);
}

void SourceFilter::add_to_build(std::span<const Digest> digests) {
  assert(building_);
  building_->add_digests(digests);
  if (building_->has_rejected_value) throw OverBudget();
}

void SourceFilter::cancel_build() {
  const std::lock_guard lock(mutex_);
  building_.reset();
}

void SourceFilter::finish_build() {
  const std::lock_guard lock(mutex_);
  assert(building_);
  if (building_->has_rejected_value) throw OverBudget();
  live_ = std::exchange(building_, nullptr);
  negative_count_ = false_positive_count_ = 0;
}

void SourceFilter::mark_caught_up(engine::Instant start_time) {
  const std::shared_lock lock(mutex_);
  if (live_->has_rejected_value) throw OverBudget();
  freshness_.record_catch_up(start_time);
}

void SourceFilter::set_column(const Column& column) {
  const std::lock_guard lock(mutex_);
  column_ = std::make_shared<Column>(column);
  // Free the stale filter's memory for the next build.
  live_ = std::make_shared<Instance>(id_, min_capacity, nullptr);
}

std::shared_ptr<const Column> SourceFilter::get_column() const {
  const std::shared_lock lock(mutex_);
  return column_;
}

std::shared_ptr<Entry> SourceFilter::get_entry() const {
  const std::shared_lock lock(mutex_);
  return {live_, &live_->entry};
}

}  // namespace bloomsrv::lookup
