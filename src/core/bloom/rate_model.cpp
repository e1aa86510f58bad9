#include "core/bloom/rate_model.hpp"

#include <algorithm>
#include <cmath>

namespace bloomsrv::rate_model {
namespace {

constexpr double bits_in_line = line_bits;
constexpr double misses_one_bit = 1 - 1 / bits_in_line;
constexpr double misses_two_bits = 1 - 2 / bits_in_line;

double raise_to_power(double base, std::uint64_t exponent) {
  double result = 1;
  for (; exponent != 0; exponent /= 2, base *= base) {
    if (exponent % 2 != 0) result *= base;
  }
  return result;
}

/// Returns 1 - (1 - probability)^trial_count. Avoids computing 1 - probability, which would lose
/// precision: `probability` is about 1e-13 in a very large layer.
double compute_any_success_probability(double probability, std::uint64_t trial_count) {
  double result = 0;
  for (; trial_count != 0; trial_count /= 2, probability *= 2 - probability) {
    if (trial_count % 2 != 0) result += probability * (1 - result);
  }
  return result;
}

/// The significant values of a Poisson or binomial variable: from six standard deviations below
/// `mean`, which omits a probability of 1e-9, to ten above. The upper tail is longer because full
/// lines cause most false positives. The constant 10 covers the skew at a small `mean`.
struct CountRange {
  explicit CountRange(double mean)
      : first(static_cast<std::uint64_t>(std::max(0.0, mean - 6 * std::sqrt(mean)))),
        last(static_cast<std::uint64_t>(mean + 10 * std::sqrt(mean) + 10)) {}

  std::uint64_t first;
  std::uint64_t last;
};

/// Returns the false-positive rate of one line: its fill ratio to the power of `bits`, corrected
/// for the ratio's variance. `one_clear` and `two_clear` are the probabilities that one and two
/// given bits are 0.
double compute_line_rate(double one_clear, double two_clear, std::uint32_t bits) {
  const double fill = 1 - one_clear;
  if (bits == 1) return fill;
  const double variance =
      (one_clear + (bits_in_line - 1) * two_clear) / bits_in_line - one_clear * one_clear;
  return raise_to_power(fill, bits - 2) * (fill * fill + 0.5 * bits * (bits - 1) * variance);
}

/// Returns the false-positive rate of `bank`, whose lines share `page_load` items binomially.
double compute_bank_rate(const Slice& bank, std::uint64_t page_load) {
  const double one_step = raise_to_power(misses_one_bit, bank.bits);
  const double two_step = raise_to_power(misses_two_bits, bank.bits);
  if (bank.lines == 1) {
    return compute_line_rate(raise_to_power(one_step, page_load),
                             raise_to_power(two_step, page_load), bank.bits);
  }
  const CountRange range(static_cast<double>(page_load) / bank.lines);
  double one_clear = raise_to_power(one_step, range.first);
  double two_clear = raise_to_power(two_step, range.first);
  double weight = 1;
  double weight_sum = 0;
  double sum = 0;
  for (std::uint64_t load = range.first; load <= std::min(range.last, page_load); ++load) {
    sum += weight * compute_line_rate(one_clear, two_clear, bank.bits);
    weight_sum += weight;
    weight *=
        static_cast<double>(page_load - load) / (static_cast<double>(load + 1) * (bank.lines - 1));
    one_clear *= one_step;
    two_clear *= two_step;
  }
  return sum / weight_sum;
}

/// Returns the false-positive rate of a page with `page_load` items: the product over its banks.
double compute_page_rate(const Shape& shape, std::uint64_t page_load) {
  double rate = 1;
  double factor = 0;
  Slice previous{};
  for (std::uint32_t i = 0; i < shape.slice_count(); ++i) {
    const Slice bank = shape.slice(i);
    if (bank.lines != previous.lines || bank.bits != previous.bits) {
      factor = compute_bank_rate(bank, page_load);
    }
    rate *= factor;
    previous = bank;
  }
  return rate;
}

}  // namespace

double estimate_set_bits(const Shape& shape, std::uint64_t load) {
  double bits = 0;
  for (std::uint32_t i = 0; i < shape.slice_count(); ++i) {
    const Slice bank = shape.slice(i);
    const auto lines = static_cast<double>(shape.pages * bank.lines);
    const double hit = compute_any_success_probability(1 / bits_in_line, bank.bits) / lines;
    bits += lines * bits_in_line * compute_any_success_probability(hit, load);
  }
  return bits;
}

std::uint64_t estimate_load(const Shape& shape, std::uint64_t bits) {
  // Newton's method from below. The curve is concave, so a step never overshoots by more than 1.
  std::uint64_t load = bits / shape.hash_count;
  for (;;) {
    const double set = estimate_set_bits(shape, load);
    const double missing = static_cast<double>(bits) - set;
    if (missing < 0.5) return load;
    const double clear = 1 - set / (static_cast<double>(shape.lines()) * bits_in_line);
    load += static_cast<std::uint64_t>(std::max(1.0, missing / (shape.hash_count * clear)));
  }
}

double estimate_rate(const Shape& shape, std::uint64_t load) {
  if (shape.pages == 1) return compute_page_rate(shape, load);
  // The items per page have a Poisson distribution. The curve is smooth, so one sample per standard
  // deviation is accurate enough.
  const double mean = static_cast<double>(load) / static_cast<double>(shape.pages);
  const CountRange range(mean);
  const auto stride = static_cast<std::uint64_t>(std::max(1.0, std::sqrt(mean)));
  double weight = 1;
  double weight_sum = 0;
  double sum = 0;
  for (std::uint64_t page_load = range.first; page_load <= range.last;) {
    sum += weight * compute_page_rate(shape, page_load);
    weight_sum += weight;
    for (std::uint64_t i = 0; i < stride; ++i) weight *= mean / static_cast<double>(++page_load);
  }
  return sum / weight_sum;
}

double compute_rate_bound(const Shape& shape, std::uint64_t bits) {
  const auto lines = static_cast<double>(shape.lines());
  const double fill = static_cast<double>(bits) / (lines * bits_in_line);
  // Above this fill ratio even one hash gives a rate far above 0.5, the maximum planned rate.
  if (fill > 0.9) return 1;
  const double rate = estimate_rate(shape, estimate_load(shape, bits));
  // The excess over evenly filled lines has a chi-square distribution, with one degree of freedom
  // per line. Allow four standard deviations.
  const double excess = std::max(0.0, rate - raise_to_power(fill, shape.hash_count));
  return rate + 4 * excess * std::sqrt(2 / lines);
}

}  // namespace bloomsrv::rate_model
