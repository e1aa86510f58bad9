#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <format>
#include <optional>

namespace bloomsrv::cli {

/// A progress line on standard error, drawn only on a terminal and only after `redraw_interval`.
/// The destructor erases it.
class ProgressBar {
 public:
  /// `total` is in bytes for `show_bytes`, and in items for `show_count`. Without it, no percentage
  /// is drawn.
  ProgressBar(std::optional<std::uint64_t> total, bool is_enabled)
      : total_(total), is_enabled_(is_enabled && isatty(STDERR_FILENO) == 1) {}
  ~ProgressBar() {
    if (is_drawn_) std::fputs("\r\033[K", stderr);
  }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void show_bytes(std::uint64_t bytes, std::uint64_t count, const char* unit = "items") {
    if (is_due()) draw_line(bytes, std::format("{} MB, {} {}", bytes / 1'000'000, count, unit));
  }
  void show_count(std::uint64_t count, const char* unit) {
    if (is_due()) draw_line(count, std::format("{} {}", count, unit));
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds redraw_interval{250};

  [[nodiscard]] bool is_due() const { return is_enabled_ && Clock::now() >= next_draw_time_; }

  void draw_line(std::uint64_t completed, const std::string& text) {
    next_draw_time_ = Clock::now() + redraw_interval;
    is_drawn_ = true;
    std::string bar;
    if (total_) {
      const std::uint64_t percent =
          std::min<std::uint64_t>(100, 100 * completed / std::max<std::uint64_t>(1, *total_));
      bar = std::format("[{:<25}] {:3}%  ", std::string(percent / 4, '#'), percent);
    }
    fmt::print(stderr, "\r{}{}\033[K", bar, text);
  }

  const std::optional<std::uint64_t> total_;
  const bool is_enabled_;
  bool is_drawn_ = false;
  Clock::time_point next_draw_time_ = Clock::now() + redraw_interval;
};

}  // namespace bloomsrv::cli
