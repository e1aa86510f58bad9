#include "util/timer.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <future>

#include "support/process.hpp"

namespace bloomsrv::testing {
namespace {

using namespace std::chrono_literals;

TEST(Timer, ShorterDelayRunsFirst) {
  std::atomic<bool> has_late_action_run = false;
  std::promise<bool> was_first;
  Timer timer;
  timer.run_after(1h, [&] { has_late_action_run = true; });
  timer.run_after(1ms, [&] { was_first.set_value(!has_late_action_run); });
  EXPECT_TRUE(was_first.get_future().get());
}

TEST(Timer, DestructorStopsPeriodicAction) {
  std::atomic<int> run_count = 0;
  {
    Timer timer;
    timer.run_every(0ms, [&] { ++run_count; });
    ASSERT_TRUE(wait_until([&] { return run_count > 2; }));
  }
  const int final_count = run_count;
  std::promise<void> later_action;
  Timer other;
  other.run_after(1ms, [&] { later_action.set_value(); });
  later_action.get_future().wait();
  EXPECT_EQ(run_count, final_count);
}

}  // namespace
}  // namespace bloomsrv::testing
