#include "core/bloom/probes.hpp"

#ifdef __x86_64__
#include <immintrin.h>

#define BLOOMSRV_AVX2_TARGET "avx2,bmi,bmi2,popcnt"
#define BLOOMSRV_AVX2 [[gnu::target(BLOOMSRV_AVX2_TARGET), gnu::flatten]]
#define BLOOMSRV_AVX2_LAMBDA __attribute__((target(BLOOMSRV_AVX2_TARGET)))

namespace bloomsrv::bloom {
namespace {

/// Loads the low (`half` = 0) or high (`half` = 1) 32 bytes of `line`.
BLOOMSRV_AVX2 __m256i load_half(const void* line, int half) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(line) + half);
}

BLOOMSRV_AVX2 std::uint64_t count_bits(__m256i half) {
  return _mm_popcnt_u64(half[0]) + _mm_popcnt_u64(half[1]) + _mm_popcnt_u64(half[2]) +
         _mm_popcnt_u64(half[3]);
}

/// Counts the set bits of a line with halves `low` and `high`. The fast path counts nonzero bytes,
/// since in a sparse line almost no byte has two bits set.
BLOOMSRV_AVX2 std::uint64_t count_sparse_bits(__m256i low, __m256i high) {
  const __m256i minus_one = _mm256_set1_epi8(-1);
  const __m256i higher_bits =
      (low & _mm256_add_epi8(low, minus_one)) | (high & _mm256_add_epi8(high, minus_one));
  if (_mm256_testz_si256(higher_bits, higher_bits) == 0) [[unlikely]]
    return count_bits(low) + count_bits(high);
  const __m256i zero = _mm256_setzero_si256();
  return line_bytes - _mm_popcnt_u32(_mm256_movemask_epi8(_mm256_cmpeq_epi8(low, zero))) -
         _mm_popcnt_u32(_mm256_movemask_epi8(_mm256_cmpeq_epi8(high, zero)));
}

/// The Mask of `screen_with_mask`, in two AVX2 registers.
struct Mask {
  BLOOMSRV_AVX2 void add_bits(const std::uint8_t* bytes) {
    low |= load_half(bytes, 0);
    high |= load_half(bytes, 1);
  }

  [[nodiscard]] BLOOMSRV_AVX2 bool is_subset_of(const Line& line) const {
    const __m256i missing = _mm256_andnot_si256(load_half(&line, 0), low) |
                            _mm256_andnot_si256(load_half(&line, 1), high);
    return _mm256_testz_si256(missing, missing) != 0;
  }

  __m256i low;
  __m256i high;
};

BLOOMSRV_AVX2 std::size_t filter_items(const Bank& bank, const Hash* hashes,
                                       std::span<const std::uint16_t> items, std::uint16_t* kept) {
  const std::uint32_t bits = bank.bits_per_item;
  // Field i starts at bit i of byte i. Lane i gets that byte and the next.
  const __m256i field_bytes = _mm256_setr_epi32(0x100, 0x201, 0x302, 0x403, 0x504, 0x605, 0x706, 0);
  const __m256i field_starts = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
  const __m256i in_word = _mm256_set1_epi32(31);
  const __m256i in_use = _mm256_srli_epi32(
      _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(bits)), field_starts), 31);
  std::size_t kept_count = 0;
  for_each_probe(bank, hashes, items, [&](std::size_t i, const Probe& probe) BLOOMSRV_AVX2_LAMBDA {
    const __m256i halves[] = {load_half(probe.line, 0), load_half(probe.line, 1)};
    const __m256i positions = _mm256_srlv_epi32(
        _mm256_shuffle_epi8(_mm256_set1_epi64x(probe.positions), field_bytes), field_starts);
    const __m256i word_indexes = _mm256_srli_epi32(positions, 5);
    const __m256i words = _mm256_castps_si256(
        _mm256_blendv_ps(_mm256_castsi256_ps(_mm256_permutevar8x32_epi32(halves[0], word_indexes)),
                         _mm256_castsi256_ps(_mm256_permutevar8x32_epi32(halves[1], word_indexes)),
                         _mm256_castsi256_ps(_mm256_slli_epi32(positions, 23))));
    kept[kept_count] = items[i];
    kept_count += _mm256_testc_si256(_mm256_srlv_epi32(words, positions & in_word), in_use);
  });
  return kept_count;
}

BLOOMSRV_AVX2 void screen_layers(std::span<Screen> screens, const Hash* hashes,
                                 std::span<const std::uint16_t> items) {
  screen_with_mask<Mask>(screens, hashes, items);
}

BLOOMSRV_AVX2 std::uint64_t set_item_bits(std::span<const Bank> banks, const Hash* hashes,
                                          std::span<const std::uint16_t> items,
                                          std::uint8_t* changed) {
  std::uint64_t total = 0;
  const auto set_line = [&](std::size_t i, const Probe& probe,
                            std::uint32_t bits) BLOOMSRV_AVX2_LAMBDA {
    const SingleBits singles(probe.positions);
    Mask mask{};
    for (std::uint32_t bit = 0; bit < max_bits_per_line; ++bit) {
      if (bit == bits) break;
      mask.add_bits(singles[bit]);
    }
    const __m256i halves[] = {load_half(probe.line, 0), load_half(probe.line, 1)};
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(probe.line), halves[0] | mask.low);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(probe.line) + 1, halves[1] | mask.high);
    const std::uint64_t new_bits = count_sparse_bits(_mm256_andnot_si256(halves[0], mask.low),
                                                     _mm256_andnot_si256(halves[1], mask.high));
    changed[i] |= static_cast<std::uint8_t>(new_bits != 0);
    total += new_bits;
  };
  for_each_probe(banks, hashes, items, set_line);
  return total;
}

BLOOMSRV_AVX2 std::uint64_t count_set_bits(std::span<const Line> lines) {
  std::uint64_t total = 0;
  for (const Line& line : lines)
    total += count_bits(load_half(&line, 0)) + count_bits(load_half(&line, 1));
  return total;
}

bool is_supported() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"); }

}  // namespace

const Kernel avx2_kernel{"avx2",        is_supported,  filter_items,
                         screen_layers, set_item_bits, count_set_bits};

}  // namespace bloomsrv::bloom
#endif
