#include "core/bloom/kernel.hpp"

#ifdef __x86_64__
#include <immintrin.h>

// Requiring VPOPCNTDQ also excludes the early CPUs that lower their clock for 512-bit vectors.
#define BLOOMSRV_AVX512 [[gnu::target("avx512f,avx512dq,avx512vpopcntdq")]]

namespace bloomsrv::bloom {
namespace {

using Words [[gnu::vector_size(64)]] = std::uint64_t;

/// The prefetch distance in probes. `locate_probes` prefetches the first lines, and the loop that
/// reads the probes prefetches the rest with `prefetch_ahead`.
constexpr std::size_t lookahead = 128;

void prefetch_ahead(std::span<const Probe> probes, std::size_t index) {
  if (index + lookahead < probes.size()) prefetch_line(probes[index + lookahead].line);
}

/// Returns, for each lane, the 64-bit product of the low 32 bits of `a` and `b`.
BLOOMSRV_AVX512 Words multiply_low_halves(Words a, Words b) {
  return Words(_mm512_mul_epu32(__m512i(a), __m512i(b)));
}

/// Returns `multiply_high(value, range)` for each lane. REQUIRES: `range` < 2^32.
BLOOMSRV_AVX512 Words scale_to_range(Words value, Words range) {
  return (multiply_low_halves(value >> 32, range) + (multiply_low_halves(value, range) >> 32)) >>
         32;
}

/// Vector form of `remix_hash`: the XOR of the halves of the 128-bit product of `a` and `b`.
BLOOMSRV_AVX512 Words remix_eight_hashes(Words a, Words b) {
  constexpr std::uint64_t low_mask = UINT32_MAX;
  const Words bottom = multiply_low_halves(a, b);
  const Words left = multiply_low_halves(a >> 32, b) + (bottom >> 32);
  const Words right = multiply_low_halves(a, b >> 32) + (left & low_mask);
  return (right << 32 | (bottom & low_mask)) ^
         (multiply_low_halves(a >> 32, b >> 32) + (left >> 32) + (right >> 32));
}

/// Loads the hashes of `items[0..3]`, with one load if their indexes `are_adjacent`.
BLOOMSRV_AVX512 __m512i load_four_hashes(const Hash* hashes, const std::uint16_t* items,
                                         bool are_adjacent) {
  if (are_adjacent) return _mm512_loadu_si512(hashes + items[0]);
  const auto* const halves = reinterpret_cast<const __m128i*>(hashes);
  __m512i four = _mm512_castsi128_si512(_mm_loadu_si128(halves + items[0]));
  four = _mm512_inserti32x4(four, _mm_loadu_si128(halves + items[1]), 1);
  four = _mm512_inserti32x4(four, _mm_loadu_si128(halves + items[2]), 2);
  return _mm512_inserti32x4(four, _mm_loadu_si128(halves + items[3]), 3);
}

/// Writes each item's `locate_probe` result to `probes`, and returns them. The CPU would drop
/// prefetches issued at this loop's speed, so the caller issues most of them.
BLOOMSRV_AVX512 std::span<const Probe> locate_probes(const Bank& bank, const Hash* hashes,
                                                     std::span<const std::uint16_t> items,
                                                     Probe* probes) {
  const std::size_t vectorized_count =
      items.size() >= lookahead && bank.page_count <= UINT32_MAX ? items.size() / 8 * 8 : 0;
  if (vectorized_count != 0) {
    const bool are_adjacent = items.back() - items.front() + 1U == items.size();
    const auto [first, pages, lines_per_page, lines, salt, bits] = bank;
    for (std::size_t i = 0; i < vectorized_count; i += 8) {
      const __m512i front = load_four_hashes(hashes, &items[i], are_adjacent);
      const __m512i back = load_four_hashes(hashes, &items[i + 4], are_adjacent);
      // Unpacking interleaves the eight, and unpacking again puts them back in order.
      const auto low = Words(_mm512_unpacklo_epi64(front, back));
      const Words positions =
          remix_eight_hashes(low ^ salt, Words(_mm512_unpackhi_epi64(front, back)) + salt);
      const Words line =
          multiply_low_halves(scale_to_range(low, Words{} + pages), Words{} + lines_per_page) +
          scale_to_range(positions * golden_ratio, Words{} + lines);
      const auto address = __m512i(line * line_bytes + reinterpret_cast<std::uintptr_t>(first));
      _mm512_storeu_si512(probes + i, _mm512_unpacklo_epi64(address, __m512i(positions)));
      _mm512_storeu_si512(probes + i + 4, _mm512_unpackhi_epi64(address, __m512i(positions)));
      if (i >= lookahead) continue;
      for (const Probe& probe : std::span(probes + i, 8)) prefetch_line(probe.line);
    }
  }
  for (std::size_t i = vectorized_count; i < items.size(); ++i) {
    probes[i] = locate_probe(bank, hashes[items[i]]);
    prefetch_line(probes[i].line);
  }
  return {probes, items.size()};
}

BLOOMSRV_AVX512 std::size_t filter_items(const Bank& bank, const Hash* hashes,
                                         std::span<const std::uint16_t> items,
                                         std::uint16_t* kept) {
  const std::uint32_t bits = bank.bits_per_item;
  std::array<Probe, max_items_per_lock> storage;
  const std::span probes = locate_probes(bank, hashes, items, storage.data());
  const __m512i field_starts = _mm512_setr_epi64(0, 9, 18, 27, 36, 45, 54, 63);
  const __m512i one = _mm512_set1_epi64(1);
  const auto in_use = static_cast<__mmask8>((1U << bits) - 1);
  std::size_t kept_count = 0;
  for (std::size_t i = 0; i < probes.size(); ++i) {
    prefetch_ahead(probes, i);
    // The permute and the rotate each read only the low bits of a lane, so none is masked off.
    const __m512i positions =
        _mm512_srlv_epi64(_mm512_set1_epi64(probes[i].positions), field_starts);
    const __m512i words = _mm512_permutexvar_epi64(_mm512_srli_epi64(positions, 6),
                                                   _mm512_loadu_si512(probes[i].line));
    kept[kept_count] = items[i];
    kept_count +=
        _mm512_mask_testn_epi64_mask(in_use, words, _mm512_rolv_epi64(one, positions)) == 0;
  }
  return kept_count;
}

/// `set_item_bits` for one bank with `bits` bits per item.
template <std::uint32_t bits>
BLOOMSRV_AVX512 std::uint64_t set_unrolled(std::span<const Probe> probes, std::uint8_t* changed) {
  const __m512i word_starts = _mm512_setr_epi64(0, 64, 128, 192, 256, 320, 384, 448);
  const __m512i field = _mm512_set1_epi64(line_bits - 1);
  const __m512i one = _mm512_set1_epi64(1);
  __m512i total = _mm512_setzero_si512();
  for (std::size_t i = 0; i < probes.size(); ++i) {
    prefetch_ahead(probes, i);
    const Probe probe = probes[i];
    __m512i positions = _mm512_set1_epi64(probe.positions);
    __m512i mask = _mm512_setzero_si512();
    for (std::uint32_t bit = 0; bit < bits; ++bit) {
      // A shift of 64 or more gives 0, so the bit is set only in the lane of its word.
      mask |= _mm512_sllv_epi64(one, (positions & field) ^ word_starts);
      positions = _mm512_srli_epi64(positions, position_bits);
    }
    const __m512i before = _mm512_loadu_si512(probe.line);
    const __m512i new_bits = mask & ~before;
    _mm512_storeu_si512(probe.line, before | mask);
    changed[i] |= static_cast<std::uint8_t>(_mm512_test_epi64_mask(new_bits, new_bits) != 0);
    total += _mm512_popcnt_epi64(new_bits);
  }
  return _mm512_reduce_add_epi64(total);
}

std::uint64_t set_item_bits(std::span<const Bank> banks, const Hash* hashes,
                            std::span<const std::uint16_t> items, std::uint8_t* changed) {
  static constexpr std::array set_by_bit_count{set_unrolled<1>, set_unrolled<2>, set_unrolled<3>,
                                               set_unrolled<4>, set_unrolled<5>, set_unrolled<6>};
  std::array<Probe, max_items_per_lock> storage;
  std::uint64_t total = 0;
  for (const Bank& bank : banks)
    total += set_by_bit_count[bank.bits_per_item - 1](
        locate_probes(bank, hashes, items, storage.data()), changed);
  return total;
}

/// Uses the AVX2 kernel: the loop over the layers dominates, and wider vectors gain little there.
void screen_layers(std::span<Screen> screens, const Hash* hashes,
                   std::span<const std::uint16_t> items) {
  avx2_kernel.screen_layers(screens, hashes, items);
}

BLOOMSRV_AVX512 std::uint64_t count_set_bits(std::span<const Line> lines) {
  __m512i total = _mm512_setzero_si512();
  for (const Line& line : lines) total += _mm512_popcnt_epi64(_mm512_loadu_si512(&line));
  return _mm512_reduce_add_epi64(total);
}

bool is_supported() {
  return __builtin_cpu_supports("avx512vpopcntdq") && __builtin_cpu_supports("avx512dq");
}

}  // namespace

const Kernel avx512_kernel{"avx512",      is_supported,  filter_items,
                           screen_layers, set_item_bits, count_set_bits};

}  // namespace bloomsrv::bloom
#endif
