#include "util/pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cassert>
#include <cerrno>
#include <cstdint>
#include <map>
#include <new>
#include <set>
#include <thread>

#include "util/background.hpp"
#include "util/mutex.hpp"

namespace bloomsrv {
namespace {

constexpr std::size_t huge_page_bytes = 2 << 20;
// Below this, small pages are as fast, and huge ones would mostly be shared with a neighbour.
constexpr std::size_t min_huge_page_range_bytes = 4 << 20;
constexpr std::size_t min_own_mapping_bytes = 32 << 20;
constexpr std::size_t arena_growth_bytes = 64 << 20;
// MADV_POPULATE_WRITE (Linux 5.14) and MADV_COLLAPSE (6.1), which older headers lack. An older
// kernel rejects them, and its khugepaged does the same job later.
constexpr int advise_populate = 23;
constexpr int advise_collapse = 25;

/// The number of dropped ranges that the background thread has not released yet.
std::atomic<std::size_t> pending_free_count = 0;

/// Maps `size` bytes and applies `advice` to them. Returns null if mmap fails.
char* map_anonymous(std::size_t size, int advice) {
  void* const start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  madvise(start, size, advice);
  return static_cast<char*>(start);
}

/// Returns the number of bytes from `address` to the next huge page boundary.
std::size_t get_huge_page_padding(const char* address) {
  return -reinterpret_cast<std::uintptr_t>(address) % huge_page_bytes;
}

/// Maps `size` bytes that start on a huge page boundary. Returns null if mmap fails.
char* map_aligned(std::size_t size) {
  char* const start = map_anonymous(size + huge_page_bytes, MADV_NOHUGEPAGE);
  if (start == nullptr) return nullptr;
  const std::size_t padding_bytes = get_huge_page_padding(start);
  if (padding_bytes != 0) munmap(start, padding_bytes);
  munmap(start + padding_bytes + size, huge_page_bytes - padding_bytes);
  return start + padding_bytes;
}

/// Allocates ranges from large mappings. Nothing may change the flags of such a range, since the
/// kernel would split the mapping. Thread-safe.
class Arena {
 public:
  explicit Arena(int advice) : advice_(advice) {}

  /// Returns null if mmap fails.
  char* allocate(std::size_t size) {
    const MutexLock lock(mutex_);
    if (by_size_.empty() || by_size_.rbegin()->first < size) {
      char* const mapping = map_anonymous(arena_growth_bytes, advice_);
      if (mapping == nullptr) return map_anonymous(size, advice_);
      add_free_range(mapping, arena_growth_bytes);
    }
    // Allocates from the top, since the next mapping lies below and then coalesces with the rest.
    const auto [free_size, start] = *by_size_.lower_bound({size, nullptr});
    remove_free_range(start);
    if (free_size != size) add_free_range(start, free_size - size);
    return start + free_size - size;
  }

  /// REQUIRES: the range reads as zeros again.
  void deallocate(char* start, std::size_t size) {
    const MutexLock lock(mutex_);
    add_free_range(start, size);
    unmap_free_ranges(2 * arena_growth_bytes);
  }

  void unmap_all_free() {
    const MutexLock lock(mutex_);
    unmap_free_ranges(0);
  }

 private:
  /// Records a free range, and coalesces it with adjacent ones.
  void add_free_range(char* start, std::size_t size) REQUIRES(mutex_) {
    if (by_address_.contains(start + size)) size += remove_free_range(start + size);
    if (auto previous = by_address_.lower_bound(start);
        previous != by_address_.begin() && (--previous)->first + previous->second == start) {
      start = previous->first;
      size += remove_free_range(start);
    }
    by_address_.emplace(start, size);
    by_size_.emplace(size, start);
  }

  std::size_t remove_free_range(char* start) REQUIRES(mutex_) {
    assert(by_address_.contains(start));
    const std::size_t size = by_address_.extract(start).mapped();
    by_size_.erase({size, start});
    return size;
  }

  void unmap_free_ranges(std::size_t min_size) REQUIRES(mutex_) {
    while (!by_size_.empty() && by_size_.rbegin()->first >= min_size) {
      const auto [size, start] = *by_size_.rbegin();
      if (munmap(start, size) != 0) return;
      remove_free_range(start);
    }
  }

