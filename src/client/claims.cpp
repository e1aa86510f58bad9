#include "client/claims.hpp"

#include <algorithm>
#include <array>
#include <format>

namespace bloomsrv::client {
namespace {

/// Indexed by ClaimStatus.
constexpr std::array<std::string_view, 4> claim_status_names{"seen", "claimed", "busy",
                                                             "duplicate"};

/// Parses {"status":["seen",…]}, and stops at an unknown status. A general JSON parser would take
/// longer than the server does.
std::vector<ClaimStatus> parse_claim_statuses(std::string_view body) {
  std::vector<ClaimStatus> statuses;
  body.remove_prefix(std::min(body.find('['), body.size()));
  while (body.starts_with("[\"") || body.starts_with(",\"")) {
    const std::string_view name = body.substr(2, body.find('"', 2) - 2);
    const auto* const found = std::ranges::find(claim_status_names, name);
    if (found == claim_status_names.end()) break;
    statuses.push_back(static_cast<ClaimStatus>(found - claim_status_names.begin()));
    body.remove_prefix(std::min(name.size() + 3, body.size()));
  }
  return statuses;
}

std::string format_claim_suffix(const std::string& id) {
  return "/claims/" + encode_url_component(id);
}

}  // namespace

std::vector<ClaimStatus> claim_items(RemoteFilter& filter, const std::string& id,
                                     std::span<const std::string_view> items,
                                     std::chrono::seconds lease) {
  Request request = filter.make_items_request(format_claim_suffix(id), items);
  request.method = "PUT";
  request.target +=
      std::format("{}lease_seconds={}", request.target.contains('?') ? '&' : '?', lease.count());
  Response response = filter.send_request(std::move(request));
  if (response.status == 404 && response.body.contains("No such route"))
    throw std::runtime_error("the server does not support claims; upgrade it to 3.0.0 or later");
  if (response.status == 507 && response.body.contains("--max-memory"))
    throw ClaimOverMemoryLimit(response.format_error());
  std::vector statuses = parse_claim_statuses(std::move(response).require_success().body);
  if (statuses.size() != items.size())
    throw std::runtime_error("the server's reply does not have a status for each item");
  return statuses;
}

void release_claim(RemoteFilter& filter, const std::string& id) {
  filter.send_request({"DELETE", filter.get_path() + format_claim_suffix(id)}).require_success();
}

}  // namespace bloomsrv::client
