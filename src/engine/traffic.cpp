#include "engine/traffic.hpp"

#include <algorithm>
#include <numeric>
#include <span>

#include "operations/clock.hpp"

namespace bloomsrv::engine {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;

std::uint64_t make_key(std::string_view name) {
  return compute_checksum(name) | std::uint64_t{1} << 63;
}

}  // namespace

/// Returns the slot for `key`, or null. A name without a slot subtracts its `items` from the weight
/// of the least active slot in its set, and takes that slot once the weight is used up. Short-lived
/// names therefore cannot evict a busy one.
Traffic::Slot* Traffic::acquire_slot(std::uint64_t key, std::int64_t items) {
  Set& set = sets_[key % set_count];
  Slot* victim = set.data();
  for (Slot& slot : set) {
    const std::uint64_t owner = slot.key.load(relaxed);
    if (owner == key) return &slot;
    if (owner == 0) {
      victim = &slot;
      break;
    }
    if (slot.recent_weight.load(relaxed) < victim->recent_weight.load(relaxed)) victim = &slot;
  }
  // Racing threads can lose a few counts here, which is not worth a lock.
  const std::int64_t remaining = victim->recent_weight.load(relaxed) - items;
  victim->recent_weight.store(std::max<std::int64_t>(0, remaining), relaxed);
  if (remaining >= 0) return nullptr;
  for (auto& counter : victim->counters) counter.store(0, relaxed);
  victim->key.store(key, relaxed);
  return victim;
}

void Traffic::record(std::string_view name, const Counts& counts) {
  const auto items = static_cast<std::int64_t>(std::reduce(counts.begin(), counts.end()));
  if (items == 0) return;
  static std::atomic<std::size_t> threads = 0;
  thread_local const std::size_t thread = threads++;
  Slot& total = totals_[thread % totals_.size()];
  Slot* const name_slot = acquire_slot(make_key(name), items);
  for (std::size_t event = 0; event < event_count; ++event) {
    if (counts[event] == 0) continue;
    total.counters[event].fetch_add(counts[event], relaxed);
    if (name_slot != nullptr) name_slot->counters[event].fetch_add(counts[event], relaxed);
  }
  if (name_slot != nullptr)
    name_slot->recent_weight.store(name_slot->recent_weight.load(relaxed) + items, relaxed);
}

Traffic::Counts Traffic::get_totals() const {
  Counts sums{};
  for (const Slot& slot : totals_) {
    for (std::size_t event = 0; event < event_count; ++event) sums[event] += slot.counters[event];
  }
  return sums;
}

std::optional<Traffic::Stats> Traffic::find_stats(std::string_view name) const {
  const std::uint64_t key = make_key(name);
  for (const Slot& slot : sets_[key % set_count]) {
    if (slot.key != key) continue;
    Stats stats{.recent_weight = slot.recent_weight};
    std::ranges::copy(slot.counters, stats.counts.begin());
    return stats;
  }
  return std::nullopt;
}

void Traffic::decay() {
  const std::int64_t minute = get_uptime() / std::chrono::minutes(1);
  const std::int64_t last = last_decay_minute_.exchange(minute);
  if (last == 0 || last >= minute) return;
  for (Set& set : std::span(sets_.get(), set_count)) {
    for (Slot& slot : set)
      slot.recent_weight = slot.recent_weight >> std::min<std::int64_t>(minute - last, 63);
  }
}

}  // namespace bloomsrv::engine
