#include "core/redisbloom/chain.hpp"

#include <format>

#include "core/bloom/selection.hpp"

namespace bloomsrv::redisbloom {
namespace {

using bloom::Selection;

Shape to_shape(const LayerHeader& layer) {
  return Shape::of_size(layer.size_bytes, layer.hash_count, layer.capacity);
}

/// The FilterImpl of the kind redisbloom.
class ChainFilter final : public FilterImpl {
 public:
  explicit ChainFilter(Chain chain) : chain_(std::move(chain)) {}

  void contains(std::span<const Hash> hashes, Answer* found, Time) const override {
    Selection absent(hashes.size());
    std::array<std::uint16_t, max_items_per_lock> storage;
    for (std::size_t i = chain_.layers.size(); i-- > 0 && !absent.empty();) {
      const std::span members =
          chain_.layers[i].select_members(hashes.data(), absent.get_items(), storage);
      for (const std::uint16_t item : members) found[item] = 1;
      if (i != 0) absent.remove(members);
    }
  }

  AddResult add(MutationContext& context, std::span<const Hash> hashes, Answer* added,
                AddPolicy) override {
    Selection pending(hashes.size());
    std::array<std::uint16_t, max_items_per_lock> storage;
    for (std::size_t i = 0; !pending.empty();) {
      BitLayer& layer = chain_.layers[i];
      const bool is_last = i + 1 == chain_.layers.size();
      if (is_last && layer.get_free_capacity() != 0) {
        const std::size_t count =
            std::min<std::uint64_t>(layer.get_free_capacity(), pending.get_items().size());
        const std::uint64_t previous_count = layer.header.item_count;
        layer.insert(hashes.data(), pending.get_items().first(count), added);
        context.has_changed |= layer.header.item_count != previous_count;
        pending.remove_first(count);
        continue;
      }
      pending.remove(layer.select_members(hashes.data(), pending.get_items(), storage));
      if (is_last && !pending.empty()) {
        if (const Refusal refusal = add_layer(context); refusal != Refusal::none)
          return {pending.get_items().front(), refusal};
      }
      ++i;
    }
    return {hashes.size(), Refusal::none};
  }

  [[nodiscard]] std::uint64_t get_free_capacity() const override {
    return chain_.layers.back().get_free_capacity();
  }

  [[nodiscard]] std::unique_ptr<FilterImpl> make_empty() const override {
    LayerHeader first = chain_.layers.front().header;
    first.item_count = 0;
    return make_filter({chain_.options, {BitLayer(first)}});
  }

  [[nodiscard]] FilterStats get_stats() const override {
    FilterStats stats{.layers = chain_.layers.size(),
                      .is_full = chain_.layers.back().get_free_capacity() == 0};
    for (const BitLayer& layer : chain_.layers) {
      stats.inserted += layer.header.item_count;
      stats.capacity += layer.header.capacity;
      stats.size_bytes += layer.header.size_bytes;
      stats.include_rate(layer.estimate_current_rate());
    }
    return stats;
  }

  void append_layers(LayerList& list) const override {
    for (const BitLayer& layer : chain_.layers)
      list.emplace_back(to_shape(layer.header), layer.header.item_count);
  }
  [[nodiscard]] std::size_t get_layer_count() const override { return chain_.layers.size(); }
  [[nodiscard]] std::uint64_t get_reserved_bytes() const override {
    return chain_.get_reserved_bytes();
  }

  [[nodiscard]] Parts serialize(const SerializeOptions& options) const override {
    const std::string header = chain_.make_header().encode();
    const auto copy = std::make_shared<BitArray>(header.size());
    header.copy(copy->get_bytes().data(), header.size());
    Parts parts;
    parts.push_back(std::make_unique<ArrayPart>(encode_fields(header.size()), copy, nullptr));
    for (const BitLayer& layer : chain_.layers) {
      const std::uint64_t size = layer.header.size_bytes;
      const bool needs_undo_log = options.is_exact && &layer == &chain_.layers.back();
      parts.push_back(
          layer.set_bit_count == 0
              ? std::make_unique<Part>(encode_fields(size), size)
              : std::make_unique<ArrayPart>(encode_fields(size), layer.array,
                                            needs_undo_log ? &options.undo_record_count : nullptr));
    }
    return parts;
  }

  [[nodiscard]] std::unique_ptr<MergeSource> make_merge_source() const override {
    return make_chain_merge_source(chain_);
  }

