#pragma once

#include <cassert>
#include <format>
#include <vector>

#include "core/filter_impl.hpp"
#include "core/table/table.hpp"

namespace bloomsrv::table {

/// Returns the fraction of a filter's rate that its first table may use. The rest is for growth.
inline double get_first_rate_share(const Settings& settings) {
  return settings.expansion == 0 ? 1 : 0.8;
}

/// A growable list of tables, each of which refines the previous one. An item goes into the oldest
/// table with free capacity, so that the newer ones empty over time. `Layer` is a Table with a
/// static `get_reservation_bytes(Geometry)`.
template <typename Layer>
class TableStack {
 public:
  /// Calls `visit(index, location)` for each hash in order, with its location in the first table,
  /// after prefetching its buckets in all tables. Returns the index at which `visit` returned
  /// false, or else `hashes.size()`. REQUIRES: the stack has a table.
  template <bool is_insert, typename Visit>
  [[gnu::always_inline]] std::size_t for_each_location(std::span<const Hash> hashes,
                                                       Visit visit) const {
    assert(!layers.empty());
    // Large enough to saturate a core's outstanding memory requests.
    constexpr std::size_t prefetch_distance = 64;
    std::array<Location, 2 * prefetch_distance> locations;
    const bool may_evict = is_insert && layers.back().is_highly_loaded();
    for (std::size_t i = 0; i < hashes.size() + prefetch_distance; ++i) {
      if (i < hashes.size()) {
        layers.front().prefetch(locations[i % locations.size()] = layers.front().locate(hashes[i]));
        for (const Layer& layer : std::span(layers).subspan(1))
          layer.prefetch(layer.locate(hashes[i]));
      } else if (i < prefetch_distance) {
        i = prefetch_distance;
      }
      if (const std::size_t eviction_index = i - prefetch_distance / 2;
          may_evict && eviction_index < hashes.size()) {
        layers.back().prefetch_evictions(layers.back().locate(hashes[eviction_index]));
      }
      if (const std::size_t visit_index = i - prefetch_distance;
          visit_index < hashes.size() &&
          !visit(visit_index, locations[visit_index % locations.size()]))
        return visit_index;
    }
    return hashes.size();
  }

  /// Sets `found[i]` for each hash that matches a slot with a stamp in `live`.
  void find(std::span<const Hash> hashes, Answer* found, StampSet live = 1) const {
    if (layers.empty()) return;
    for_each_location<false>(hashes, [&](std::size_t i, const Location& first) {
      unsigned matches = layers.front().probe_buckets(first, live).matches;
      for (const Layer& layer : std::span(layers).subspan(1))
        matches |= layer.probe_buckets(layer.locate(hashes[i]), live).matches;
      found[i] |= Answer{matches != 0};
      return true;
    });
  }

  /// Stores a new fingerprint for `hash`, and appends a table if none has a free slot. `first` is
  /// the probe of the first table, and `rate` the false-positive rate of all tables together.
  [[gnu::always_inline]] Refusal insert(MutationContext& context, const Hash& hash,
                                        const Probe& first, double rate, unsigned stamp = 0) {
    if (!layers.front().insert(first, stamp))
      return insert_into_newer_table(context, hash, rate, stamp);
    context.has_changed = true;
    return Refusal::none;
  }

  /// Reserves and appends an empty table. A `geometry` of std::nullopt gives `too_many_layers`.
  Refusal append_table(MutationContext& context, const std::optional<Geometry>& geometry) {
    if (!geometry || layers.size() >= max_layers) return Refusal::too_many_layers;
    if (!context.try_allocate(Layer::get_reservation_bytes(*geometry),
                              [&] { layers.emplace_back(*geometry); })) {
      return Refusal::over_budget;
    }
    layers.back().set_live_stamps(live_);
    context.has_changed = true;
    return Refusal::none;
  }

  /// Frees each empty table, except the first.
  void remove_empty_tables(MutationContext& context) {
    for (std::size_t i = layers.size(); i-- > 1;) {
      if (layers[i].get_fingerprint_count() != 0) continue;
      context.release(Layer::get_reservation_bytes(layers[i].get_geometry()));
      context.has_changed = true;
      layers.erase(layers.begin() + static_cast<std::ptrdiff_t>(i));
    }
  }

  /// Returns a stack with only an empty table of the first table's geometry.
  [[nodiscard]] TableStack make_empty() const {
    TableStack empty;
    if (!layers.empty()) empty.layers.emplace_back(layers.front().get_geometry());
    return empty;
  }

