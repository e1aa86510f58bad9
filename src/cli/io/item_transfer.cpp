#include "cli/io/item_transfer.hpp"

#include <algorithm>
#include <array>
#include <cassert>
#include <format>
#include <utility>

#include "cli/io/interruption.hpp"
#include "cli/io/progress_bar.hpp"
#include "operations/packed_answers.hpp"

namespace bloomsrv::cli {
namespace {

/// Completes the batch of `item_count` items that was sent behind a rejected one.
bool may_have_changed_filter(ItemSink& sink, std::size_t item_count) try {
  std::vector<Answer> answers(item_count);
  sink.receive_answers(answers);
  return std::ranges::contains(answers, 1);
} catch (const client::BatchRejected& error) {
  return error.has_changed_filter;
} catch (const std::runtime_error&) {
  return true;
}

}  // namespace

void ItemTransfer::run() try { send_all_chunks(); } catch (const client::BatchRejected& error) {
  throw std::runtime_error(std::format(
      "{}; the first {} items were done{}", error.what(), answered_count_ + error.processed_count,
      has_later_effect_ ? ", and some later ones may have been" : ""));
} catch (const std::runtime_error& error) {
  const bool is_interrupted = dynamic_cast<const Interrupted*>(&error) != nullptr;
  if (sent_count_ == 0 || sink_.is_local() ||
      (is_interrupted && operation_ == ItemOperation::check))
    throw;
  const std::string in_flight_note =
      sent_count_ == answered_count_ || operation_ == ItemOperation::check
          ? ""
          : std::format(", and some of the next {} may have been", sent_count_ - answered_count_);
  throw std::runtime_error(std::format("{}; the first {} items were done{}", error.what(),
                                       answered_count_, in_flight_note));
}

/// Keeps up to two chunks in flight: while the server processes one, the next is read and sent.
void ItemTransfer::send_all_chunks() {
  ProgressBar progress(input_.get_total_size(), shows_progress);
  std::array<InputChunk, 2> chunks;
  InputChunk* pending_chunk = nullptr;
  const auto complete_pending_chunk = [&] {
    if (pending_chunk != nullptr) complete_chunk(*std::exchange(pending_chunk, nullptr));
  };
  for (std::size_t chunk_index = 0;; ++chunk_index) {
    InputChunk& chunk = chunks[chunk_index % 2];
    bool has_chunk = false;
    try {
      has_chunk = input_.read_next(chunk);
    } catch (const std::runtime_error&) {
      complete_pending_chunk();
      throw;
    }
    if (!has_chunk) break;
    if (const std::span items = chunk.items.get_all(); !items.empty()) {
      if (sent_count_ == 0) before_first_batch();
      sent_count_ += items.size();
      sink_.submit_batch(operation_, items, chunk.answers, is_idempotent);
    }
    complete_pending_chunk();
    pending_chunk = &chunk;
    if (chunk.is_followed_by_pause || sink_.is_local()) complete_pending_chunk();
    progress.show_bytes(input_.get_position(), answered_count_);
  }
  complete_pending_chunk();
  if (sent_count_ == 0) before_first_batch();
}

void ItemTransfer::complete_chunk(InputChunk& chunk) {
  if (!chunk.answers.empty()) {
    try {
      sink_.receive_answers(chunk.answers);
    } catch (const client::BatchRejected&) {
      const std::size_t later_count = sent_count_ - answered_count_ - chunk.answers.size();
      has_later_effect_ = later_count != 0 && may_have_changed_filter(sink_, later_count);
      throw;
    }
    if (answered_count_ == 0) first_item_ = chunk.items.get_all().front();
    answered_count_ += chunk.answers.size();
    assert(answered_count_ <= sent_count_);
    positive_count_ += engine::count_true_answers(chunk.answers);
  }
  on_answers(chunk);
}

http::Json ItemTransfer::make_summary(const char* positive_count_name) const {
  return http::describe_transfer(answered_count_, positive_count_name, positive_count_,
                                 input_.get_skip_counts(), first_item_);
}

}  // namespace bloomsrv::cli
