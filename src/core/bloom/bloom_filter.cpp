#include "core/bloom/bloom_filter.hpp"

#include <array>
#include <bit>
#include <format>

#include "core/bloom/layer_stack.hpp"

namespace bloomsrv::bloom {
namespace {

/// The kind `bloom`: a stack of blocked Bloom layers.
class BloomFilter final : public FilterImpl {
 public:
  explicit BloomFilter(LayerStack stack) : stack_(std::move(stack)) {}
  explicit BloomFilter(Layer first) { stack_.layers.push_back(std::move(first)); }

  void contains(std::span<const Hash> hashes, Answer* found, Time) const override {
    Selection absent(hashes.size());
    stack_.find(hashes.data(), absent, found, true);
  }

  AddResult add(MutationContext& context, std::span<const Hash> hashes, Answer* added,
                AddPolicy options) override {
    return stack_.add(context, hashes, added, options.rules);
  }

  [[nodiscard]] std::unique_ptr<FilterImpl> make_empty() const override {
    return std::make_unique<BloomFilter>(Layer(stack_.layers.front().get_shape()));
  }

  [[nodiscard]] FilterStats get_stats() const override {
    FilterStats stats;
    stack_.accumulate_stats(stats);
    return stats;
  }

  void append_layers(LayerList& list) const override { stack_.describe_layers(list); }

  [[nodiscard]] std::size_t get_layer_count() const override { return stack_.layers.size(); }
  [[nodiscard]] std::uint64_t get_free_capacity() const override {
    return stack_.layers.back().get_view().get_remaining_capacity();
  }
  [[nodiscard]] std::uint64_t get_reserved_bytes() const override {
    return stack_.get_reserved_bytes();
  }

  [[nodiscard]] Parts serialize(const SerializeOptions& options) const override {
    Parts parts;
    stack_.append_parts(options, 0, parts);
    return parts;
  }

  [[nodiscard]] std::unique_ptr<MergeSource> make_merge_source() const override;

 private:
  LayerStack stack_;
};

/// A Bloom filter's layers for a merge. Layers with the same index must have the same shape.
class BloomMergeSource final : public MergeSource {
 public:
  explicit BloomMergeSource(LayerStack stack) : stack_(std::move(stack)) {}

  [[nodiscard]] std::optional<std::uint64_t> plan_union(const MergeSource& other,
                                                        const Settings& settings) override {
    const auto [longer, shorter] = order_by_layer_count(other);
    for (std::uint32_t i = 0; i < longer.stack_.layers.size(); ++i) {
      const Shape& shape = longer.stack_.layers[i].get_shape();
      const Layer* const counterpart = shorter.find_layer(i);
      if (counterpart != nullptr ? shape != counterpart->get_shape()
                                 : settings.expansion == 0 || !keeps_rate(settings, i, shape)) {
        return std::nullopt;
      }
    }
    return longer.stack_.get_reserved_bytes();
  }

  [[nodiscard]] std::unique_ptr<FilterImpl> build_union(const MergeSource& other) override {
    const auto [longer, shorter] = order_by_layer_count(other);
    LayerStack merged;
    for (const Layer& layer : longer.stack_.layers) {
      if (!merged.layers.empty()) merged.layers.back().seal();
      merged.layers.push_back(Layer::make_union(
          layer, *longer.mutex, shorter.find_layer(merged.layers.size()), *shorter.mutex));
      if (merged.layers.back().get_occupancy().set_bit_count > layer.get_shape().bit_limit)
        return nullptr;
    }
    return std::make_unique<BloomFilter>(std::move(merged));
  }

 private:
  using Pair = std::pair<const BloomMergeSource&, const BloomMergeSource&>;

  /// Returns this object and `source`, the one with more layers first.
  [[nodiscard]] Pair order_by_layer_count(const MergeSource& source) const {
    const auto& other = static_cast<const BloomMergeSource&>(source);
    return other.stack_.layers.size() > stack_.layers.size() ? Pair(other, *this)
                                                             : Pair(*this, other);
  }

