#pragma once

#include <array>

#include "core/table/table_stack.hpp"

namespace bloomsrv::window {

/// A window's items, stored in fingerprint tables. Each fingerprint has one of 16 stamps. One stamp
/// at a time is open and is given to adds. All fingerprints with a stamp expire together, one
/// window after the last add with that stamp. A stamp can be reused once a sweep has emptied its
/// slots.
///
/// All times are on the window's local clock.
class StampedTables {
 public:
  static constexpr unsigned stamp_bits = 4;

  struct Layer : table::Table<stamp_bits> {
    using Table::Table;
    /// The overhead covers the counts and the times of the stamps.
    static std::uint64_t get_reservation_bytes(const table::Geometry& geometry) {
      return geometry.get_size_bytes() + 5 * layer_overhead;
    }
  };

  /// The number of bytes that `write_fields` writes.
  static constexpr std::size_t fields_size = 8 * Layer::stamp_count + 8 + 8 + 1;

  /// `rate` is the false-positive rate of all tables together.
  static std::optional<table::Geometry> plan_first_table(const Settings& settings, double rate);

  explicit StampedTables(const Settings& settings)
      : window_ms_(Time{1000} * settings.window_seconds) {}

  /// Sets `found[i]` for each hash that matches a slot whose stamp is live at `now`.
  void find(std::span<const Hash> hashes, Answer* found, Time now) const {
    stack.find(hashes, found, get_live_stamps(now));
  }

  /// Inserts or renews each hash, and sets `added[i]` for each new item. Creates the first table if
  /// there is none. REQUIRES: `now` is the last time passed to `advance`.
  AddResult add(MutationContext& context, std::span<const Hash> hashes, Answer* added, Time now,
                double rate);

  /// Expires the stamps that are due at `now`, frees the emptied tables, and continues a sweep.
  void advance(MutationContext& context, Time now);
  /// Returns when `advance` next has work, or `never`. `now` is the last time passed to `advance`.
  [[nodiscard]] Time get_next_work_time(Time now) const;

  /// Makes the next add open a new stamp, if enough stamps are free.
  void close_open_stamp(Time now);
  /// Postpones by `duration` the expiry of each stamp whose last add was at `added_since` or later.
  void postpone_stamps(Time added_since, Time duration);

  void write_fields(ByteWriter& writer) const {
    writer(expiries_, opened_at_, next_sweep_, open_stamp_);
  }
  /// Reads the state of the stamps that `write_fields` wrote. Throws FormatError.
  void read_fields(ByteReader& reader, Time now);

  table::TableStack<Layer> stack;

 private:
  /// Returns how long a fingerprint stays live after the last add with its stamp.
  [[nodiscard]] Time get_lifetime() const;
  [[nodiscard]] table::StampSet get_live_stamps(Time now) const;
  /// Returns the stamps that occur in any slot, whether live or expired.
  [[nodiscard]] table::StampSet get_used_stamps() const;
  [[nodiscard]] std::uint64_t count_slots_with_stamp(unsigned stamp) const;

  /// Opens a new stamp if the open one is too old or too full, and extends the open stamp's expiry.
  /// Returns how many fingerprints may get the stamp before the next call.
  std::uint64_t prepare_stamp(Time now);
  void open_next_stamp(Time now);
  /// Returns whether enough stamps are free to close the open stamp early, and still open one every
  /// quarter of a window.
  [[nodiscard]] bool has_spare_stamp() const;

  /// Returns whether expired slots exist and at most `min_unused_stamps` stamps are unused.
  [[nodiscard]] bool needs_sweep() const;
  [[nodiscard]] std::uint64_t get_slot_count() const;
  /// Sweeps about `count` slots, divided among the tables by size so that all finish together.
  void sweep(std::uint64_t count);
  /// Runs one timed sweep step, if a sweep is needed and `next_sweep_` has been reached.
  void sweep_if_due(MutationContext& context, Time now);

  Time window_ms_;
  // For each stamp, the time at which its fingerprints expire.
  std::array<Time, Layer::stamp_count> expiries_{};
  Time opened_at_ = 0;
  Time next_sweep_ = 0;
  std::uint8_t open_stamp_ = 0;
};

}  // namespace bloomsrv::window
