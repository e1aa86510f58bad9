#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <shared_mutex>
#include <thread>
#include <vector>

#include "bloomsrv/compact_shared_mutex.hpp"
#include "bloomsrv/fair_shared_mutex.hpp"

namespace bloomsrv {
namespace {

template <typename SharedMutex>
class SharedMutexes : public ::testing::Test {};
using SharedMutexTypes = ::testing::Types<FairSharedMutex, CompactSharedMutex>;
TYPED_TEST_SUITE(SharedMutexes, SharedMutexTypes, );

TYPED_TEST(SharedMutexes, WriterHasExclusiveAccess) {
  TypeParam mutex;
  std::array<int, 2> pair{};
  std::atomic<int> torn_reads = 0;
  {
    std::vector<std::jthread> threads(6);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 5000; ++i) {
          if (const std::shared_lock lock(mutex); pair[0] != pair[1]) ++torn_reads;
          const std::lock_guard lock(mutex);
          ++pair[0];
          if (i % 100 == 0) std::this_thread::yield();
          ++pair[1];
        }
      });
    }
  }
  EXPECT_EQ(torn_reads, 0);
  EXPECT_EQ(pair[1], 30'000);
}

// Each reader unlocks only after another has locked, or after a timeout. A plain std::shared_mutex
// would then never be free, and the readers would reach `max_read_count`.
TYPED_TEST(SharedMutexes, OverlappingReadersDoNotStarveWriter) {
  constexpr int max_read_count = 2'000'000;
  TypeParam mutex;
  std::atomic<int> read_count = 0;
  std::atomic<bool> written = false;
  const auto run_reader = [&] {
    while (!written && read_count < max_read_count) {
      const std::shared_lock lock(mutex);
      const int own_read_count = ++read_count;
      const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(200);
      while (read_count == own_read_count && std::chrono::steady_clock::now() < deadline)
        std::this_thread::yield();
    }
  };
  const std::jthread first(run_reader);
  const std::jthread second(run_reader);
  while (read_count < 100) std::this_thread::yield();
  const std::lock_guard lock(mutex);
  written = true;
  EXPECT_LT(read_count, max_read_count);
}

}  // namespace
}  // namespace bloomsrv