  /// Returns null if `index` is out of range.
  [[nodiscard]] const Layer* find_layer(std::size_t index) const {
    return index < stack_.layers.size() ? &stack_.layers[index] : nullptr;
  }

  const LayerStack stack_;
};

std::unique_ptr<MergeSource> BloomFilter::make_merge_source() const {
  return std::make_unique<BloomMergeSource>(stack_);
}

/// A Bloom filter of one small layer, whose bits follow the object in the same allocation. Compared
/// with BloomFilter, it has a third of the memory overhead and one cache miss instead of four. An
/// add that could fill the layer replaces the object with a BloomFilter.
class SmallFilter final : public FilterImpl {
 public:
  static constexpr std::uint64_t max_bytes = 4096;

  /// Returns a filter with a copy of the bits of `source`, or an empty filter if `source` is null.
  /// REQUIRES: `shape` outlives the filter.
  static std::unique_ptr<FilterImpl> make(const Shape& shape, const Layer* source = nullptr) {
    std::unique_ptr<SmallFilter> filter(new (shape) SmallFilter(shape));
    if (source == nullptr) {
      std::uninitialized_value_construct_n(filter->get_view().lines, shape.lines());
    } else {
      std::uninitialized_copy_n(source->get_lines().data(), shape.lines(),
                                filter->get_view().lines);
      filter->set_occupancy(source->get_occupancy());
    }
    return filter;
  }

  static void* operator new(std::size_t size, const Shape& shape) {
    return ::operator new(size + shape.size_bytes());
  }
  static void operator delete(void* memory) { ::operator delete(memory); }

  void contains(std::span<const Hash> hashes, Answer* found, Time) const override {
    std::array<std::uint16_t, max_items_per_lock> storage;
    const Selection all(hashes.size());
    for (const std::uint16_t item :
         get_view().find_matches(hashes.data(), all.get_items(), storage))
      found[item] = 1;
  }

  AddResult add(MutationContext& context, std::span<const Hash> hashes, Answer* added,
                AddPolicy) override {
    if (get_view().get_remaining_capacity() < hashes.size()) {
      context.successor = std::make_unique<BloomFilter>(to_bloom_filter());
      return {};
    }
    const Occupancy occupancy =
        get_view().insert(hashes.data(), Selection(hashes.size()).get_items(), added);
    context.has_changed |= occupancy.item_count != item_count_;
    set_occupancy(occupancy);
    return {hashes.size(), Refusal::none};
  }

  [[nodiscard]] std::unique_ptr<FilterImpl> make_empty() const override { return make(shape_); }
  [[nodiscard]] FilterStats get_stats() const override { return to_bloom_filter().get_stats(); }
  void append_layers(LayerList& list) const override { list.emplace_back(shape_, item_count_); }
  [[nodiscard]] std::size_t get_layer_count() const override { return 1; }
  [[nodiscard]] std::uint64_t get_free_capacity() const override {
    return get_view().get_remaining_capacity();
  }
  [[nodiscard]] std::uint64_t get_reserved_bytes() const override {
    return shape_.size_bytes() + layer_overhead;
  }

  [[nodiscard]] Parts serialize(const SerializeOptions&) const override {
    Parts parts;
    parts.push_back(Layer(get_view()).make_part(0, nullptr));
    return parts;
  }

  [[nodiscard]] std::unique_ptr<MergeSource> make_merge_source() const override {
    return to_bloom_filter().make_merge_source();
  }

 private:
  explicit SmallFilter(const Shape& shape) noexcept : shape_(shape) {}

  [[nodiscard]] LayerView get_view() const {
    return {shape_,
            reinterpret_cast<Line*>(const_cast<SmallFilter*>(this) + 1),
            {item_count_, set_bit_count_}};
  }
  [[nodiscard]] BloomFilter to_bloom_filter() const { return BloomFilter(Layer(get_view())); }

