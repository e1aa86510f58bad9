#pragma once

#include <functional>
#include <string>

#include "cli/io/item_input.hpp"
#include "cli/io/target.hpp"

namespace bloomsrv::cli {

/// Sends all items of an ItemInput to an ItemSink, and passes each chunk with its answers to
/// `on_answers`, in input order.
class ItemTransfer {
 public:
  ItemTransfer(ItemInput& input, ItemSink& sink, ItemOperation operation)
      : input_(input), sink_(sink), operation_(operation) {}

  /// Passed to `ItemSink::submit_batch`.
  bool is_idempotent = true;
  /// Called once the first items have been read, or at the end if there are none.
  std::function<void()> before_first_batch = [] {};
  std::function<void(const InputChunk&)> on_answers = [](const InputChunk&) {};
  bool shows_progress = true;

  /// Transfers the whole input. If a server operation fails, the error states how many items were
  /// processed.
  void run();

  /// Returns the number of items that have been answered.
  [[nodiscard]] std::uint64_t get_item_count() const { return answered_count_; }
  /// Returns the JSON summary, with the number of positive answers under the key
  /// `positive_count_name`.
  [[nodiscard]] http::Json make_summary(const char* positive_count_name) const;

 private:
  void send_all_chunks();
  /// Receives the answers for `chunk`, and calls `on_answers`.
  void complete_chunk(InputChunk& chunk);

  ItemInput& input_;
  ItemSink& sink_;
  const ItemOperation operation_;
  std::uint64_t sent_count_ = 0;
  std::uint64_t answered_count_ = 0;
  std::uint64_t positive_count_ = 0;
  std::string first_item_;
  // Whether the batch behind a rejected one may have changed the filter.
  bool has_later_effect_ = false;
};

}  // namespace bloomsrv::cli
