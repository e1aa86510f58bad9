#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

namespace bloomsrv {

/// Zeroed memory that is not resident until it is written. Allocating or freeing even gigabytes
/// takes microseconds, since the background thread backs it with huge pages and later releases it.
///
/// A process may have only some 65,000 mappings, so sizes below 32 MiB share large ones.
class Pages {
 public:
  /// Throws std::bad_alloc.
  explicit Pages(std::size_t size);
  ~Pages();
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;

  [[nodiscard]] char* data() const;

  /// Call before random writes. Until the background thread reaches an address, writers fault in
  /// small pages, so that none waits for a huge page to be zeroed.
  void prefault_in_background();

  /// Call before writing the memory sequentially.
  void prefault_for_loading();

 private:
  struct Range;

  // Shared with the background thread.
  std::shared_ptr<Range> range_;
};

}  // namespace bloomsrv
