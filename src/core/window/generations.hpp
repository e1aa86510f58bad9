#pragma once

#include "core/bloom/layer_stack.hpp"

namespace bloomsrv::window {

/// A window in format 1: generations of Bloom layers. Each generation receives the adds of 0.255
/// windows, and five are live, so an item lasts from 1.02 to 1.275 windows. Generations are
/// read-only, except during the replay of a format 1 journal, in which their sizes determined which
/// later writes fitted in memory.
///
/// Times here are milliseconds since the start of generation 0.
class Generations {
 public:
  static constexpr std::int64_t max_live_count = 5;

  explicit Generations(const Settings& settings)
      : period_ms_(std::int64_t{255} * settings.window_seconds) {}

  /// Returns the bytes that `max_live_count` generations of the default size reserve.
  static std::uint64_t get_default_reservation_bytes(const Settings& settings);

  /// Sets `found[i]` for each hash that is in a generation that is live at `now`.
  void find(std::span<const Hash> hashes, Answer* found, Time now) const;

  /// Replays an add of a format 1 journal into the generation for `now`, which is created if
  /// needed.
  AddResult replay_add(MutationContext& context, std::span<const Hash> hashes, Answer* added,
                       Time now);

  /// Returns the fraction of the filter's false-positive rate that the layers may have used.
  [[nodiscard]] double get_rate_share() const;

  /// Frees the generations that have expired at `now`.
  void remove_expired(MutationContext& context, Time now);
  /// Returns when the oldest generation expires, or `never` if there is none.
  [[nodiscard]] Time get_next_expiry() const;
  /// Returns when the newest generation began, or 0 if there is none.
  [[nodiscard]] Time get_newest_start() const;

  [[nodiscard]] bool empty() const { return generations_.empty(); }
  [[nodiscard]] std::size_t get_layer_count() const;
  [[nodiscard]] std::uint64_t get_reserved_bytes() const;
  void accumulate_stats(FilterStats& stats) const;
  void describe_layers(LayerList& list) const;
  void append_parts(const SerializeOptions& options, Parts& parts) const;

  /// Validates a stored layer, appends it, and returns the buffer for its bits. Throws FormatError
  /// or OverBudget.
  std::span<char> begin_loading(const StoredHeader& header, ByteReader fields);
  bloom::Layer& get_newest_layer() { return generations_.back().stack.layers.back(); }

 private:
  struct Generation {
    std::int64_t number;
    /// Never empty.
    bloom::LayerStack stack;
  };

  [[nodiscard]] Time get_expiry(const Generation& generation) const {
    return (generation.number + max_live_count) * period_ms_;
  }
  /// Appends generation `number`, sized for the item count of the previous generation if that fits.
  Refusal begin_generation(MutationContext& context, std::int64_t number);
  /// Frees each older layer whose bits are all set in the newest generation, which expires later.
  /// That happens when the same items recur.
  void remove_covered_layers(MutationContext& context);

  std::int64_t period_ms_;
  // Oldest first.
  std::vector<Generation> generations_;
};

}  // namespace bloomsrv::window
