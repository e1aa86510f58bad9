// How the catalog's deadlines follow the wall clock: dates, and the downtime of a reboot.

#include "catalog/catalog.hpp"

namespace bloomsrv::engine {

void Catalog::set_clock_state(const ClockState& state) {
  clock_ = state;
  wall_offset_ = state.reading.get_wall_offset();
  date_offset_ = state.date_offset;
}

void Catalog::update_clock(const ClockUpdate& update) {
  ClockState state = clock_;
  state.reading = update.reading;
  const Time offset = update.reading.get_wall_offset();
  const bool is_confirmed = update.cause == ClockUpdate::Cause::confirmation;
  // A step back only postpones dates, so it needs no confirmation.
  if (is_confirmed || offset < state.date_offset) {
    shift_dates(state.date_offset - offset);
    state.date_offset = offset;
  }
  if (update.cause == ClockUpdate::Cause::reboot) {
    ++state.reboot_count;
    if (!state.downtime) {
      state.downtime = {now_, clock_.reading.get_wall_offset()};
      mark_filters_for_downtime();
    }
  } else if (is_confirmed && state.downtime) {
    apply_downtime(state.downtime->start, std::max<Time>(0, offset - state.downtime->wall_offset));
    state.downtime.reset();
  }
  set_clock_state(state);
}

template <typename Predicate, typename Modify>
void Catalog::modify_deadlines(Predicate is_selected, Modify modify) {
  for (const StoredEntry* const scheduled : deadlines_.list_entries()) {
    if (!is_selected(*scheduled)) continue;
    const NamedEntry filter = std::move(registry_.list_by_id(scheduled->id, 1).at(0));
    const EntryPointer entry = to_stored_entry(filter.entry);
    // A filter that has expired stays expired, although no tick has removed it yet.
    if (has_expired(*entry)) continue;
    preserve_before_write(filter.name, entry);
    modify(*entry);
    deadlines_.update(*entry);
  }
}

void Catalog::shift_dates(Time shift) {
  if (shift == 0) return;
  modify_deadlines(
      [](const StoredEntry& entry) { return entry.has_flag(EntryFlag::expiry_is_date); },
      [&](StoredEntry& entry) { entry.expires_at = std::max<Time>(0, entry.expires_at + shift); });
}

void Catalog::mark_filters_for_downtime() {
  modify_deadlines(
      [](const StoredEntry&) { return true; },
      [](StoredEntry& entry) {
        entry.set_flag(EntryFlag::expiry_awaits_downtime,
                       entry.expires_at != never && !entry.has_flag(EntryFlag::expiry_is_date));
        entry.set_flag(EntryFlag::items_await_downtime, entry.filter.kind() == Kind::window);
        FilterInternals::close_add_group(entry.filter);
      });
}

/// A window that has emptied since `start` is not visited and keeps its flag. That is harmless,
/// since the flag affects only items from before a downtime, and those always have a deadline.
void Catalog::apply_downtime(Time start, Time duration) {
  modify_deadlines(
      [](const StoredEntry& entry) {
        return entry.has_flag(EntryFlag::expiry_awaits_downtime) ||
               entry.has_flag(EntryFlag::items_await_downtime);
      },
      [&](StoredEntry& entry) {
        if (entry.has_flag(EntryFlag::items_await_downtime))
          FilterInternals::age_items(entry.filter, start, duration);
        if (entry.has_flag(EntryFlag::expiry_awaits_downtime))
          entry.expires_at = std::max<Time>(0, entry.expires_at - duration);
        entry.set_flag(EntryFlag::expiry_awaits_downtime, false);
        entry.set_flag(EntryFlag::items_await_downtime, false);
      });
}

}  // namespace bloomsrv::engine
