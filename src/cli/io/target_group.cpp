#include "cli/io/target_group.hpp"

#include <algorithm>

#include "core/filter_internals.hpp"
#include "items/item_encoding.hpp"

namespace bloomsrv::cli {

TargetGroup::TargetGroup(std::span<const Location> locations, bool has_decoded_items) {
  std::vector<std::string> names;
  for (const Location& location : locations) {
    std::unique_ptr<Target> target = open_target(location, false);
    const http::Json filter = require_filter(*target, location);
    names.push_back(filter.value("name", ""));
    members_.push_back({names.back(), get_item_type(filter), std::move(target)});
  }
  for (std::size_t i = 0; i < members_.size(); ++i) {
    if (std::ranges::count(names, names[i]) > 1) members_[i].name = locations[i].url_or_path;
  }
  std::ranges::sort(members_, {}, &Member::name);
  needs_hex_items_ = has_decoded_items && !is_all_hex() &&
                     std::ranges::contains(members_, ItemType::hex, &Member::item_type);
}

bool TargetGroup::is_all_hex() const {
  return std::ranges::all_of(
      members_, [](const Member& member) { return member.item_type == ItemType::hex; });
}

bool TargetGroup::is_local() const {
  return std::ranges::all_of(members_,
                             [](const Member& member) { return member.target->is_local(); });
}

void TargetGroup::submit_batch(ItemOperation operation, std::span<const std::string_view> items,
                               std::span<Answer>, bool is_idempotent) {
  if (needs_hex_items_) {
    hex_items_.clear();
    for (const std::string_view item : items)
      hex_items_.get_all().push_back(items::store_as_hex(item, hex_items_));
  }
  MemberAnswers& batch = pending_.emplace_back();
  for (const Member& member : members_) {
    const bool takes_hex_items = needs_hex_items_ && member.item_type == ItemType::hex;
    member.target->submit_batch(operation, takes_hex_items ? hex_items_.get_all() : items,
                                batch.emplace_back(items.size()), is_idempotent);
  }
}

void TargetGroup::receive_answers(std::span<Answer> answers) {
  received_ = std::move(pending_.front());
  pending_.pop_front();
  std::ranges::fill(answers, invalid_answer);
  const auto combine = [](Answer left, Answer right) -> Answer {
    return left == 1 || right == 1 ? 1 : std::min(left, right);
  };
  for (std::size_t i = 0; i < members_.size(); ++i) {
    members_[i].target->receive_answers(received_[i]);
    std::ranges::transform(answers, received_[i], answers.begin(), combine);
  }
}

}  // namespace bloomsrv::cli