  std::int64_t append_dump_chunk(std::int64_t iterator, std::string& out) const override {
    if (iterator == 0) {
      out += chain_.make_header().encode_for_redisbloom();
      return header_iterator;
    }
    std::uint64_t offset = iterator - header_iterator;
    for (const BitLayer& layer : chain_.layers) {
      if (const std::span bytes = layer.array->get_bytes(); offset < bytes.size()) {
        const std::uint64_t size = std::min(chunk_bytes, bytes.size() - offset);
        out.append(&bytes[offset], size);
        return iterator + static_cast<std::int64_t>(size);
      }
      offset -= layer.header.size_bytes;
    }
    return 0;
  }

 private:
  /// Appends a layer with half the rate of the previous one.
  Refusal add_layer(MutationContext& context) {
    const BloomHeader& options = chain_.options;
    if (!options.can_grow()) return Refusal::full;
    const LayerHeader last = chain_.layers.back().header;
    const std::optional next =
        options.plan_layer(static_cast<double>(last.capacity) * options.expansion, last.rate / 2);
    if (!next || chain_.layers.size() >= max_layers) return Refusal::too_many_layers;
    if (!context.try_allocate(next->size_bytes + layer_overhead,
                              [&] { chain_.layers.emplace_back(*next); }))
      return Refusal::over_budget;
    context.has_changed = true;
    return Refusal::none;
  }

  Chain chain_;
};

class ChainLoader final : public Loader {
 public:
  explicit ChainLoader(StoredHeader stored_header) : stored_header_(std::move(stored_header)) {
    if (stored_header_.part_count < 2)
      throw FormatError(
          std::format("part count {} is below the minimum of 2", stored_header_.part_count));
  }

  [[nodiscard]] std::size_t get_descriptor_size() const override { return sizeof(std::uint64_t); }

  std::span<char> begin_part(ByteReader descriptor) override {
    const auto size = descriptor.read_value<std::uint64_t>();
    if (!header_) {
      if (size > block_bytes)
        throw FormatError(std::format("header size {} exceeds {} bytes", size, block_bytes));
      header_bytes_.resize(size);
      return header_bytes_;
    }
    BitLayer& layer = chain_.layers.emplace_back(header_->layers[chain_.layers.size()]);
    if (size != layer.header.size_bytes)
      throw FormatError(
          std::format("layer size {} differs from the header's {}", size, layer.header.size_bytes));
    if (layer.header.item_count != 0) layer.array->prefault_for_loading();
    return layer.array->get_bytes();
  }

  void inspect_payload(std::span<const char> chunk) override {
    if (header_) chain_.layers.back().set_bit_count += count_set_bits(chunk);
  }

  void end_part() override {
    if (header_) return;
    header_ = BloomHeader::parse(header_bytes_);
    if (header_->layers.size() + 1 != stored_header_.part_count ||
        !(header_->to_settings() == stored_header_.settings))
      throw FormatError(
          "the RedisBloom header is inconsistent with the settings or the part count");
    chain_.options = {header_->options, header_->expansion};
    for (const LayerHeader& layer : header_->layers)
      stored_header_.require_memory(layer.size_bytes);
  }

  FilterComponents finish() override {
    return {std::make_shared<Settings>(stored_header_.settings), make_filter(std::move(chain_))};
  }

 private:
  const StoredHeader stored_header_;
  std::string header_bytes_;
  std::optional<BloomHeader> header_;
  Chain chain_;
};

}  // namespace

std::unique_ptr<FilterImpl> make_filter(Chain chain) {
  return std::make_unique<ChainFilter>(std::move(chain));
}

Shape plan_bloom(const Settings& settings) {
  return to_shape(BloomHeader::from_settings(settings).layers.front());
}

FilterComponents create_bloom(MutationContext& context, Rules) {
  const BloomHeader header = BloomHeader::from_settings(context.settings);
  const LayerHeader& first = header.layers.front();
  FilterComponents components{std::make_shared<Settings>(context.settings), nullptr};
  if (!context.try_allocate(filter_overhead + first.size_bytes + layer_overhead, [&] {
        components.impl = make_filter({{header.options, header.expansion}, {BitLayer(first)}});
      })) {
    throw OverBudget();
  }
  return components;
}

std::unique_ptr<Loader> make_bloom_loader(StoredHeader header) {
  return std::make_unique<ChainLoader>(std::move(header));
}

}  // namespace bloomsrv::redisbloom
