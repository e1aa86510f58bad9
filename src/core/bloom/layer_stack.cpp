#include "core/bloom/layer_stack.hpp"

#include <cassert>
#include <format>

namespace bloomsrv::bloom {
namespace {

// A new layer has at least 1/8 of the total capacity, so that the layer count is logarithmic in the
// item count even at an expansion of 1.
constexpr std::uint64_t min_growth_divisor = 8;
// Near the memory limit, a new layer may have as little as 1/64 of the total capacity. A lower
// minimum would allow too many layers.
constexpr std::uint64_t min_constrained_growth_divisor = 64;

std::uint64_t get_reservation_bytes(const Shape& shape) {
  return shape.size_bytes() + layer_overhead;
}

/// Returns the largest shape for layer `index` that fits in `available_bytes`, with a capacity in
/// [`min_capacity`, `requested_capacity`]. If none fits, returns the shape for `min_capacity`.
Shape plan_largest_layer(const Settings& settings, std::uint32_t index, std::uint64_t min_capacity,
                         std::uint64_t requested_capacity, std::uint64_t available_bytes) {
  const auto fits = [&](const Shape& shape) {
    return get_reservation_bytes(shape) <= available_bytes;
  };
  Shape best = plan_layer(settings, index, requested_capacity);
  if (fits(best)) return best;
  best = plan_layer(settings, index, min_capacity);
  if (!fits(best)) return best;
  // Bisect only to within 0.1%, which takes few iterations.
  for (std::uint64_t upper_bound = requested_capacity;
       upper_bound - best.capacity > 1 + upper_bound / 1000;) {
    const Shape middle = plan_layer(settings, index, std::midpoint(best.capacity, upper_bound));
    if (fits(middle)) {
      best = middle;
    } else {
      upper_bound = middle.capacity;
    }
  }
  return best;
}

// Screening computes an item's mask once for several layers, which gains nothing for fewer layers.
constexpr std::size_t min_screened_layers = 3;
constexpr std::size_t max_screened_layers = 16;
// Lookups often match, mostly in the large layers. Layers above this size are tested first, one by
// one, so that fewer items remain to be screened.
constexpr std::uint64_t max_lookup_screen_lines = (2 << 20) / line_bytes;

/// Sets `found[item]` for each of `items` that one of `layers` contains. REQUIRES: at most
/// `max_screened_layers` layers, of one page each.
void find_by_screen(std::span<const Layer> layers, const Hash* hashes,
                    std::span<const std::uint16_t> items, Answer* found) {
  assert(layers.size() <= max_screened_layers);
  // The padding gives each list a different offset modulo 4 KiB, which avoids L1 conflict misses.
  std::array<std::array<std::uint16_t, max_items_per_lock + 32>, max_screened_layers> passed;
  std::array<Screen, max_screened_layers> screens;
  for (std::size_t i = 0; i < layers.size(); ++i)
    screens[i] = layers[i].make_screen(passed[i].data());
  get_active_kernel().screen_layers(std::span(screens).first(layers.size()), hashes, items);
  std::array<std::uint16_t, max_items_per_lock> storage;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const std::span list(passed[i].data(), screens[i].passed);
    if (list.empty()) continue;
    for (const std::uint16_t item : layers[i].get_view().find_matches(hashes, list, storage, 1))
      found[item] = 1;
  }
}

/// Implements LayerStack::find for `layers`. Screens the layers of up to `max_screen_lines` lines.
void find_in_layers(std::span<const Layer> layers, const Hash* hashes, Selection& absent,
                    Answer* found, bool skip_final_update, std::uint64_t max_screen_lines) {
  const auto is_small = [&](const Layer& layer) {
    return layer.get_shape().pages == 1 && layer.get_shape().lines_per_page <= max_screen_lines;
  };
  std::array<std::uint16_t, max_items_per_lock> storage;
  // Start with the newest layer, which is the largest and so matches the most items.
  while (!layers.empty() && !absent.empty()) {
    std::size_t count = 0;
    while (count < std::min(max_screened_layers, layers.size()) &&
           is_small(layers[layers.size() - 1 - count])) {
      ++count;
    }
    if (count >= min_screened_layers) {
      find_by_screen(layers.last(count), hashes, absent.get_items(), found);
    } else {
      count = 1;
      for (const std::uint16_t item :
           layers.back().get_view().find_matches(hashes, absent.get_items(), storage))
        found[item] = 1;
    }
    layers = layers.first(layers.size() - count);
    if (!layers.empty() || !skip_final_update) absent.remove_marked(found);
  }
}

}  // namespace

void LayerStack::find(const Hash* hashes, Selection& absent, Answer* found,
                      bool skip_final_update) const {
  find_in_layers(layers, hashes, absent, found, skip_final_update, max_lookup_screen_lines);
}