  [[nodiscard]] StampSet get_live_stamps() const { return live_; }
  void set_live_stamps(StampSet live) {
    live_ = live;
    for (Layer& layer : layers) layer.set_live_stamps(live);
  }

  /// Returns the sum of `get_value(layer)` over all tables.
  template <typename GetValue>
  [[nodiscard]] auto sum_over_layers(GetValue get_value) const {
    std::invoke_result_t<GetValue, const Layer&> sum = 0;
    for (const Layer& layer : layers) sum += get_value(layer);
    return sum;
  }
  [[nodiscard]] std::uint64_t get_capacity() const {
    return sum_over_layers([](const Layer& layer) { return layer.get_geometry().capacity; });
  }
  /// Returns the false-positive rate when every table is full.
  [[nodiscard]] double get_max_rate() const {
    return sum_over_layers([](const Layer& layer) { return layer.get_geometry().get_max_rate(); });
  }
  [[nodiscard]] std::uint64_t get_reserved_bytes() const {
    return sum_over_layers(
        [](const Layer& layer) { return Layer::get_reservation_bytes(layer.get_geometry()); });
  }

  /// Adds the stack's counts, sizes and rate to `stats`.
  void accumulate_stats(FilterStats& stats) const {
    stats.layers += layers.size();
    stats.capacity += get_capacity();
    stats.is_full =
        std::ranges::none_of(layers, [](const Layer& layer) { return layer.has_capacity(); });
    for (const Layer& layer : layers) {
      stats.inserted += layer.get_fingerprint_count();
      stats.size_bytes += layer.get_geometry().get_size_bytes();
      stats.current_false_positive_rate +=
          layer.get_geometry().estimate_rate(layer.get_fingerprint_count());
    }
  }
  /// Appends each table's shape and fingerprint count to `list`.
  void describe_layers(LayerList& list) const {
    for (const Layer& layer : layers)
      list.emplace_back(layer.get_geometry().to_shape(), layer.get_fingerprint_count());
  }

  /// Validates a stored table, appends it, and returns the buffer for its slots. Throws FormatError
  /// or OverBudget.
  std::span<char> begin_loading(const StoredHeader& header, ByteReader fields) {
    const Geometry geometry = Layer::read_geometry(fields);
    if ((!layers.empty() && !geometry.refines(layers.back().get_geometry())) ||
        get_max_rate() + geometry.get_max_rate() > header.settings.probe_rate()) {
      throw FormatError(std::format(
          "table {} does not refine the previous table, or exceeds the false-positive rate {}",
          layers.size(), header.settings.target_rate()));
    }
    header.require_memory(geometry.get_size_bytes());
    return layers.emplace_back(geometry).begin_loading(fields);
  }

  /// Oldest first.
  std::vector<Layer> layers;

 private:
  /// The slow path of `insert`, for when the first table has no free slot.
  Refusal insert_into_newer_table(MutationContext& context, const Hash& hash, double rate,
                                  unsigned stamp) {
    for (std::size_t i = 1;; ++i) {
      if (i == layers.size()) {
        if (const Refusal error = grow(context, rate); error != Refusal::none) return error;
      }
      Layer& layer = layers[i];
      if (layer.has_capacity() && layer.insert(layer.probe_buckets(layer.locate(hash)), stamp))
        break;
    }
    context.has_changed = true;
    return Refusal::none;
  }

  /// Appends the next table. The nth table gets 1 / (n + 1) of the unused rate, so that some always
  /// remains. Near the memory limit, its size is the largest multiple of the previous table that
  /// fits.
  Refusal grow(MutationContext& context, double rate) {
    if (context.settings.expansion == 0) return Refusal::full;
    const double share = (rate - get_max_rate()) / static_cast<double>(layers.size() + 2);
    const Geometry previous = layers.back().get_geometry();
    // A window's overflow is usually small and brief, so its first growth only doubles its
    // capacity.
    const bool is_first_window_growth = context.settings.kind == Kind::window && layers.size() == 1;
    std::uint64_t factor =
        std::max(2U, context.settings.expansion) - (is_first_window_growth ? 1 : 0);
    std::optional<Geometry> next = plan_larger_table(previous, factor, share);
    while (next && factor > 1 &&
           Layer::get_reservation_bytes(*next) > context.get_available_bytes()) {
      factor -= 1 + factor / 16;
      next = plan_larger_table(previous, factor, share);
    }
    return append_table(context, next);
  }

  StampSet live_ = 1;
};

}  // namespace bloomsrv::table
