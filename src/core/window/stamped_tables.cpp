#include "core/window/stamped_tables.hpp"

#include <cassert>
#include <format>

namespace bloomsrv::window {
namespace {

using table::Probe;
using table::StampSet;

constexpr unsigned stamp_count = StampedTables::Layer::stamp_count;
constexpr StampSet all_stamps = (1U << stamp_count) - 1;

// A stamp stays open for a quarter of a window at most, so an item lasts 1.27 windows at most.
constexpr Time stamps_per_window = 4;
// A stamp also closes once it has 1/9 of the capacity, which is 0.13 of `item_count`. The live
// fingerprints are then the items of 1.02 windows plus, at most, the older items of one stamp.
constexpr std::uint64_t stamps_per_capacity = 9;
constexpr std::uint64_t capacity_percent = 116;

// A sweep begins when only this many stamps are unused. The sweep must end before they are used,
// which takes adds for 2/9 of the capacity.
constexpr int min_unused_stamps = 2;
constexpr std::uint64_t slots_swept_per_add = 8;
// About 0.2 ms of work.
constexpr std::uint64_t slots_per_sweep_step = 128 << 10;

}  // namespace

std::optional<table::Geometry> StampedTables::plan_first_table(const Settings& settings,
                                                               double rate) {
  return table::plan_table(settings.item_count * capacity_percent / 100 + 1,
                           rate * table::get_first_rate_share(settings), stamp_bits);
}

/// The margin covers the time that a reply takes, and the differences between replicas' clocks.
Time StampedTables::get_lifetime() const {
  return window_ms_ + std::min<Time>(window_ms_ / 50, 2000);
}

StampSet StampedTables::get_live_stamps(Time now) const {
  StampSet live = 0;
  for (unsigned stamp = 0; stamp < stamp_count; ++stamp)
    live |= StampSet{expiries_[stamp] > now} << stamp;
  return live;
}

std::uint64_t StampedTables::count_slots_with_stamp(unsigned stamp) const {
  return stack.sum_over_layers(
      [&](const Layer& layer) { return layer.count_slots_with_stamp(stamp); });
}

StampSet StampedTables::get_used_stamps() const {
  StampSet used = 0;
  for (const Layer& layer : stack.layers) {
    for (unsigned stamp = 0; stamp < stamp_count; ++stamp)
      used |= StampSet{layer.count_slots_with_stamp(stamp) != 0} << stamp;
  }
  return used;
}

AddResult StampedTables::add(MutationContext& context, std::span<const Hash> hashes, Answer* added,
                             Time now, double rate) {
  AddResult result;
  if (hashes.empty()) return result;
  if (stack.layers.empty()) {
    result.refusal = stack.append_table(context, plan_first_table(context.settings, rate));
    if (result.refusal != Refusal::none) return result;
  }
  stack.set_live_stamps(get_live_stamps(now));
  const bool renews = context.settings.renew;
  std::uint64_t stamp_capacity = 0;
  std::uint64_t stamped_count = 0;
  result.accepted =
      stack.for_each_location<true>(hashes, [&](std::size_t i, const table::Location& location) {
        // A sweep in `prepare_stamp` keeps these probes valid, since it empties only expired slots.
        Layer* layer = stack.layers.data();
        const Probe first = layer->probe_buckets(location);
        Probe probe_result = first;
        // An item in a newer table is inserted again if an older table has free capacity. Its
        // previous slot then expires.
        bool may_move = false;
        while (!probe_result.is_match() && layer != &stack.layers.back()) {
          may_move |= layer++->has_capacity();
          probe_result = layer->probe_buckets(layer->locate(hashes[i]));
        }
        if (probe_result.is_match() && !renews) return true;
        if (stamp_capacity == 0) [[unlikely]] {
          stamp_capacity = prepare_stamp(now);
          context.has_changed = true;
        }
        if (probe_result.is_match() && !may_move) {
          if (!layer->update_stamp(probe_result, open_stamp_)) return true;
        } else {
          result.refusal = stack.insert(context, hashes[i], first, rate, open_stamp_);
          added[i] = Answer{!probe_result.is_match()};
        }
        --stamp_capacity;
        ++stamped_count;
        return result.refusal == Refusal::none;
      });
  if (stamped_count != 0 && needs_sweep()) {
    sweep(stamped_count * slots_swept_per_add);
    sweep_if_due(context, now);
  }
  return result;
}

std::uint64_t StampedTables::prepare_stamp(Time now) {
  const std::uint64_t limit = stack.get_capacity() / stamps_per_capacity + 1;
  if (expiries_[open_stamp_] <= now || now - opened_at_ >= window_ms_ / stamps_per_window ||
      (count_slots_with_stamp(open_stamp_) >= limit && has_spare_stamp())) {
    open_next_stamp(now);
  }
  if (const Time expiry = now + get_lifetime();
      std::exchange(expiries_[open_stamp_], expiry) <= now)
    stack.set_live_stamps(get_live_stamps(now));
  return count_slots_with_stamp(open_stamp_) < limit ? limit - count_slots_with_stamp(open_stamp_)
                                                     : UINT64_MAX;
}

bool StampedTables::has_spare_stamp() const {
  return std::popcount(all_stamps & ~(stack.get_live_stamps() & get_used_stamps())) >
         stamps_per_window;
}

void StampedTables::close_open_stamp(Time now) {
  if (has_spare_stamp()) opened_at_ = std::max<Time>(0, now - window_ms_ / stamps_per_window);
}

void StampedTables::postpone_stamps(Time added_since, Time duration) {
  const Time min_expiry = added_since + get_lifetime();
  if (expiries_[open_stamp_] >= min_expiry) opened_at_ += duration;
  for (Time& expiry : expiries_) expiry += expiry >= min_expiry ? duration : 0;
}

void StampedTables::open_next_stamp(Time now) {
  // Incremental sweeps normally leave an unused stamp, unless the window is far too short for its
  // size.
  for (std::uint64_t swept = 0; get_used_stamps() == all_stamps && swept < get_slot_count();
       swept += slots_per_sweep_step)
    sweep(slots_per_sweep_step);
  const StampSet unused = all_stamps & ~get_used_stamps();
  // Only a forged file can have every stamp live. The open stamp then stays open.
  if (unused == 0) return;
  open_stamp_ = std::countr_zero(unused);
  opened_at_ = now;
}

void StampedTables::advance(MutationContext& context, Time now) {
  if (const StampSet live = get_live_stamps(now); live != stack.get_live_stamps()) {
    stack.set_live_stamps(live);
    context.has_changed = true;
  }
  stack.remove_empty_tables(context);
  sweep_if_due(context, now);
}

Time StampedTables::get_next_work_time(Time now) const {
  Time next = needs_sweep() ? next_sweep_ : never;
  for (const Time expiry : expiries_) next = expiry > now ? std::min(next, expiry) : next;
  return next;
}

bool StampedTables::needs_sweep() const {
  const StampSet used = get_used_stamps();
  return (used & ~stack.get_live_stamps()) != 0 &&
         std::popcount(all_stamps & ~used) <= min_unused_stamps;
}

std::uint64_t StampedTables::get_slot_count() const {
  return stack.sum_over_layers(
      [](const Layer& layer) { return layer.get_geometry().get_slot_count(); });
}

void StampedTables::sweep(std::uint64_t count) {
  assert(count != 0);
  const std::uint64_t step_count = std::max<std::uint64_t>(1, get_slot_count() / count);
  for (Layer& layer : stack.layers)
    layer.sweep(layer.get_geometry().get_slot_count() / step_count + 1);
}

/// At this rate a full sweep takes 1/8 of a window. After a burst, little more time may be
/// available.
void StampedTables::sweep_if_due(MutationContext& context, Time now) {
  if (now < next_sweep_ || !needs_sweep()) return;
  sweep(slots_per_sweep_step);
  const auto steps = static_cast<Time>(get_slot_count() / slots_per_sweep_step + 1);
  next_sweep_ = now + std::max<Time>(1, window_ms_ / 8 / steps);
  context.has_changed = true;
}

void StampedTables::read_fields(ByteReader& reader, Time now) {
  reader(expiries_, opened_at_, next_sweep_, open_stamp_);
  const auto is_valid = [&](Time time) { return time >= 0 && time <= now + get_lifetime(); };
  if (!std::ranges::all_of(expiries_, is_valid) || !is_valid(opened_at_) ||
      !is_valid(next_sweep_) || open_stamp_ >= stamp_count) {
    throw FormatError(std::format(
        "invalid stamps: a time is outside [0, {}], or the open stamp {} is not below {}",
        now + get_lifetime(), open_stamp_, stamp_count));
  }
  stack.set_live_stamps(get_live_stamps(now));
}

}  // namespace bloomsrv::window
