#pragma once

#include <cassert>
#include <span>
#include <vector>

#include "engine/scratch_vector.hpp"
#include "operations/batch.hpp"

namespace bloomsrv::engine {

/// The position within the items of an operation that runs in chunks, one for each slice. The items
/// are either in the batch, or come from the operation's ItemSource.
class ChunkCursor {
 public:
  using Items = std::span<const std::string_view>;

  [[nodiscard]] bool is_active() const { return is_active_; }

  /// Starts on an operation. Without a `source`, `items` and `answers` are its ranges in the batch.
  void start(Items items, std::span<Answer> answers, ItemSource* source) {
    assert(!is_active_);
    is_active_ = true;
    pending_items_ = items;
    pending_answers_ = answers;
    source_ = source;
    has_unread_items_ = source != nullptr;
    chunk_size_ = 0;
  }

  enum class ReadStatus { ready, no_items_yet, failed };

  /// Reads more items from the source if none are pending.
  ReadStatus read_items() {
    if (!pending_items_.empty() || !has_unread_items_) return ReadStatus::ready;
    source_items_.clear();
    const ItemSource::Progress progress = source_->read_items(source_items_);
    pending_items_ = source_items_.get_all();
    has_unread_items_ = progress == ItemSource::Progress::more;
    chunk_size_ = 0;
    if (progress == ItemSource::Progress::failed) return ReadStatus::failed;
    return pending_items_.empty() && has_unread_items_ ? ReadStatus::no_items_yet
                                                       : ReadStatus::ready;
  }

  [[nodiscard]] Items get_pending_items() const { return pending_items_; }

  /// Makes the next `item_count` pending items the current chunk.
  void select_chunk(std::size_t item_count) {
    assert(item_count <= pending_items_.size());
    chunk_size_ = item_count;
    if (source_ != nullptr) grow_to(source_answers_, item_count);
  }

  [[nodiscard]] Items get_items() const { return pending_items_.first(chunk_size_); }
  [[nodiscard]] std::span<Answer> get_answers() {
    return (source_ != nullptr ? std::span(source_answers_) : pending_answers_).first(chunk_size_);
  }

  /// Moves past the current chunk, whose first `processed_count` answers are valid. Returns whether
  /// the operation has more items.
  bool advance(std::size_t processed_count) {
    if (source_ != nullptr) {
      source_->answers.append(get_answers().first(processed_count));
    } else {
      pending_answers_ = pending_answers_.subspan(chunk_size_);
    }
    pending_items_ = pending_items_.subspan(std::exchange(chunk_size_, 0));
    return !pending_items_.empty() || has_unread_items_;
  }

  /// Ends the operation, and marks the batch's items that never ran as rejected.
  void stop() {
    std::ranges::fill(pending_answers_, rejected_answer);
    is_active_ = false;
  }

  /// Prepares for another batch, and frees large buffers.
  void reset() {
    is_active_ = false;
    source_items_.clear();
    free_if_large(source_items_.get_all());
  }

 private:
  bool is_active_ = false;
  // Both start at the current chunk. `pending_answers_` is empty if there is a source.
  Items pending_items_;
  std::span<Answer> pending_answers_;
  std::size_t chunk_size_ = 0;

  ItemSource* source_ = nullptr;
  bool has_unread_items_ = false;
  items::ItemList source_items_;
  std::vector<Answer> source_answers_;
};

}  // namespace bloomsrv::engine