  void set_occupancy(const Occupancy& occupancy) {
    item_count_ = static_cast<std::uint32_t>(occupancy.item_count);
    set_bit_count_ = static_cast<std::uint32_t>(occupancy.set_bit_count);
  }

  const Shape& shape_;
  std::uint32_t item_count_ = 0;
  std::uint32_t set_bit_count_ = 0;
};

/// Settings and the shape of their first layer. Planning takes far longer than creating a small
/// filter, so each thread caches its recent plans, and filters share them.
struct Plan {
  Settings settings;
  Shape shape;
};

/// Returns the plan for `settings` from this thread's cache, and creates it on a miss. If
/// `stored_shape` is not null, the plan has that shape instead of a computed one.
std::shared_ptr<const Plan> get_shared_plan(const Settings& settings,
                                            const Shape* stored_shape = nullptr) {
  struct CachedPlan {
    std::shared_ptr<const Plan> plan;
    bool is_planned = false;
  };
  thread_local std::array<CachedPlan, 64> cache;
  const std::uint64_t key = settings.item_count + settings.seed + settings.expansion +
                            std::bit_cast<std::uint64_t>(settings.target_rate());
  CachedPlan& cached = cache[key * golden_ratio >> 58];
  if (!cached.plan || !(cached.plan->settings == settings) ||
      (stored_shape != nullptr ? cached.plan->shape != *stored_shape : !cached.is_planned)) {
    cached = {
        std::make_shared<Plan>(Plan{
            settings, stored_shape != nullptr ? *stored_shape : bloom::plan_first_layer(settings)}),
        stored_shape == nullptr};
  }
  return cached.plan;
}

/// Loads a Bloom filter from a file, which has one part for each layer.
class BloomLoader final : public Loader {
 public:
  explicit BloomLoader(StoredHeader header) : header_(std::move(header)) {
    if (header_.part_count == 0 ||
        header_.part_count > (header_.settings.expansion == 0 ? 1 : max_layers)) {
      throw FormatError(std::format("invalid layer count {} for a Bloom filter with expansion {}",
                                    header_.part_count, header_.settings.expansion));
    }
  }

  [[nodiscard]] std::size_t get_descriptor_size() const override { return Layer::descriptor_size; }

  std::span<char> begin_part(ByteReader fields) override {
    const LayerDescriptor descriptor(fields);
    if (descriptor.generation != 0) {
      throw FormatError(
          std::format("invalid layer: generation is {}, expected 0", descriptor.generation));
    }
    return stack_.begin_loading(header_, descriptor);
  }

  void inspect_payload(std::span<const char> chunk) override {
    stack_.layers.back().load_chunk(chunk);
  }
  void end_part() override { stack_.layers.back().end_loading(); }

  FilterComponents finish() override {
    const Layer& first = stack_.layers.front();
    const std::shared_ptr plan = get_shared_plan(header_.settings, &first.get_shape());
    const bool is_small =
        stack_.layers.size() == 1 && plan->shape.size_bytes() <= SmallFilter::max_bytes;
    return {{plan, &plan->settings},
            is_small ? SmallFilter::make(plan->shape, &first)
                     : std::make_unique<BloomFilter>(std::move(stack_))};
  }

 private:
  const StoredHeader header_;
  LayerStack stack_;
};

}  // namespace

FilterComponents make_filter(MutationContext& context, Rules) {
  const std::shared_ptr plan = get_shared_plan(context.settings);
  const Shape& shape = plan->shape;
  FilterComponents components{{plan, &plan->settings}, nullptr};
  if (!context.try_allocate(filter_overhead + shape.size_bytes() + layer_overhead, [&] {
        components.impl = shape.size_bytes() <= SmallFilter::max_bytes
                              ? SmallFilter::make(shape)
                              : std::make_unique<BloomFilter>(Layer(shape));
      })) {
    throw OverBudget();
  }
  return components;
}

std::unique_ptr<Loader> make_loader(StoredHeader header) {
  return std::make_unique<BloomLoader>(std::move(header));
}

}  // namespace bloomsrv::bloom
