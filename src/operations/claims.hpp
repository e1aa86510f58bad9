#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "bloomsrv/filter.hpp"

// The limits and the answers of claims. The limits are part of the journal format.
namespace bloomsrv::engine {

inline constexpr std::size_t max_claim_id_bytes = 128;
inline constexpr std::uint32_t max_lease_ms = 24 * 60 * 60 * 1000;
inline constexpr std::size_t max_items_per_claim = 100'000;
inline constexpr std::size_t max_claims_per_filter = 500'000;
inline constexpr std::size_t max_claimed_items_per_filter = 10'000'000;

inline bool is_valid_claim_id(std::string_view id) {
  return !id.empty() && id.size() <= max_claim_id_bytes;
}

/// The answer for one item of a claim. The lower values are the answers of other operations.
enum ClaimAnswer : Answer { seen_answer = 4, claimed_answer, busy_answer, duplicate_answer };

/// Returns the name of a ClaimAnswer in the API.
constexpr std::string_view get_claim_answer_name(Answer answer) {
  constexpr std::array<std::string_view, 4> names{"seen", "claimed", "busy", "duplicate"};
  return names[answer - seen_answer];
}

}  // namespace bloomsrv::engine
