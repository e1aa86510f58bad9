#pragma once

#include <cstdint>

#include "bloomsrv/sizing.hpp"

// A statistical model of a layer as a function of its load, the number of distinct items added.
//
// Only IEEE 754's correctly rounded operations are used, never exp, log or pow, whose last bit
// differs between C libraries. A replayed journal must grow the same layers on every machine.
namespace bloomsrv::rate_model {

/// Returns the expected number of set bits after `load` items.
double estimate_set_bits(const Shape& shape, std::uint64_t load);

/// Returns the smallest load that is expected to set `bits` bits. REQUIRES: `bits` is less than the
/// layer's size in bits.
std::uint64_t estimate_load(const Shape& shape, std::uint64_t bits);

/// Returns the expected false-positive rate after `load` items.
double estimate_rate(const Shape& shape, std::uint64_t load);

/// Returns an upper bound on the false-positive rate with `bits` set bits, allowing for unevenly
/// filled lines.
double compute_rate_bound(const Shape& shape, std::uint64_t bits);

}  // namespace bloomsrv::rate_model
