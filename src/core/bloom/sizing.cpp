#include "bloomsrv/sizing.hpp"

#include <algorithm>
#include <cmath>

#include "core/bloom/rate_model.hpp"
#include "core/window/generations.hpp"

namespace bloomsrv {
namespace {

// Keeping an item's lines in one 4 KiB page saves TLB misses and costs about 0.3% of memory.
// Up to 16 MiB there are few misses to save, and the whole layer is one page.
constexpr std::uint32_t lines_in_page = 4096 / line_bytes;
constexpr std::uint64_t max_unpaged_lines = (16 << 20) / line_bytes;

// The bits per item that an ideal Bloom filter needs for each hash: 1 / ln 2, rounded down.
constexpr double ideal_bits_per_hash = 1.44;
// The maximum amount by which `approximate_log2_inverse` exceeds the exact value. The chord of log2
// from 1/2 to 1 deviates by up to 0.0861.
constexpr double max_log2_error = 0.09;
// The count of set bits has the variance m·x·(1 − (1 − ln x)·x), where m is the total bit count and
// x the fraction of 0 bits. The maximum is 0.102·m, at x = 0.285.
constexpr double max_variance_per_bit = 0.11;
// Lines fill unevenly, and each further hash raises the rate of the fullest ones. The smallest
// layer under rate_model therefore has slightly fewer hashes than the ideal log2(1 / rate). This
// factor is fitted to that model, and tests/core/sizing_test.cpp bounds its memory overhead.
constexpr double hash_count_factor = 0.97;

/// Returns the fraction of the target rate that layer `index` may use. The fractions sum to 1.
/// Layer 0 gets 0.8, which costs log2(1 / 0.8) / ln 2, or half a bit, per item. Layer i gets 0.4 /
/// ((i + 1)(i + 2)), and that series telescopes to the other 0.2.
double get_rate_share(const Settings& settings, std::uint32_t index) {
  if (settings.expansion == 0) return 1;
  const double share = index == 0 ? 0.8 : 0.4 / ((index + 1.0) * (index + 2.0));
  return settings.window_seconds == 0 ? share : share / window::Generations::max_live_count;
}

/// Approximates log2(1 / rate) from the exponent and a linear interpolation of the mantissa.
double approximate_log2_inverse(double rate) {
  int exponent = 0;
  const double mantissa = std::frexp(rate, &exponent);
  return 2 - exponent - 2 * mantissa;
}

/// Returns a count of set bits that `shape.capacity` items exceed with a probability of about 1e-9
/// (six standard deviations).
std::uint64_t compute_bit_limit(const Shape& shape) {
  const auto bit_writes = static_cast<double>(shape.capacity * shape.hash_count);
  const double expected = rate_model::estimate_set_bits(shape, shape.capacity);
  const double variance =
      std::clamp(bit_writes - expected, 0.0,
                 max_variance_per_bit * static_cast<double>(shape.lines() * line_bits));
  return static_cast<std::uint64_t>(
      std::min(bit_writes, expected + 6 * std::sqrt(variance) + shape.hash_count + 1));
}

/// Returns `shape` with at least `lines` lines, divided into pages, and the matching `bit_limit`.
Shape resize_shape(Shape shape, std::uint64_t lines) {
  const bool is_paged = lines > max_unpaged_lines;
  shape.pages = is_paged ? (lines + lines_in_page - 1) / lines_in_page : 1;
  shape.lines_per_page = is_paged ? lines_in_page : static_cast<std::uint32_t>(lines);
  shape.bit_limit = compute_bit_limit(shape);
  return shape;
}

}  // namespace

// Each bank costs a cache miss, but more than six bits per line waste memory as lines fill
// unevenly.
std::uint32_t Shape::slice_count() const {
  return hash_count <= 5 ? 1 : std::max(2U, (hash_count + 5) / 6);
}

Slice Shape::slice(std::uint32_t index) const {
  const std::uint32_t count = slice_count();
  const auto bits_before = [&](std::uint32_t i) { return hash_count * i / count; };
  // Every bank has one line, and the other lines are distributed in proportion to the banks' bits.
  const auto lines_before = [&](std::uint32_t i) {
    return i + ((lines_per_page - count) * bits_before(i) + hash_count / 2) / hash_count;
  };
  return {lines_before(index), lines_before(index + 1) - lines_before(index),
          bits_before(index + 1) - bits_before(index)};
}

bool keeps_rate(const Settings& settings, std::uint32_t index, const Shape& shape) {
  const auto is_in_range = [](std::uint64_t value, std::uint64_t min, std::uint64_t max) {
    return value >= min && value <= max;
  };
  // The lowest share of the lowest rate needs about 75 hashes.
  return is_in_range(shape.hash_count, 1, 128) && is_in_range(shape.pages, 1, UINT32_MAX) &&
         is_in_range(shape.lines_per_page, shape.slice_count(),
                     shape.pages == 1 ? max_unpaged_lines : lines_in_page) &&
         is_in_range(shape.capacity, 1, max_item_count) && shape.bit_limit >= shape.hash_count &&
         rate_model::compute_rate_bound(shape, shape.bit_limit) <=
             settings.probe_rate() * get_rate_share(settings, index);
}

Shape plan_layer(const Settings& settings, std::uint32_t index, std::uint64_t capacity) {
  const double rate = std::min(0.5, settings.probe_rate() * get_rate_share(settings, index));
  Shape shape;
  shape.capacity = capacity;
  // A blocked layer is smallest with slightly fewer hashes than the ideal log2(1 / rate).
  shape.hash_count = index == 0 && settings.hash_count != 0
                         ? settings.hash_count
                         : static_cast<std::uint32_t>(
                               std::lround(hash_count_factor * approximate_log2_inverse(rate)));
  const auto fits = [&](std::uint64_t lines) {
    const Shape candidate = resize_shape(shape, lines);
    return rate_model::compute_rate_bound(candidate, candidate.bit_limit) <= rate;
  };

  const double min_bits = ideal_bits_per_hash * (approximate_log2_inverse(rate) - max_log2_error) *
                          static_cast<double>(capacity);
  std::uint64_t lower_bound = std::max<std::uint64_t>(
      shape.slice_count() - 1, static_cast<std::uint64_t>(min_bits / line_bits));
  // Increase the line count in steps of 1/16, and then bisect to within 0.005%.
  std::uint64_t upper_bound = lower_bound;
  do {
    lower_bound = upper_bound;
    upper_bound += upper_bound / 16 + 1;
  } while (!fits(upper_bound));
  while (upper_bound - lower_bound > 1 + upper_bound / 20000) {
    const std::uint64_t middle = lower_bound + (upper_bound - lower_bound) / 2;
    (fits(middle) ? upper_bound : lower_bound) = middle;
  }
  return resize_shape(shape, upper_bound);
}

}  // namespace bloomsrv
