#include "core/redisbloom/imported_cuckoo.hpp"

#include <cmath>
#include <format>
#include <utility>

#include "core/cuckoo/cuckoo_filter.hpp"

namespace bloomsrv::redisbloom {
namespace {

using Key = ByteTable::Key;
using HashBuffer = std::array<Hash, max_items_per_lock>;

/// Permutes `hash` for the native filter, which takes its fingerprints from the top of `high`.
/// Those start with the 40 bits that locate an item in any old layer, so the native tables refine
/// the old layers as they do each other. A remove is safe only because of that.
Hash to_native_hash(const Hash& hash) {
  return {hash.high, std::uint64_t{Key::from_hash(hash).fingerprint} << 56 | (hash.low << 32 >> 8) |
                         (hash.low >> 40)};
}

std::span<const Hash> to_native_hash(std::span<const Hash> hashes, HashBuffer& native_hashes) {
  for (std::size_t i = 0; i < hashes.size(); ++i) native_hashes[i] = to_native_hash(hashes[i]);
  return {native_hashes.data(), hashes.size()};
}

class ImportedFilter final : public FilterImpl {
 public:
  explicit ImportedFilter(ImportedCuckoo filter) : filter_(std::move(filter)) {}

  void contains(std::span<const Hash> hashes, Answer* found, Time now) const override {
    HashBuffer native_hashes;
    filter_.native->contains(to_native_hash(hashes, native_hashes), found, now);
    find_in_old_layers(hashes, found);
  }

  [[nodiscard]] std::uint64_t count_copies(const Hash& hash, Time now) const override {
    std::uint64_t copies = filter_.native->count_copies(to_native_hash(hash), now);
    for (const ByteTable& layer : filter_.layers)
      copies += layer.count_matches(Key::from_hash(hash));
    return copies;
  }

  AddResult add(MutationContext& context, std::span<const Hash> hashes, Answer* added,
                AddPolicy options) override {
    std::array<Answer, max_items_per_lock> answers{};
    if (options.only_if_absent) find_in_old_layers(hashes, answers.data());
    HashBuffer native_hashes;
    std::array<std::uint16_t, max_items_per_lock> item_indexes;
    std::size_t count = 0;
    for (std::size_t i = 0; i < hashes.size(); ++i) {
      if (std::exchange(answers[i], 0) != 0) continue;
      native_hashes[count] = to_native_hash(hashes[i]);
      item_indexes[count++] = static_cast<std::uint16_t>(i);
    }
    const AddResult result =
        filter_.native->add(context, {native_hashes.data(), count}, answers.data(), options);
    for (std::size_t i = 0; i < result.accepted; ++i) added[item_indexes[i]] = answers[i];
    return {result.accepted == count ? hashes.size() : item_indexes[result.accepted],
            result.refusal};
  }

  [[nodiscard]] bool is_changed_by_repeated_add(const Settings& settings,
                                                AddPolicy options) const override {
    return filter_.native->is_changed_by_repeated_add(settings, options);
  }

  void remove(MutationContext& context, std::span<const Hash> hashes, Answer* removed) override {
    HashBuffer native_hashes;
    filter_.native->remove(context, to_native_hash(hashes, native_hashes), removed);
    for (std::size_t i = 0; i < hashes.size(); ++i) {
      for (std::size_t layer = filter_.layers.size(); layer-- > 0 && removed[i] == 0;) {
        if (!filter_.layers[layer].erase(Key::from_hash(hashes[i]))) continue;
        removed[i] = 1;
        ++filter_.removed_count;
        context.has_changed = true;
      }
    }
    std::erase_if(filter_.layers, [&](const ByteTable& layer) {
      if (layer.fingerprint_count != 0 || !context.has_changed) return false;
      context.release(layer.shape.get_size_bytes() + layer_overhead);
      return true;
    });
  }

  [[nodiscard]] std::unique_ptr<FilterImpl> make_empty() const override {
    return make_filter(ImportedCuckoo{{}, 0, filter_.native->make_empty()});
  }

  [[nodiscard]] FilterStats get_stats() const override {
    FilterStats stats = filter_.native->get_stats();
    stats.removed += filter_.removed_count;
    stats.layers += filter_.layers.size();
    for (const ByteTable& layer : filter_.layers) {
      // An old layer accepts no more items, so its capacity is its fingerprint count.
      stats.inserted += layer.fingerprint_count;
      stats.capacity += layer.fingerprint_count;
      stats.size_bytes += layer.shape.get_size_bytes();
      const double comparison_count = 2 * static_cast<double>(layer.fingerprint_count) /
                                      static_cast<double>(layer.shape.bucket_count);
      stats.include_rate(1 - std::pow(254.0 / 255, comparison_count));
    }
    return stats;
  }

