#include "core/redisbloom/bit_layer.hpp"

#include <bit>
#include <cmath>
#include <cstring>

namespace bloomsrv::redisbloom {
namespace {

// How many bits ahead of its probes a loop prefetches.
constexpr std::size_t prefetch_bit_distance = 96;
// `insert` computes this many bit indexes per pass. No item has more than 1,085.
constexpr std::size_t positions_per_pass = 4096;

/// x + x^2 + ... + x^count.
double sum_powers(double x, std::uint32_t count) {
  double sum = 0;
  for (; count != 0; --count) sum = x * (1 + sum);
  return sum;
}

}  // namespace

BitLayer::BitLayer(const LayerHeader& layer_header)
    : header(layer_header),
      array(std::make_shared<BitArray>(layer_header.size_bytes)),
      bit_count_(header.log2_bits != 0 ? std::uint64_t{1} << header.log2_bits
                                       : 8 * header.size_bytes),
      reciprocal_(UINT64_MAX / bit_count_) {}

/// Barrett's reduction: the estimate of the quotient is at most one too small.
inline std::uint64_t BitLayer::get_bit_index(const Hash& hash, std::uint64_t index) const {
  const std::uint64_t value = hash.low + index * hash.high;
  const std::uint64_t remainder = value - multiply_high(value, reciprocal_) * bit_count_;
  return std::min(remainder, remainder - bit_count_);
}

/// Tests one bit of every item per round. Each round eliminates half of the remaining non-members.
std::span<const std::uint16_t> BitLayer::select_members(
    const Hash* hashes, std::span<const std::uint16_t> items,
    std::array<std::uint16_t, max_items_per_lock>& storage) const {
  if (set_bit_count == 0) return {};
  const char* const bytes = array->get_bytes().data();
  std::array<std::uint64_t, max_items_per_lock> positions;
  for (std::uint32_t index = 0; index < header.hash_count && !items.empty(); ++index) {
    const auto prefetch_bit = [&](std::size_t i) {
      positions[i] = get_bit_index(hashes[items[i]], index);
      __builtin_prefetch(bytes + positions[i] / 8);
    };
    for (std::size_t i = 0; i < std::min(prefetch_bit_distance, items.size()); ++i) prefetch_bit(i);
    std::size_t kept_count = 0;
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (i + prefetch_bit_distance < items.size()) prefetch_bit(i + prefetch_bit_distance);
      storage[kept_count] = items[i];
      kept_count += bytes[positions[i] / 8] >> positions[i] % 8 & 1;
    }
    items = {storage.data(), kept_count};
  }
  return items;
}

void BitLayer::insert(const Hash* hashes, std::span<const std::uint16_t> items, Answer* added) {
  if (set_bit_count == 0) array->prefault_in_background();
  auto* const bytes = reinterpret_cast<unsigned char*>(array->get_bytes().data());
  const std::uint32_t hash_count = header.hash_count;
  std::array<std::uint64_t, positions_per_pass + prefetch_bit_distance> positions;
  while (!items.empty()) {
    const std::span pass = items.first(std::min(items.size(), positions_per_pass / hash_count));
    std::uint64_t* end = positions.data();
    for (const std::uint16_t item : pass) {
      for (std::uint32_t index = 0; index < hash_count; ++index)
        *end++ = get_bit_index(hashes[item], index);
    }
    std::fill_n(end, prefetch_bit_distance, 0);
    const std::uint64_t* next = positions.data();
    for (std::size_t i = 0; i < prefetch_bit_distance && next + i < end; ++i)
      __builtin_prefetch(bytes + next[i] / 8, 1);
    // Separate from the loop below, which a branch on each bit would slow down.
    for (const std::uint64_t* bit = next; array->has_undo_logs() && bit != end; ++bit) {
      __builtin_prefetch(bytes + bit[prefetch_bit_distance] / 8, 1);
      if ((bytes[*bit / 8] >> *bit % 8 & 1) == 0) array->record_undo(*bit, false);
    }
    std::uint64_t new_bit_count = 0;
    std::uint64_t new_item_count = 0;
    for (const std::uint16_t item : pass) {
      const std::uint64_t previous_bit_count = new_bit_count;
      for (const std::uint64_t* const last = next + hash_count; next != last; ++next) {
        __builtin_prefetch(bytes + next[prefetch_bit_distance] / 8, 1);
        const std::uint64_t bit = *next;
        const unsigned old = bytes[bit / 8];
        const unsigned was_clear = ~old >> bit % 8 & 1;
        bytes[bit / 8] = static_cast<unsigned char>(old | 1U << bit % 8);
        new_bit_count += was_clear;
      }
      new_item_count += added[item] = Answer{new_bit_count != previous_bit_count};
    }
    set_bit_count += new_bit_count;
    header.item_count += new_item_count;
    items = items.subspan(pass.size());
  }
}

double BitLayer::get_ideal_rate(std::uint64_t bit_count) const {
  return std::pow(std::min(1.0, static_cast<double>(bit_count) / static_cast<double>(bit_count_)),
                  header.hash_count);
}

/// About one non-member in `bit_count_` has a stride that returns to a bit which it has tested, so
/// it tests only a few distinct bits. That puts a lower bound on the rate, whatever the hash count.
/// The probes stay on those bits until their sum wraps at 2^64, which moves them among as many
/// offsets as the odd factor of `bit_count_`. The weights of the two terms were fitted to
/// simulations.
double BitLayer::estimate_current_rate() const {
  const auto bits = static_cast<double>(bit_count_);
  const double fill = std::min(1.0, static_cast<double>(set_bit_count) / bits);
  const std::uint32_t later_probes = header.hash_count - 1;
  const double spread = 1 + 2 * sum_powers(fill, later_probes);
  const double with_few_wraps = fill * spread * spread / header.hash_count;
  const auto odd_factor = static_cast<double>(bit_count_ >> std::countr_zero(bit_count_));
  const double with_any_wraps = sum_powers(std::pow(fill, odd_factor), later_probes);
  const double ideal = get_ideal_rate(set_bit_count);
  return ideal + (1 - ideal) * std::min(1.0, (with_few_wraps + with_any_wraps) / bits);
}

double BitLayer::estimate_item_count(std::uint64_t bit_count) const {
  const auto bits = static_cast<double>(bit_count_);
  return -bits / header.hash_count *
         std::log1p(-std::min(static_cast<double>(bit_count), bits - 1) / bits);
}

std::uint64_t count_set_bits(std::span<const char> bytes) {
  std::uint64_t count = 0;
  for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data(), sizeof word);
    count += std::popcount(word);
  }
  for (const char byte : bytes) count += std::popcount(static_cast<unsigned char>(byte));
  return count;
}

}  // namespace bloomsrv::redisbloom
