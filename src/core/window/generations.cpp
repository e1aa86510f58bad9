#include "core/window/generations.hpp"

#include <format>

namespace bloomsrv::window {

using bloom::Layer;
using bloom::Selection;

namespace {

/// Returns the capacity for an expected `item_count`, with a margin of 3%.
std::uint64_t compute_generation_capacity(std::uint64_t item_count) {
  return std::min(max_item_count, item_count + item_count * 3 / 100 + 1);
}

Shape plan_default_generation(const Settings& settings) {
  return plan_layer(settings, 0, compute_generation_capacity(settings.item_count * 255 / 1000));
}

}  // namespace

std::uint64_t Generations::get_default_reservation_bytes(const Settings& settings) {
  return max_live_count * (plan_default_generation(settings).size_bytes() + layer_overhead);
}

/// The shares of a stack's first n layers sum to 1 − 0.4 / (n + 1).
double Generations::get_rate_share() const {
  double share = 0;
  for (const Generation& generation : generations_)
    share += (1 - 0.4 / static_cast<double>(generation.stack.layers.size() + 1)) / max_live_count;
  return share;
}

void Generations::find(std::span<const Hash> hashes, Answer* found, Time now) const {
  if (generations_.empty()) return;
  Selection absent(hashes.size());
  for (auto it = generations_.rbegin(); it != generations_.rend() && get_expiry(*it) > now; ++it) {
    it->stack.find(hashes.data(), absent, found, false);
  }
}

AddResult Generations::replay_add(MutationContext& context, std::span<const Hash> hashes,
                                  Answer* added, Time now) {
  // An item that an earlier generation contains is renewed, but is not reported as new.
  const std::int64_t number = now / period_ms_;
  Selection absent(hashes.size());
  std::array<Answer, max_items_per_lock> answers{};
  for (const Generation& generation : generations_) {
    if (generation.number < number)
      generation.stack.find(hashes.data(), absent, answers.data(), false);
  }
  if (generations_.empty() || generations_.back().number < number) {
    if (const Refusal error = begin_generation(context, number); error != Refusal::none) {
      return {0, error};
    }
  }
  bloom::LayerStack& newest = generations_.back().stack;
  std::fill_n(answers.begin(), hashes.size(), 0);
  const AddResult result = newest.add(context, hashes, answers.data(), Rules::format_1,
                                      get_layer_count() - newest.layers.size());
  for (const std::uint16_t item : absent.get_items()) added[item] = answers[item];
  return result;
}

Refusal Generations::begin_generation(MutationContext& context, std::int64_t number) {
  const Shape default_shape = plan_default_generation(context.settings);
  Shape requested_shape = default_shape;
  if (!generations_.empty() && generations_.back().number == number - 1) {
    remove_covered_layers(context);
    // Expect as many items as in the previous generation. A shape that was sufficient is reused,
    // since only layers of the same shape can cover each other.
    FilterStats last;
    generations_.back().stack.accumulate_stats(last);
    const Shape& first = generations_.back().stack.layers.front().get_shape();
    const bool was_sufficient =
        last.inserted <= first.capacity && last.inserted >= first.capacity / 8 * 7;
    if (last.inserted > default_shape.capacity) {
      requested_shape = was_sufficient ? first
                                       : plan_layer(context.settings, 0,
                                                    compute_generation_capacity(last.inserted));
    }
  }
  bloom::LayerStack stack;
  Refusal error = stack.append_layer(context, requested_shape, get_layer_count());
  if (error != Refusal::none) error = stack.append_layer(context, default_shape, get_layer_count());
  if (error == Refusal::none) generations_.push_back({number, std::move(stack)});
  return error;
}

void Generations::remove_covered_layers(MutationContext& context) {
  const std::uint64_t before = get_reserved_bytes();
  const Layer& last = generations_.back().stack.layers.front();
  for (Generation& older : std::span(generations_).first(generations_.size() - 1)) {
    std::erase_if(older.stack.layers, [&](const Layer& layer) { return last.covers(layer); });
  }
  std::erase_if(generations_,
                [](const Generation& generation) { return generation.stack.layers.empty(); });
  context.release(before - get_reserved_bytes());
  context.has_changed |= before != get_reserved_bytes();
}

void Generations::remove_expired(MutationContext& context, Time now) {
  while (get_next_expiry() <= now) {
    context.release(generations_.front().stack.get_reserved_bytes());
    context.has_changed = true;
    generations_.erase(generations_.begin());
  }
}

Time Generations::get_next_expiry() const {
  return generations_.empty() ? never : get_expiry(generations_.front());
}

Time Generations::get_newest_start() const {
  return generations_.empty() ? 0 : generations_.back().number * period_ms_;
}

std::size_t Generations::get_layer_count() const {
  std::size_t count = 0;
  for (const Generation& generation : generations_) count += generation.stack.layers.size();
  return count;
}

std::uint64_t Generations::get_reserved_bytes() const {
  std::uint64_t bytes = 0;
  for (const Generation& generation : generations_) bytes += generation.stack.get_reserved_bytes();
  return bytes;
}

void Generations::accumulate_stats(FilterStats& stats) const {
  for (const Generation& generation : generations_) generation.stack.accumulate_stats(stats);
}

void Generations::describe_layers(LayerList& list) const {
  for (const Generation& generation : generations_) generation.stack.describe_layers(list);
}

void Generations::append_parts(const SerializeOptions& options, Parts& parts) const {
  for (const Generation& generation : generations_)
    generation.stack.append_parts(options, generation.number, parts);
}

std::span<char> Generations::begin_loading(const StoredHeader& header, ByteReader fields) {
  const bloom::LayerDescriptor descriptor(fields);
  const std::int64_t number = descriptor.generation;
  if (number < 0 || number > max_stored_time / period_ms_ ||
      (!generations_.empty() && (number < generations_.back().number ||
                                 number >= generations_.front().number + max_live_count))) {
    throw FormatError(std::format("generation number {} is out of range or out of order", number));
  }
  if (generations_.empty() || number != generations_.back().number)
    generations_.push_back({number, {}});
  return generations_.back().stack.begin_loading(header, descriptor);
}

}  // namespace bloomsrv::window
