#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <string_view>

namespace bloomsrv::cli {

/// Tracks how much of standard output is *delivered*: synced to a regular file, or consumed by a
/// reader of a pipe or socket that was still there `grace_period` later. A reader such as `head`
/// reads more than it uses, and then exits.
///
/// Calls throw OutputClosed if the reader has exited, and std::system_error for other failures.
class DeliveryTracker {
 public:
  /// `on_blocked` is called several times a second while a call blocks, and may call
  /// `poll_delivered_size`.
  explicit DeliveryTracker(std::function<void()> on_blocked = [] {});

  /// Writes `text`, whose rows end at the ascending offsets `row_ends`. Returns the number of rows
  /// written, which is less than all only after a stop signal. No row is left partly written.
  std::size_t write_rows(std::string_view text, std::span<const std::size_t> row_ends);

  /// Returns the number of bytes that `write_rows` has written.
  [[nodiscard]] std::uint64_t get_written_size() const { return written_size_; }
  /// Returns how many of those bytes are delivered, without waiting for the reader.
  std::uint64_t poll_delivered_size();

  /// Returns true once all output so far counts as delivered, including what other functions wrote.
  /// After a stop signal, unread output counts as delivered if its reader outlives `stop_timeout`.
  /// Returns false as soon as `is_cancelled` returns true.
  bool wait_until_delivered(const std::function<bool()>& is_cancelled = [] { return false; });

 private:
  using Clock = std::chrono::steady_clock;
  enum class OutputKind { regular_file, pipe, socket, device };

  /// The reader had consumed `size` bytes at `time`.
  struct ReadPosition {
    std::uint64_t size;
    Clock::time_point time;
  };

  static OutputKind detect_output_kind();
  [[nodiscard]] bool has_reader() const {
    return kind_ == OutputKind::pipe || kind_ == OutputKind::socket;
  }
  /// Returns an upper bound on the bytes that the reader has not consumed.
  [[nodiscard]] std::uint64_t query_unread_size() const;
  /// Syncs a regular file, and does nothing for a device.
  void sync_output() const;

  const OutputKind kind_ = detect_output_kind();
  const std::function<void()> on_blocked_;
  std::uint64_t written_size_ = 0;
  std::uint64_t delivered_size_ = 0;
  /// The positions whose grace period has not ended, oldest first.
  std::deque<ReadPosition> read_positions_;
};

}  // namespace bloomsrv::cli