AddResult LayerStack::add(MutationContext& context, std::span<const Hash> hashes, Answer* added,
                          Rules rules, std::size_t other_layer_count) {
  assert(!layers.empty());
  Selection pending(hashes.size());
  if (layers.size() > 1) {
    std::array<Answer, max_items_per_lock> found;
    std::fill_n(found.begin(), hashes.size(), 0);
    find_in_layers(std::span(layers).first(layers.size() - 1), hashes.data(), pending, found.data(),
                   false, UINT64_MAX);
  }
  while (!pending.empty()) {
    Layer& newest = layers.back();
    if (const std::uint64_t remaining_capacity = newest.get_view().get_remaining_capacity();
        remaining_capacity != 0) {
      const std::size_t count =
          std::min<std::uint64_t>(remaining_capacity, pending.get_items().size());
      const std::uint64_t previous_count = newest.get_occupancy().item_count;
      newest.insert(hashes.data(), pending.get_items().first(count), added);
      context.has_changed |= newest.get_occupancy().item_count != previous_count;
      pending.remove_first(count);
      continue;
    }
    newest.get_view().remove_matches(hashes.data(), pending);
    if (pending.empty()) break;
    if (const Refusal error = grow(context, rules, other_layer_count); error != Refusal::none) {
      return {pending.get_items().front(), error};
    }
  }
  return {hashes.size(), Refusal::none};
}

Refusal LayerStack::grow(MutationContext& context, Rules rules, std::size_t other_layer_count) {
  const Settings& settings = context.settings;
  if (settings.expansion == 0) return Refusal::full;
  const auto index = static_cast<std::uint32_t>(layers.size());
  const std::uint64_t expanded_capacity = layers.back().get_shape().capacity * settings.expansion;
  if (rules == Rules::format_1) {
    return append_layer(context,
                        plan_layer(settings, index, std::min(max_item_count, expanded_capacity)),
                        other_layer_count);
  }
  std::uint64_t total_capacity = 0;
  for (const Layer& layer : layers) total_capacity += layer.get_shape().capacity;
  const auto divide_capacity = [&](std::uint64_t divisor) {
    return (total_capacity + divisor - 1) / divisor;
  };
  const std::uint64_t requested_capacity =
      std::min(max_item_count, std::max(expanded_capacity, divide_capacity(min_growth_divisor)));
  const std::uint64_t min_capacity =
      std::min(requested_capacity, divide_capacity(min_constrained_growth_divisor));
  return append_layer(context,
                      plan_largest_layer(settings, index, min_capacity, requested_capacity,
                                         context.get_available_bytes()),
                      other_layer_count);
}

Refusal LayerStack::append_layer(MutationContext& context, const Shape& shape,
                                 std::size_t other_layer_count) {
  if (layers.size() + other_layer_count >= max_layers) return Refusal::too_many_layers;
  if (!context.try_allocate(get_reservation_bytes(shape), [&] { layers.emplace_back(shape); })) {
    return Refusal::over_budget;
  }
  if (layers.size() > 1) layers.end()[-2].seal();
  context.has_changed = true;
  return Refusal::none;
}

void LayerStack::accumulate_stats(FilterStats& stats) const {
  stats.layers += layers.size();
  stats.is_full = !layers.empty() && layers.back().get_view().get_remaining_capacity() == 0;
  for (const Layer& layer : layers) {
    stats.inserted += layer.get_occupancy().item_count;
    stats.capacity += layer.get_shape().capacity;
    stats.size_bytes += layer.get_shape().size_bytes();
    stats.include_rate(layer.get_rate());
  }
}

void LayerStack::describe_layers(LayerList& list) const {
  for (const Layer& layer : layers)
    list.emplace_back(layer.get_shape(), layer.get_occupancy().item_count);
}

void LayerStack::append_parts(const SerializeOptions& options, std::int64_t generation,
                              Parts& parts) const {
  for (const Layer& layer : layers) {
    const bool needs_undo_log = options.is_exact && &layer == &layers.back();
    parts.push_back(
        layer.make_part(generation, needs_undo_log ? &options.undo_record_count : nullptr));
  }
}

std::span<char> LayerStack::begin_loading(const StoredHeader& header,
                                          const LayerDescriptor& descriptor) {
  const Shape& shape = descriptor.shape;
  if (!keeps_rate(header.settings, layers.size(), shape) ||
      descriptor.item_count > shape.capacity) {
    throw FormatError(std::format(
        "layer {} is invalid for the filter's settings: {} lines, {} hashes, capacity {}, {} items",
        layers.size(), shape.lines(), shape.hash_count, shape.capacity, descriptor.item_count));
  }
  header.require_memory(shape.size_bytes());
  if (!layers.empty()) layers.back().seal();
  return layers.emplace_back(shape).begin_loading(descriptor.item_count);
}

std::uint64_t LayerStack::get_reserved_bytes() const {
  std::uint64_t bytes = 0;
  for (const Layer& layer : layers) bytes += get_reservation_bytes(layer.get_shape());
  return bytes;
}

}  // namespace bloomsrv::bloom