  const int advice_;
  Mutex mutex_;
  std::map<char*, std::size_t> by_address_ GUARDED_BY(mutex_);
  std::set<std::pair<std::size_t, char*>> by_size_ GUARDED_BY(mutex_);
};

/// Returns null for a `size` that gets a mapping of its own. The arenas are never destroyed.
Arena* get_arena(std::size_t size) {
  static auto* const small = new Arena(MADV_NOHUGEPAGE);
  static auto* const medium = new Arena(MADV_NORMAL);
  return size < min_huge_page_range_bytes ? small : size < min_own_mapping_bytes ? medium : nullptr;
}

char* allocate_range(std::size_t size) {
  Arena* const arena = get_arena(size);
  const auto try_allocate = [&] {
    return arena != nullptr ? arena->allocate(size) : map_aligned(size);
  };
  if (char* const start = try_allocate()) return start;
  // Under a limit on address space, unmapping the dropped ranges may free enough.
  while (pending_free_count != 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  for (const std::size_t arena_size_class : {std::size_t{0}, min_huge_page_range_bytes}) {
    get_arena(arena_size_class)->unmap_all_free();
  }
  if (char* const start = try_allocate()) return start;
  throw std::bad_alloc();
}

}  // namespace

struct Pages::Range {
  explicit Range(std::size_t bytes) : size(bytes), start(allocate_range(bytes)) {}
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;

  /// Runs once `Pages` and the background thread are both done with it.
  ~Range() {
    release(size);
    try {
      has_own_mapping() ? static_cast<void>(munmap(start, size))
                        : get_arena(size)->deallocate(start, size);
    } catch (const std::bad_alloc&) {
      // Only address space is lost.
    }
    if (is_dropped) --pending_free_count;
  }

  /// Releases up to `max_bytes` more bytes to the kernel, and returns whether any remain.
  bool release(std::size_t max_bytes) {
    const std::size_t chunk_bytes = std::min(max_bytes, size - released_bytes);
    if (chunk_bytes != 0) madvise(start + released_bytes, chunk_bytes, MADV_DONTNEED);
    released_bytes += chunk_bytes;
    return released_bytes < size;
  }

  [[nodiscard]] bool has_own_mapping() const { return size >= min_own_mapping_bytes; }

  const std::size_t size;
  char* const start;
  std::size_t released_bytes = 0;
  std::atomic<bool> is_dropped = false;
};

Pages::Pages(std::size_t size) {
  const std::size_t page_size = getpagesize();
  range_ = std::make_shared<Range>((size + page_size - 1) / page_size * page_size);
}

Pages::~Pages() {
  ++pending_free_count;
  range_->is_dropped = true;
  try {
    // In chunks, since one large madvise holds a lock that every other thread's mmap needs.
    run_in_background([range = std::move(range_)] { return range->release(4 * huge_page_bytes); });
  } catch (const std::bad_alloc&) {
    // The range has been released on this thread instead.
  }
}

char* Pages::data() const { return range_->start; }

void Pages::prefault_for_loading() {
  if (range_->has_own_mapping()) madvise(range_->start, range_->size, MADV_HUGEPAGE);
  prefault_in_background();
}

void Pages::prefault_in_background() {
  if (range_->size < min_huge_page_range_bytes) return;
  run_in_background([range = range_, offset = get_huge_page_padding(range_->start)]() mutable {
    if (range->is_dropped || range->size - offset < huge_page_bytes) return false;
    char* const chunk = range->start + offset;
    // MADV_COLLAPSE needs either MADV_HUGEPAGE or one resident page.
    range->has_own_mapping() ? madvise(chunk, huge_page_bytes, MADV_HUGEPAGE)
                             : madvise(chunk, getpagesize(), advise_populate);
    // MADV_COLLAPSE fails while writers fault in small pages. Populating the chunk ends those
    // faults.
    for (int attempt_count = 0; attempt_count < 4; ++attempt_count) {
      const bool is_busy = madvise(chunk, huge_page_bytes, advise_collapse) != 0 && errno == EAGAIN;
      madvise(chunk, huge_page_bytes, advise_populate);
      if (!is_busy) break;
    }
    offset += huge_page_bytes;
    return true;
  });
}

}  // namespace bloomsrv
