#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <string_view>
#include <utility>

namespace bloomsrv::items {

/// Why a row of a file has no item.
enum class SkipReason : std::uint8_t {
  blank,
  comment,
  header,
  no_item,
  invalid,
  directive,
  // The rest are rules that do not block a complete name.
  cosmetic,
  path,
  regular_expression,
  pattern,
  modifier,
  exception,
  pass_through,
};

/// The keys of `skipped_by_reason`, indexed by SkipReason.
inline constexpr auto skip_reason_names = std::to_array<std::string_view>(
    {"blank", "comment", "header", "no_item", "invalid", "directive", "cosmetic", "path",
     "regular_expression", "pattern", "modifier", "exception", "pass_through"});

/// The number of skipped rows for each SkipReason.
struct SkipCounts {
  void count_row(SkipReason reason) { ++by_reason[std::to_underlying(reason)]; }
  [[nodiscard]] std::uint64_t get_total() const {
    return std::reduce(by_reason.begin(), by_reason.end());
  }
  SkipCounts& operator+=(const SkipCounts& other) {
    for (std::size_t i = 0; i < by_reason.size(); ++i) by_reason[i] += other.by_reason[i];
    return *this;
  }

  std::array<std::uint64_t, skip_reason_names.size()> by_reason{};
};

}  // namespace bloomsrv::items