  void append_layers(LayerList& list) const override {
    for (const ByteTable& layer : filter_.layers)
      list.emplace_back(
          Shape::of_size(layer.shape.get_size_bytes(), 2, layer.shape.get_size_bytes()),
          layer.fingerprint_count);
    filter_.native->append_layers(list);
  }
  [[nodiscard]] std::size_t get_layer_count() const override {
    return filter_.layers.size() + filter_.native->get_layer_count();
  }
  [[nodiscard]] std::uint64_t get_reserved_bytes() const override {
    return filter_.get_reserved_bytes();
  }

  [[nodiscard]] Parts serialize(const SerializeOptions& options) const override {
    Parts parts;
    parts.push_back(
        std::make_unique<Part>(encode_fields(filter_.removed_count, filter_.layers.size())));
    for (const ByteTable& layer : filter_.layers) {
      parts.push_back(std::make_unique<ArrayPart>(encode_fields(layer.shape), layer.array,
                                                  &options.undo_record_count));
    }
    for (auto& part : filter_.native->serialize(options)) parts.push_back(std::move(part));
    return parts;
  }

  [[nodiscard]] std::unique_ptr<MergeSource> make_merge_source() const override {
    return make_cuckoo_merge_source(filter_);
  }

 private:
  void find_in_old_layers(std::span<const Hash> hashes, Answer* found) const {
    constexpr std::size_t prefetch_distance = 32;
    for (const ByteTable& layer : filter_.layers) {
      for (std::size_t i = 0; i < hashes.size(); ++i) {
        if (i + prefetch_distance < hashes.size()) {
          for (const std::span bucket :
               layer.get_buckets(Key::from_hash(hashes[i + prefetch_distance])))
            __builtin_prefetch(bucket.data());
        }
        found[i] |= Answer{layer.count_matches(Key::from_hash(hashes[i])) != 0};
      }
    }
  }

  ImportedCuckoo filter_;
};

class ImportedLoader final : public Loader {
 public:
  explicit ImportedLoader(StoredHeader stored_header) : stored_header_(std::move(stored_header)) {
    if (stored_header_.part_count == 0) throw FormatError("part count 0 is below the minimum of 1");
  }

  [[nodiscard]] std::size_t get_descriptor_size() const override {
    return native_loader_ ? native_loader_->get_descriptor_size() : 2 * sizeof(std::uint64_t);
  }

  std::span<char> begin_part(ByteReader descriptor) override {
    if (native_loader_) return native_loader_->begin_part(descriptor);
    if (!layer_count_) {
      descriptor(filter_.removed_count, layer_count_.emplace());
      if (*layer_count_ >= std::min(stored_header_.part_count, max_layers))
        throw FormatError(std::format("layer count {} must be below both the part count {} and {}",
                                      *layer_count_, stored_header_.part_count, max_layers));
      return {};
    }
    const auto shape = descriptor.read_value<CuckooShape>();
    shape.validate();
    if (!filter_.layers.empty() && shape.bucket_count < filter_.layers.back().shape.bucket_count)
      throw FormatError("the layers are not in ascending order of bucket count");
    stored_header_.require_memory(shape.get_size_bytes());
    BitArray& array = *filter_.layers.emplace_back(shape).array;
    array.prefault_for_loading();
    return array.get_bytes();
  }

  void inspect_payload(std::span<const char> chunk) override {
    if (native_loader_) return native_loader_->inspect_payload(chunk);
    filter_.layers.back().fingerprint_count += chunk.size() - std::ranges::count(chunk, 0);
  }

  void end_part() override {
    if (native_loader_) return native_loader_->end_part();
    if (filter_.layers.size() != layer_count_) return;
    stored_header_.part_count -= filter_.layers.size() + 1;
    if (stored_header_.part_count != 0) {
      native_loader_ = cuckoo::make_loader(stored_header_);
    } else {
      stored_header_.require_memory(cuckoo::plan_first_layer(stored_header_.settings).size_bytes());
    }
  }

  FilterComponents finish() override {
    MutationContext context(stored_header_.settings, nullptr);
    FilterComponents components =
        native_loader_ ? native_loader_->finish() : cuckoo::make_filter(context, Rules::current);
    filter_.native = std::move(components.impl);
    return {std::move(components.settings), make_filter(std::move(filter_))};
  }

 private:
  StoredHeader stored_header_;
  std::optional<std::uint64_t> layer_count_;
  ImportedCuckoo filter_;
  std::unique_ptr<Loader> native_loader_;
};

}  // namespace

std::unique_ptr<FilterImpl> make_filter(ImportedCuckoo filter) {
  return std::make_unique<ImportedFilter>(std::move(filter));
}

std::unique_ptr<Loader> make_cuckoo_loader(StoredHeader header) {
  return std::make_unique<ImportedLoader>(std::move(header));
}

}  // namespace bloomsrv::redisbloom
