#include "core/redisbloom/headers.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/format/bytes.hpp"

namespace bloomsrv::redisbloom {
namespace {

enum Options : std::uint32_t {
  is_not_rounded = 1,
  has_64_bit_hashes = 4,
  is_fixed = 8,
};

constexpr std::size_t bloom_header_size = 20;
constexpr std::size_t layer_header_size = 53;
constexpr std::size_t cuckoo_header_size = 38;

// RedisBloom's own roundings of ln 2 and its square, on which the sizes of its layers depend.
constexpr double ln2 = 0.693147180559945;
constexpr double ln2_squared = 0.480453013918201;

// No sum of these over all layers overflows.
constexpr std::uint64_t max_layer_bytes = std::uint64_t{1} << 46;
constexpr std::uint64_t max_layer_items = std::uint64_t{1} << 50;

// RedisBloom finds a bucket by a 32-bit offset, and loses items in a larger layer.
constexpr std::uint64_t max_cuckoo_layer_bytes = std::uint64_t{1} << 32;

void require_valid_header(bool condition, const char* message) {
  if (!condition) throw FormatError(message);
}

double get_bits_per_item(double rate) { return -(std::log(rate) / ln2_squared); }
double get_hash_count(double bits_per_item) { return std::ceil(ln2 * bits_per_item); }

template <typename Io, typename Layer, typename Bits>
void transfer_layer_header(Io& io, Layer& layer, Bits& bits) {
  io(layer.size_bytes, bits, layer.item_count, layer.rate, layer.bits_per_item, layer.hash_count,
     layer.capacity, layer.log2_bits);
}

LayerHeader read_layer(ByteReader& reader) {
  LayerHeader layer;
  std::uint64_t bits = 0;
  transfer_layer_header(reader, layer, bits);
  require_valid_header(layer.size_bytes >= 1 && layer.size_bytes <= max_layer_bytes &&
                           bits == 8 * layer.size_bytes && layer.log2_bits < 64 &&
                           std::uint64_t{1} << layer.log2_bits <= bits,
                       "a layer's size is impossible");
  require_valid_header(
      layer.rate > 0 && layer.rate < 1 &&
          std::abs(layer.bits_per_item / get_bits_per_item(layer.rate) - 1) < 0.01 &&
          layer.hash_count == get_hash_count(layer.bits_per_item),
      "a layer's error rate is inconsistent with its number of hashes");
  require_valid_header(layer.capacity >= 1 && layer.capacity <= max_layer_items &&
                           layer.item_count <= max_layer_items &&
                           static_cast<double>(layer.capacity - 1) * layer.bits_per_item <=
                               static_cast<double>(bits) + 1,
                       "a layer's capacity or item count is inconsistent with its size");
  return layer;
}

}  // namespace

BloomHeader BloomHeader::parse(std::string_view chunk) {
  constexpr const char* wrong_header_message =
      "its first chunk is not the header of a Bloom filter";
  require_valid_header(chunk.size() >= bloom_header_size, wrong_header_message);
  ByteReader reader{chunk};
  BloomHeader header;
  auto item_count = reader.read_value<std::uint64_t>();
  const std::uint64_t layer_count = reader.read_value<std::uint32_t>();
  reader(header.options, header.expansion);
  require_valid_header(
      layer_count != 0 && reader.remaining.size() == layer_count * layer_header_size,
      wrong_header_message);
  require_valid_header(layer_count <= max_layers, "the layer count exceeds 4096");
  require_valid_header((header.options & ~(is_not_rounded | has_64_bit_hashes | is_fixed)) == 0,
                       "the header has an unknown option flag");
  require_valid_header(
      (header.options & has_64_bit_hashes) != 0,
      "the filter uses the 32-bit hashes of RedisBloom 1, which are not supported");
  require_valid_header(
      !header.can_grow() || (header.expansion >= 1 && header.expansion <= max_expansion),
      "expansion is outside [1, 32768]");
  while (!reader.remaining.empty())
    item_count -= header.layers.emplace_back(read_layer(reader)).item_count;
  require_valid_header(item_count == 0,
                       "the header's count of items differs from the sum over its layers");
  return header;
}

BloomHeader BloomHeader::from_settings(const Settings& settings) {
  const bool is_scaling = settings.expansion != 0;
  BloomHeader header{is_not_rounded | has_64_bit_hashes | (is_scaling ? 0U : is_fixed),
                     settings.expansion};
  header.layers.push_back(header
                              .plan_layer(static_cast<double>(settings.item_count),
                                          settings.false_positive_rate / (is_scaling ? 2 : 1))
                              .value());
  return header;
}

std::string BloomHeader::encode() const {
  std::uint64_t item_count = 0;
  for (const LayerHeader& layer : layers) item_count += layer.item_count;
  std::string out;
  ByteWriter writer{out};
  writer(item_count, static_cast<std::uint32_t>(layers.size()), options, expansion);
  for (const LayerHeader& layer : layers) {
    const std::uint64_t bits = 8 * layer.size_bytes;
    transfer_layer_header(writer, layer, bits);
  }
  return out;
}

/// A merge can leave `item_count` above `capacity`. The layer is full either way, so clamping
/// changes no lookup or add. The RDB loader also requires that `capacity * expansion` fits in 64
/// bits.
std::string BloomHeader::encode_for_redisbloom() const {
  BloomHeader clamped = *this;
  for (LayerHeader& layer : clamped.layers) {
    if (can_grow()) layer.capacity = std::min(layer.capacity, UINT64_MAX / expansion);
    layer.item_count = std::min(layer.item_count, layer.capacity);
  }
  return clamped.encode();
}

bool BloomHeader::can_grow() const { return (options & is_fixed) == 0; }

std::optional<LayerHeader> BloomHeader::plan_layer(double capacity, double rate) const {
  if (rate <= 0) return std::nullopt;
  LayerHeader layer{.rate = rate, .bits_per_item = get_bits_per_item(rate)};
  const double required_bits = capacity * layer.bits_per_item;
  if (2 * capacity > max_layer_items || required_bits > 4 * max_layer_bytes) return std::nullopt;
  layer.hash_count = static_cast<std::uint32_t>(get_hash_count(layer.bits_per_item));
  layer.capacity = static_cast<std::uint64_t>(capacity);
  std::uint64_t bits = std::max<std::uint64_t>(1, static_cast<std::uint64_t>(required_bits));
  if ((options & is_not_rounded) == 0) {
    // The bits that the rounding adds raise the capacity.
    layer.log2_bits = static_cast<std::uint8_t>(std::bit_width(bits));
    bits = std::uint64_t{1} << layer.log2_bits;
    layer.capacity += static_cast<std::uint64_t>(
        std::floor(static_cast<double>(bits) - required_bits) / layer.bits_per_item);
  }
  layer.size_bytes = (bits + 63) / 64 * 8;
  return layer;
}

bool BloomHeader::is_extension_of(const BloomHeader& earlier) const {
  return options == earlier.options && layers.size() >= earlier.layers.size() &&
         std::equal(earlier.layers.begin(), earlier.layers.end(), layers.begin(),
                    [](const LayerHeader& before, const LayerHeader& after) {
                      return before.has_same_layout(after) && before.item_count <= after.item_count;
                    });
}

/// A scaling filter gives its first layer half of the requested rate.
Settings BloomHeader::to_settings() const {
  const LayerHeader& first = layers.front();
  return Settings{
      .item_count = std::min(first.capacity, max_item_count),
      .false_positive_rate = std::max(first.rate * (can_grow() ? 2 : 1), min_false_positive_rate),
      .expansion = can_grow() ? expansion : 0}
      .in_redisbloom_layout();
}

void CuckooShape::validate() const {
  require_valid_header(
      std::has_single_bit(bucket_count) && bucket_size >= 1 && bucket_size <= 255,
      "the number of buckets must be a power of two, and the bucket size in [1, 255]");
  require_valid_header(bucket_count <= max_cuckoo_layer_bytes / bucket_size,
                       "a layer exceeds 4 GiB, beyond which RedisBloom itself loses items");
}

CuckooHeader CuckooHeader::parse(std::string_view chunk) {
  require_valid_header(chunk.size() == cuckoo_header_size,
                       "its first chunk is not the header of a cuckoo filter");
  ByteReader reader{chunk};
  CuckooHeader header;
  CuckooShape shape;
  const auto item_count = reader.read_value<std::uint64_t>();
  reader(shape.bucket_count, header.removed_count);
  const auto layer_count = reader.read_value<std::uint64_t>();
  shape.bucket_size = reader.read_value<std::uint16_t>();
  const auto iterations = reader.read_value<std::uint16_t>();
  reader(header.expansion);
  require_valid_header(layer_count >= 1 && layer_count <= max_layers / 2,
                       "the number of layers is outside [1, 2048]");
  require_valid_header(
      iterations != 0 && header.removed_count <= max_layer_items,
      "the header is damaged: the iteration limit is 0, or the remove count exceeds 2^50");
  require_valid_header(
      header.expansion == 0 ? layer_count == 1 : std::has_single_bit(header.expansion),
      "expansion must be a power of two, or 0 with a single layer");
  std::uint64_t slot_count = 0;
  for (; header.layers.size() < layer_count; shape.bucket_count *= header.expansion) {
    shape.validate();
    slot_count += header.layers.emplace_back(shape).get_size_bytes();
  }
  require_valid_header(item_count <= slot_count,
                       "the header counts more items than the layers have slots");
  return header;
}

std::string CuckooHeader::encode_empty(const CuckooShape& first) {
  constexpr std::uint64_t zero = 0;
  constexpr std::uint16_t one = 1;
  return encode_fields(zero, first.bucket_count, zero, std::uint64_t{one},
                       static_cast<std::uint16_t>(first.bucket_size), one, one);
}

/// The native table starts at a sixteenth of the old layers' slots, which is a third of their
/// memory. It can always grow, since slots that removes free in the old layers are not reused.
Settings CuckooHeader::to_settings() const {
  std::uint64_t slot_count = 0;
  for (const CuckooShape& layer : layers) slot_count += layer.get_size_bytes();
  return Settings{.item_count = slot_count / 16,
                  .expansion = std::max<std::uint32_t>(2, expansion),
                  .kind = Kind::cuckoo}
      .in_redisbloom_layout();
}

}  // namespace bloomsrv::redisbloom
