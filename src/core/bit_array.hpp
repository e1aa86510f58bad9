#pragma once

#include <cstdint>
#include <new>
#include <optional>
#include <span>
#include <vector>

#include "core/format/undo_log.hpp"
#include "util/pages.hpp"

namespace bloomsrv {

/// The zeroed memory of one layer, aligned to a cache line. The layer shares it with the
/// FilterWriters that are saving it. The filter's lock guards all members.
class BitArray {
 public:
  /// Throws std::bad_alloc.
  explicit BitArray(std::uint64_t size)
      : bytes_(size < min_paged_bytes ? new (cache_line_alignment) char[size]() : nullptr, size) {
    if (size >= min_paged_bytes) bytes_ = {pages_.emplace(size).data(), size};
  }
  ~BitArray() {
    if (!pages_) operator delete[](bytes_.data(), cache_line_alignment);
  }
  BitArray(const BitArray&) = delete;
  BitArray& operator=(const BitArray&) = delete;

  [[nodiscard]] std::span<char> get_bytes() const { return bytes_; }

  /// These two forward to Pages, and do nothing for a small array.
  void prefault_in_background() {
    if (pages_) pages_->prefault_in_background();
  }
  void prefault_for_loading() {
    if (pages_) pages_->prefault_for_loading();
  }

  /// While this is true, call `record_undo` before changing a bit.
  [[nodiscard]] bool has_undo_logs() const { return !undo_logs_.empty(); }
  /// Returns false if `record_undo` would ignore `bit`.
  [[nodiscard]] bool needs_undo_record(std::uint64_t bit) const {
    return std::ranges::any_of(undo_logs_,
                               [&](const UndoLog* log) { return log->needs_record(bit); });
  }
  void record_undo(std::uint64_t bit, bool was_set) {
    for (UndoLog* log : undo_logs_) log->record_bit(bit, was_set);
  }

  void attach_undo_log(UndoLog& log) { undo_logs_.push_back(&log); }
  void detach_undo_log(UndoLog& log) { std::erase(undo_logs_, &log); }

  /// The number of ArrayParts that share ownership of this array.
  long writer_count = 0;

 private:
  // Rounding up to whole pages then wastes 3% at most.
  static constexpr std::uint64_t min_paged_bytes = 128 << 10;
  static constexpr std::align_val_t cache_line_alignment{64};

  std::optional<Pages> pages_;
  std::span<char> bytes_;
  std::vector<UndoLog*> undo_logs_;
};

}  // namespace bloomsrv
