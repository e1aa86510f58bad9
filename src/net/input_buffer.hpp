#pragma once

#include <cassert>
#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>

#include "util/huge_pages.hpp"

namespace bloomsrv::net {

/// The bytes that a client has sent and its session has not yet consumed.
class InputBuffer {
 public:
  /// Readable bytes after the end, for parsers that use SIMD loads.
  static constexpr std::size_t padding_bytes = 64;

  /// The memory is uninitialised, so pages that are never written do not become resident.
  explicit InputBuffer(std::size_t capacity)
      : bytes_(new char[capacity + padding_bytes], Deleter{capacity}), capacity_(capacity) {
    prefer_huge_pages(bytes_.get(), capacity);
  }

  [[nodiscard]] char* data() { return bytes_.get() + begin_; }
  [[nodiscard]] std::string_view get_view() const { return {bytes_.get() + begin_, size()}; }
  [[nodiscard]] std::size_t size() const { return end_ - begin_; }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }

  /// Discards the first `count` bytes. Views of them stay valid until the next `prepare_write`.
  void consume(std::size_t count) {
    assert(count <= size());
    begin_ += count;
  }

  /// Removes `count` bytes at `offset`. Only the bytes after them move.
  void erase(std::size_t offset, std::size_t count) {
    if (count == 0) return;
    assert(offset + count <= size());
    std::memmove(data() + offset, data() + offset + count, size() - offset - count);
    end_ -= count;
  }

  /// Moves the unconsumed bytes to the front, and returns the free space after them. Call `commit`
  /// with the number of bytes written there.
  std::span<char> prepare_write() {
    if (begin_ != 0) std::memmove(bytes_.get(), data(), size());
    end_ = size();
    begin_ = 0;
    return {bytes_.get() + end_, capacity_ - end_};
  }
  void commit(std::size_t count) {
    assert(count <= capacity_ - end_);
    end_ += count;
  }

  /// Returns the buffer's pages to the operating system.
  /// REQUIRES: the buffer is empty.
  void release_pages() {
    assert(size() == 0);
    advise_pages(bytes_.get(), capacity_, MADV_DONTNEED);
  }

  /// Moves the bytes to a new allocation.
  /// REQUIRES: `capacity` >= `size()`.
  void reallocate(std::size_t capacity) {
    assert(capacity >= size());
    InputBuffer new_buffer(capacity);
    // The old pages are released as they are copied, so a large request is never resident twice.
    constexpr std::size_t chunk_bytes = 2 << 20;
    for (std::size_t offset = 0; offset < size(); offset += chunk_bytes) {
      new_buffer.commit(get_view().copy(new_buffer.data() + offset, chunk_bytes, offset));
      if (size() > chunk_bytes)
        advise_pages(data() + offset, new_buffer.size() - offset, MADV_DONTNEED);
    }
    *this = std::move(new_buffer);
  }

 private:
  /// Releases a large buffer's pages first, because the allocator may keep them resident in its
  /// heap.
  struct Deleter {
    void operator()(char* bytes) const {
      if (capacity > 2 << 20) advise_pages(bytes, capacity, MADV_DONTNEED);
      delete[] bytes;
    }

    std::size_t capacity;
  };

  std::unique_ptr<char, Deleter> bytes_;
  std::size_t capacity_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace bloomsrv::net
