#include "cli/io/delivery_tracker.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <system_error>

#include "cli/io/interruption.hpp"
#include "cli/io/output.hpp"

namespace bloomsrv::cli {
namespace {

using namespace std::chrono_literals;

// The time that a reader has to exit after its last read.
constexpr auto grace_period = 200ms;
// After a stop signal, the time that a reader has to drain the pipe or to exit.
constexpr auto stop_timeout = 2s;
// No event reports that a pipe has drained.
constexpr auto drain_poll_interval = 2ms;
// A signal that arrives just before poll() does not interrupt it.
constexpr auto write_poll_interval = 100ms;

[[noreturn]] void throw_output_error() {
  throw std::system_error(errno, std::generic_category(), "standard output");
}

/// Returns the events of standard output, or 0 after `timeout` or a signal. Errors are reported
/// even if `events` is 0.
int poll_output(short events, std::chrono::milliseconds timeout) {
  pollfd output{STDOUT_FILENO, events, 0};
  return poll(&output, 1, static_cast<int>(timeout.count())) > 0 ? output.revents : 0;
}

/// Throws OutputClosed if the reader has exited, or exits within `timeout`.
void require_reader(std::chrono::milliseconds timeout) {
  if (poll_output(0, timeout) != 0) throw OutputClosed();
}

}  // namespace

DeliveryTracker::DeliveryTracker(std::function<void()> on_blocked)
    : on_blocked_(std::move(on_blocked)) {}

DeliveryTracker::OutputKind DeliveryTracker::detect_output_kind() {
  struct stat status{};
  if (fstat(STDOUT_FILENO, &status) != 0) throw_output_error();
  if (S_ISREG(status.st_mode)) return OutputKind::regular_file;
  if (S_ISFIFO(status.st_mode)) return OutputKind::pipe;
  return S_ISSOCK(status.st_mode) ? OutputKind::socket : OutputKind::device;
}

std::size_t DeliveryTracker::write_rows(std::string_view text,
                                        std::span<const std::size_t> row_ends) {
  // After POLLOUT, a write of up to PIPE_BUF bytes is atomic and does not block.
  const std::size_t max_write_size = is_stdout_a_file() ? text.size() : PIPE_BUF;
  const auto count_rows_up_to = [&](std::size_t offset) -> std::size_t {
    return std::ranges::upper_bound(row_ends, offset) - row_ends.begin();
  };
  for (std::size_t offset = 0; offset < text.size();) {
    const std::size_t row_count = count_rows_up_to(offset);
    const bool is_between_rows = offset == (row_count == 0 ? 0 : row_ends[row_count - 1]);
    if (stop_signal != 0 && is_between_rows) return row_count;
    if (poll_output(POLLOUT, 0ms) == 0) {
      on_blocked_();
      poll_output(POLLOUT, write_poll_interval);
      continue;
    }
    const std::size_t end_row_count = count_rows_up_to(offset + max_write_size);
    const std::size_t end =
        end_row_count == row_count ? offset + max_write_size : row_ends[end_row_count - 1];
    const ssize_t size = write(STDOUT_FILENO, &text[offset], end - offset);
    if (size < 0 && errno == EPIPE) throw OutputClosed();
    if (size < 0 && errno != EINTR && errno != EAGAIN) throw_output_error();
    offset += std::max<ssize_t>(0, size);
    written_size_ += std::max<ssize_t>(0, size);
  }
  return row_ends.size();
}

std::uint64_t DeliveryTracker::query_unread_size() const {
  int size = 0;
  if (ioctl(STDOUT_FILENO, kind_ == OutputKind::pipe ? FIONREAD : TIOCOUTQ, &size) != 0)
    throw_output_error();
  return size;
}

void DeliveryTracker::sync_output() const {
  // EINVAL means that the file does not support syncing.
  if (kind_ == OutputKind::regular_file && fdatasync(STDOUT_FILENO) != 0 && errno != EINVAL)
    throw_output_error();
}

std::uint64_t DeliveryTracker::poll_delivered_size() {
  if (delivered_size_ == written_size_) return delivered_size_;
  if (!has_reader()) {
    sync_output();
    return delivered_size_ = written_size_;
  }
  // The last byte read may still be in the reader's buffer, and counts only if no byte follows it.
  const std::uint64_t unread_size = query_unread_size();
  const std::uint64_t pending_size = unread_size == 0 ? 0 : unread_size + 1;
  const std::uint64_t read_size = written_size_ - std::min(pending_size, written_size_);
  const Clock::time_point now = Clock::now();
  if (read_size > (read_positions_.empty() ? delivered_size_ : read_positions_.back().size))
    read_positions_.push_back({read_size, now});
  require_reader(0ms);
  for (; !read_positions_.empty() && now >= read_positions_.front().time + grace_period;
       read_positions_.pop_front()) {
    delivered_size_ = read_positions_.front().size;
  }
  return delivered_size_;
}

bool DeliveryTracker::wait_until_delivered(const std::function<bool()>& is_cancelled) {
  sync_output();
  if (has_reader()) {
    const auto wait_one_interval = [&] {
      if (is_cancelled()) return false;
      on_blocked_();
      require_reader(drain_poll_interval);
      return true;
    };
    auto deadline = Clock::time_point::max();
    while (query_unread_size() != 0 && Clock::now() < deadline) {
      if (!wait_one_interval()) return false;
      if (stop_signal != 0) deadline = std::min(deadline, Clock::now() + stop_timeout);
    }
    for (deadline = Clock::now() + grace_period; Clock::now() < deadline;) {
      if (!wait_one_interval()) return false;
    }
    require_reader(0ms);
  }
  read_positions_.clear();
  delivered_size_ = written_size_;
  return true;
}

}  // namespace bloomsrv::cli
