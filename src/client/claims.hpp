#pragma once

#include <chrono>
#include <vector>

#include "client/remote_filter.hpp"

// The REST calls for claims. Both are idempotent, and retry and throw as RemoteFilter does.
namespace bloomsrv::client {

enum class ClaimStatus : std::uint8_t { seen, claimed, busy, duplicate };

/// The server's limit on the items of one claim id.
inline constexpr std::size_t max_items_per_claim = 100'000;

/// The server has no memory for a claim, and has claimed none of its items.
struct ClaimOverMemoryLimit : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Claims `items` for `id`, or renews their lease. Returns one status for each item.
std::vector<ClaimStatus> claim_items(RemoteFilter& filter, const std::string& id,
                                     std::span<const std::string_view> items,
                                     std::chrono::seconds lease);

/// Releases the items that `id` still holds.
void release_claim(RemoteFilter& filter, const std::string& id);

}  // namespace bloomsrv::client
