#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

// For large buffers that are filled once, where page faults would cost more than the filling.
namespace bloomsrv {

/// Applies madvise to the pages that lie entirely within `buffer`.
inline void advise_pages(void* buffer, std::size_t size, int advice) {
  const std::size_t page_size = getpagesize();
  const std::size_t padding_bytes = -reinterpret_cast<std::uintptr_t>(buffer) % page_size;
  if (size > padding_bytes)
    madvise(static_cast<char*>(buffer) + padding_bytes,
            (size - padding_bytes) / page_size * page_size, advice);
}

inline void prefer_huge_pages(void* buffer, std::size_t size) {
  if (size >= 3 << 20) advise_pages(buffer, size, MADV_HUGEPAGE);
}

/// Reserves capacity for `count` more elements in a vector or a string, at least doubling it if it
/// must reallocate.
template <typename Values>
void reserve_additional(Values& values, std::size_t count) {
  if (values.capacity() - values.size() >= count) return;
  values.reserve(values.size() + (count > values.size() ? count : values.size()));
  prefer_huge_pages(values.data(), values.capacity() * sizeof values[0]);
}

/// For a vector that is kept for reuse: frees its buffer if that exceeds 512 KiB.
template <typename Values>
void free_if_large(Values& values) {
  if (values.capacity() * sizeof values[0] > 512 << 10) values = Values();
}

}  // namespace bloomsrv
