#pragma once

#include <deque>
#include <vector>

#include "cli/io/target.hpp"
#include "items/item_list.hpp"

namespace bloomsrv::cli {

/// Checks items against several filters, whose item types may differ. An item's answer is 1 if any
/// filter matches it, and `invalid_answer` if it is invalid for every filter.
class TargetGroup final : public ItemSink {
 public:
  struct Member {
    std::string name;
    ItemType item_type;
    std::unique_ptr<Target> target;
  };

  /// Throws if a filter does not exist. With `has_decoded_items`, an item is a digest's bytes and
  /// not its hex digits, unless `is_all_hex()`. REQUIRES: `locations` is not empty.
  TargetGroup(std::span<const Location> locations, bool has_decoded_items);

  void submit_batch(ItemOperation operation, std::span<const std::string_view> items,
                    std::span<Answer> answers, bool is_idempotent) override;
  void receive_answers(std::span<Answer> answers) override;
  [[nodiscard]] bool is_local() const override;

  [[nodiscard]] bool is_all_hex() const;
  /// Sorted by name.
  [[nodiscard]] std::span<const Member> get_members() const { return members_; }
  /// Returns one member's answers for the batch that was received last.
  [[nodiscard]] std::span<const Answer> get_member_answers(std::size_t member_index) const {
    return received_[member_index];
  }

 private:
  /// Indexed like `members_`.
  using MemberAnswers = std::vector<std::vector<Answer>>;

  std::vector<Member> members_;
  bool needs_hex_items_ = false;
  items::ItemList hex_items_;
  std::deque<MemberAnswers> pending_;
  MemberAnswers received_;
};

}  // namespace bloomsrv::cli
