#include "core/table/geometry.hpp"

#include <algorithm>
#include <cmath>

namespace bloomsrv::table {
namespace {

// Shorter fingerprints give a bucket too few alternate buckets for evictions.
constexpr std::uint32_t min_fingerprint_bits = 7;
// A slot is read with one load of 64 bits, which may start up to seven bits before it.
constexpr std::uint32_t max_unaligned_bits = 57;
// A table is planned for this fraction of its rate, so that a measured rate, which has sampling
// noise, stays below the target too.
constexpr double rate_margin = 0.97;

/// Returns the capacity of a table with `buckets` buckets per half. Two buckets of four slots allow
/// a load factor of 97.7% (Fountoulakis and Panagiotou, "Sharp load thresholds for cuckoo hashing",
/// 2012), and eviction chains are still short at 95%. Small tables deviate more from the mean, so a
/// further three standard deviations and 16 slots stay free.
std::uint64_t compute_capacity(std::uint64_t buckets) {
  const std::uint64_t slot_count = Geometry{buckets}.get_slot_count();
  const auto spare_slots =
      3 * static_cast<std::uint64_t>(std::sqrt(static_cast<double>(slot_count))) + 16;
  return (slot_count - std::min(slot_count, spare_slots)) * 95 / 100;
}

/// Returns `table` with fingerprints that are long enough for `rate`, or std::nullopt if a slot
/// would exceed 64 bits.
std::optional<Geometry> fit_fingerprint_bits(Geometry table, double rate) {
  while (table.get_slot_bits() <= 64 && table.get_max_rate() > rate_margin * rate)
    ++table.fingerprint_bits;
  if (table.get_slot_bits() > 64) return std::nullopt;
  // A bucket of 8, 16 or 32 bytes never spans two cache lines, which is worth 7% of memory.
  for (const std::uint32_t aligned_bits : {16, 32, 64}) {
    const std::uint32_t bits = table.get_slot_bits();
    if (bits < aligned_bits && (100 * aligned_bits <= 107 * bits || bits > max_unaligned_bits)) {
      table.fingerprint_bits += aligned_bits - bits;
    }
  }
  return table;
}

}  // namespace

/// A false positive needs the same left bucket and fingerprint. The fingerprint 1 is twice as
/// likely as any other, since 0 is mapped to 1.
double Geometry::estimate_rate(std::uint64_t fingerprint_count) const {
  const double fingerprints = std::ldexp(1.0, static_cast<int>(fingerprint_bits));
  return static_cast<double>(fingerprint_count) / static_cast<double>(bucket_count) *
         (fingerprints + 2) / (fingerprints * fingerprints);
}

bool Geometry::is_valid() const {
  return bucket_count <= max_bucket_count && capacity >= 1 &&
         capacity <= compute_capacity(bucket_count) && fingerprint_bits >= min_fingerprint_bits &&
         fingerprint_bits <= 64 && (get_slot_bits() <= max_unaligned_bits || get_slot_bits() == 64);
}

std::optional<Geometry> plan_table(std::uint64_t capacity, double rate, std::uint32_t stamp_bits) {
  std::uint64_t lower_bound = 0;
  std::uint64_t upper_bound = capacity + 8;
  while (upper_bound - lower_bound > 1) {
    const std::uint64_t middle = lower_bound + (upper_bound - lower_bound) / 2;
    (compute_capacity(middle) >= capacity ? upper_bound : lower_bound) = middle;
  }
  return fit_fingerprint_bits({upper_bound, capacity, min_fingerprint_bits, stamp_bits}, rate);
}

std::optional<Geometry> plan_larger_table(const Geometry& previous, std::uint64_t factor,
                                          double rate) {
  const std::uint64_t buckets =
      previous.bucket_count * std::min(factor, max_bucket_count / previous.bucket_count);
  return fit_fingerprint_bits(
      {buckets, compute_capacity(buckets), previous.fingerprint_bits, previous.stamp_bits}, rate);
}

}  // namespace bloomsrv::table
