// The union of two chains. A source layer is folded into a target layer of its layout where that
// costs no more false positives than keeping both would. Otherwise it becomes a layer of its own.
// Two layers that both servers have filled are thus never folded into one that is overfull.
#include <algorithm>
#include <mutex>
#include <shared_mutex>

#include "core/redisbloom/chain.hpp"

namespace bloomsrv::redisbloom {
namespace {

/// A layer, and the lock under which its bits are read.
struct InputLayer {
  const BitLayer* layer;
  CompactSharedMutex* mutex;
};

/// A layer of the union: its header, and the layers whose bits it has.
struct OutputLayer {
  LayerHeader header;
  std::vector<InputLayer> inputs{};
  std::uint64_t set_bit_count = 0;
};

/// ORs the inputs' bytes from `offset` on into `block`. Each lock is held for one block only.
void or_input_bits(const std::vector<InputLayer>& inputs, std::uint64_t offset,
                   std::span<char> block) {
  for (const auto& [layer, mutex] : inputs) {
    if (layer->set_bit_count == 0) continue;
    const std::shared_lock lock(*mutex);
    std::transform(block.begin(), block.end(), &layer->array->get_bytes()[offset], block.begin(),
                   std::bit_or<char>());
  }
}

/// Returns `output` with `input` among its inputs, and with the set bits of the union counted.
OutputLayer fold_layer(OutputLayer output, const InputLayer& input) {
  output.inputs.push_back(input);
  output.set_bit_count = 0;
  std::string block;
  for (std::uint64_t offset = 0; offset < output.header.size_bytes; offset += block_bytes) {
    block.assign(std::min(block_bytes, output.header.size_bytes - offset), '\0');
    or_input_bits(output.inputs, offset, block);
    output.set_bit_count += count_set_bits(block);
  }
  return output;
}

/// Folds `input` into the element of `outputs` whose rate rises least, or appends it as a new
/// layer.
void assign_input_layer(const InputLayer& input, std::vector<OutputLayer>& outputs) {
  const BitLayer& layer = *input.layer;
  OutputLayer* best = nullptr;
  OutputLayer best_union;
  double min_cost = layer.get_ideal_rate(layer.set_bit_count);
  for (OutputLayer& output : outputs) {
    if (!output.header.has_same_layout(layer.header)) continue;
    OutputLayer combined = fold_layer(output, input);
    const double rate = layer.get_ideal_rate(combined.set_bit_count);
    const double cost = rate - layer.get_ideal_rate(output.set_bit_count);
    // A union that is within the layer's own rate is worth the memory that it saves.
    if (cost > min_cost && (best != nullptr || rate > output.header.rate)) continue;
    min_cost = cost;
    best = &output;
    best_union = std::move(combined);
  }
  if (best == nullptr) return outputs.push_back({layer.header, {input}, layer.set_bit_count});

  // The number of shared items must be estimated from the bits, unless one layer's bits are a
  // superset of the other's.
  const std::uint64_t min_item_count = std::max(best->header.item_count, layer.header.item_count);
  const std::uint64_t max_items = std::min(best->header.item_count + layer.header.item_count,
                                           std::max(min_item_count, 2 * layer.header.capacity));
  best_union.header.item_count =
      best_union.set_bit_count == std::max(best->set_bit_count, layer.set_bit_count)
          ? min_item_count
          : std::clamp(
                static_cast<std::uint64_t>(layer.estimate_item_count(best_union.set_bit_count)),
                min_item_count, max_items);
  *best = std::move(best_union);
}

class ChainMergeSource final : public MergeSource {
 public:
  explicit ChainMergeSource(Chain chain) : chain_(std::move(chain)) {}

  [[nodiscard]] std::optional<std::uint64_t> plan_union(const MergeSource& other,
                                                        const Settings&) override {
    outputs_.clear();
    for (const BitLayer& layer : chain_.layers)
      outputs_.push_back({layer.header, {{&layer, mutex}}, layer.set_bit_count});
    for (const BitLayer& layer : static_cast<const ChainMergeSource&>(other).chain_.layers)
      assign_input_layer({&layer, other.mutex}, outputs_);
    if (!ensure_last_layer_has_min_rate() || outputs_.size() > max_layers) return std::nullopt;
    std::uint64_t bytes = 0;
    for (const OutputLayer& output : outputs_) bytes += output.header.size_bytes + layer_overhead;
    return bytes;
  }

  [[nodiscard]] std::unique_ptr<FilterImpl> build_union(const MergeSource&) override {
    Chain combined{chain_.options, {}};
    for (const OutputLayer& output : outputs_) {
      BitLayer& layer = combined.layers.emplace_back(output.header);
      layer.set_bit_count = output.set_bit_count;
      if (output.set_bit_count == 0) continue;
      layer.array->prefault_for_loading();
      const std::span bytes = layer.array->get_bytes();
      for (std::uint64_t offset = 0; offset < bytes.size(); offset += block_bytes) {
        or_input_bits(output.inputs, offset,
                      bytes.subspan(offset, std::min(block_bytes, bytes.size() - offset)));
      }
    }
    return make_filter(std::move(combined));
  }

 private:
  /// Growth continues from the last layer's rate, and must not reuse a higher one. Appends an empty
  /// layer if necessary, and returns false if none can be planned.
  bool ensure_last_layer_has_min_rate() {
    const LayerHeader min_rate_layer =
        std::ranges::min_element(outputs_, {}, [](const OutputLayer& output) {
          return output.header.rate;
        })->header;
    if (!chain_.options.can_grow() || outputs_.back().header.rate == min_rate_layer.rate)
      return true;
    const std::optional next = chain_.options.plan_layer(
        static_cast<double>(min_rate_layer.capacity), min_rate_layer.rate / 2);
    if (next) outputs_.push_back({*next});
    return next.has_value();
  }

  const Chain chain_;
  std::vector<OutputLayer> outputs_;
};

}  // namespace

std::unique_ptr<MergeSource> make_chain_merge_source(Chain chain) {
  return std::make_unique<ChainMergeSource>(std::move(chain));
}

}  // namespace bloomsrv::redisbloom
