#include "core/frozen/frozen_filter.hpp"

#include <algorithm>
#include <cmath>
#include <format>

#include "core/frozen/shard.hpp"

namespace bloomsrv::frozen {
namespace {

constexpr std::uint32_t max_shard_bits = 24;

/// The kind `frozen`: a read-only, sharded binary fuse filter.
class FrozenFilter final : public FilterImpl {
 public:
  /// A shard, and the bit offset of its slots in `slots_`.
  struct LocatedShard {
    Shard shard;
    std::uint64_t first_bit;
  };

  FrozenFilter(const Summary& summary, std::vector<LocatedShard> shards,
               std::shared_ptr<BitArray> slots)
      : summary_(summary), shards_(std::move(shards)), slots_(std::move(slots)) {}

  void contains(std::span<const Hash> hashes, Answer* found, Time) const override {
    if (summary_.item_count == 0) return;
    // Large enough to saturate a core's outstanding memory requests.
    constexpr std::size_t prefetch_distance = 32;
    std::array<std::array<std::uint64_t, arity>, 2 * prefetch_distance> bit_offsets;
    const char* const bytes = slots_->get_bytes().data();
    const LocatedShard* const shards = shards_.data();
    const std::uint64_t slot_bits = summary_.slot_bits;
    const std::uint32_t shard_bits = summary_.shard_bits;
    const auto locate = [&](std::size_t i) {
      const Hash& hash = hashes[i];
      const auto& [shard, first_bit] = shards[get_shard_index(hash, shard_bits)];
      const std::array slots = shard.unpack_slots(shard.pack_slots(hash, hash.low << shard_bits));
      for (std::uint32_t j = 0; j < arity; ++j) {
        const std::uint64_t bit = bit_offsets[i % bit_offsets.size()][j] =
            first_bit + slots[j] * slot_bits;
        // The eight bytes that will be read may span two cache lines.
        __builtin_prefetch(bytes + bit / 8);
        __builtin_prefetch(bytes + bit / 8 + 7);
      }
    };
    for (std::size_t i = 0; i < std::min(prefetch_distance, hashes.size()); ++i) locate(i);
    for (std::size_t i = 0; i < hashes.size(); ++i) {
      if (i + prefetch_distance < hashes.size()) locate(i + prefetch_distance);
      std::uint64_t difference = get_fingerprint(hashes[i], slot_bits);
      for (const std::uint64_t bit : bit_offsets[i % bit_offsets.size()])
        difference ^= load_bits(bytes, bit);
      found[i] = Answer{difference << (64 - slot_bits) == 0};
    }
  }

  AddResult add(MutationContext&, std::span<const Hash>, Answer*, AddPolicy) override {
    return {0, Refusal::frozen};
  }
  [[nodiscard]] std::unique_ptr<FilterImpl> make_empty() const override {
    throw std::logic_error("a frozen filter cannot be cleared");
  }

  [[nodiscard]] FilterStats get_stats() const override {
    const double rate = std::ldexp(1.0, -static_cast<int>(summary_.slot_bits));
    return {summary_.item_count, summary_.item_count, 1, slots_->get_bytes().size(),
            summary_.item_count != 0 ? rate : 0};
  }
  void append_layers(LayerList& list) const override {
    list.emplace_back(Shape::of_size(slots_->get_bytes().size(), arity, summary_.item_count),
                      summary_.item_count);
  }
  [[nodiscard]] std::size_t get_layer_count() const override { return 1; }
  [[nodiscard]] std::uint64_t get_reserved_bytes() const override {
    return slots_->get_bytes().size() + shards_.size() * sizeof(LocatedShard) + layer_overhead;
  }

  [[nodiscard]] Parts serialize(const SerializeOptions&) const override {
    const auto shard_list = std::make_shared<BitArray>(shards_.size() * sizeof(Shard));
    for (std::size_t i = 0; i < shards_.size(); ++i)
      std::memcpy(&shard_list->get_bytes()[i * sizeof(Shard)], &shards_[i].shard, sizeof(Shard));
    Parts parts;
    parts.push_back(std::make_unique<ArrayPart>(encode_fields(summary_), shard_list, nullptr));
    parts.push_back(
        std::make_unique<ArrayPart>(encode_fields(slots_->get_bytes().size()), slots_, nullptr));
    return parts;
  }

  [[nodiscard]] std::unique_ptr<MergeSource> make_merge_source() const override;

  [[nodiscard]] bool has_same_slots(const FrozenFilter& other) const {
    const auto to_string_view = [](const BitArray& array) {
      return std::string_view(array.get_bytes().data(), array.get_bytes().size());
    };
    return std::ranges::equal(shards_, other.shards_, {}, &LocatedShard::shard,
                              &LocatedShard::shard) &&
           to_string_view(*slots_) == to_string_view(*other.slots_);
  }

 private:
  const Summary summary_;
  const std::vector<LocatedShard> shards_;
  const std::shared_ptr<BitArray> slots_;
};

/// A frozen filter can be merged only with an identical filter. The result shares the slots.
class FrozenMergeSource final : public MergeSource {
 public:
  explicit FrozenMergeSource(const FrozenFilter& filter)
      : filter_(std::make_unique<FrozenFilter>(filter)) {}

  [[nodiscard]] std::optional<std::uint64_t> plan_union(const MergeSource& other,
                                                        const Settings&) override {
    if (!filter_->has_same_slots(*static_cast<const FrozenMergeSource&>(other).filter_))
      return std::nullopt;
    return filter_->get_reserved_bytes();
  }
  [[nodiscard]] std::unique_ptr<FilterImpl> build_union(const MergeSource&) override {
    return std::move(filter_);
  }

 private:
  std::unique_ptr<FrozenFilter> filter_;
};

std::unique_ptr<MergeSource> FrozenFilter::make_merge_source() const {
  return std::make_unique<FrozenMergeSource>(*this);
}

/// Loads a frozen filter from its two parts: the shard list, and then the slots.
class FrozenLoader final : public Loader {
 public:
  explicit FrozenLoader(StoredHeader header) : header_(std::move(header)) {
    require_valid(header_.part_count == 2, "part count");
  }

  [[nodiscard]] std::size_t get_descriptor_size() const override {
    return shard_list_ ? sizeof slot_bytes_ : sizeof summary_;
  }

  std::span<char> begin_part(ByteReader descriptor) override {
    if (!shard_list_) {
      descriptor(summary_);
      const Settings& settings = header_.settings;
      require_valid(summary_.slot_bits == compute_slot_bits(settings.probe_rate()) &&
                        summary_.shard_bits <= max_shard_bits &&
                        std::max<std::uint64_t>(1, summary_.item_count) == settings.item_count,
                    "slot bits, shard bits or item count");
      header_.require_memory(sizeof(FrozenFilter::LocatedShard) << summary_.shard_bits);
      return shard_list_.emplace(sizeof(Shard) << summary_.shard_bits).get_bytes();
    }
    require_valid(descriptor.read_value<std::uint64_t>() == slot_bytes_, "slot array size");
    header_.require_memory(slot_bytes_);
    slots_ = std::make_shared<BitArray>(slot_bytes_);
    slots_->prefault_for_loading();
    return slots_->get_bytes();
  }

  void end_part() override {
    if (slots_) return;
    for (ByteReader shard_list{{shard_list_->get_bytes().data(), shard_list_->get_bytes().size()}};
         !shard_list.remaining.empty();) {
      const auto shard = shard_list.read_value<Shard>();
      require_valid(shard.segment_bits <= max_segment_bits && shard.start_count != 0 &&
                        shard.start_count <= max_start_count &&
                        shard.start_count % (1U << shard.segment_bits) == 0,
                    "shard segment bits or start count");
      shards_.push_back({shard, 8 * slot_bytes_});
      slot_bytes_ += shard.get_size_bytes(summary_.slot_bits);
    }
    slot_bytes_ += padding_bytes;
  }

  FilterComponents finish() override {
    return {std::make_shared<Settings>(header_.settings),
            std::make_unique<FrozenFilter>(summary_, std::move(shards_), std::move(slots_))};
  }

 private:
  static void require_valid(bool is_valid, std::string_view field_name) {
    if (!is_valid) throw FormatError(std::format("invalid {} in a frozen filter", field_name));
  }

  const StoredHeader header_;
  Summary summary_;
  std::optional<BitArray> shard_list_;
  std::vector<FrozenFilter::LocatedShard> shards_;
  std::uint64_t slot_bytes_ = 0;
  std::shared_ptr<BitArray> slots_;
};

}  // namespace

/// The 2% margin keeps a measured rate below `rate` despite sampling noise, and still allows 10
/// bits for 0.001.
std::uint32_t compute_slot_bits(double rate) {
  int bits = 1;
  while (std::ldexp(1.0, -bits) > 0.98 * rate) ++bits;
  return bits;
}

/// The two formulas are the empirical ones of Graf and Lemire.
Shard plan_shard(std::uint64_t item_count) {
  const double log_items = std::log(static_cast<double>(std::max<std::uint64_t>(2, item_count)));
  const auto segment_bits = static_cast<std::uint32_t>(
      std::clamp(log_items / std::log(2.91) - 0.5, 2.0, double{max_segment_bits}));
  const double slots = static_cast<double>(item_count) *
                       std::max(1.075, 0.77 + 0.305 * std::log(600'000) / log_items);
  const auto segments = static_cast<std::uint32_t>(std::ceil(slots / (1U << segment_bits)));
  return {(std::max(segments, arity) - (arity - 1)) << segment_bits, segment_bits};
}

Shape plan_first_layer(const Settings& settings) {
  const std::uint64_t shards = std::max<std::uint64_t>(1, settings.item_count / 1'000'000);
  const Shard shard = plan_shard(settings.item_count / shards);
  return Shape::of_size(shards * shard.get_size_bytes(compute_slot_bits(settings.probe_rate())),
                        arity, settings.item_count);
}

std::unique_ptr<Loader> make_loader(StoredHeader header) {
  return std::make_unique<FrozenLoader>(std::move(header));
}

}  // namespace bloomsrv::frozen
