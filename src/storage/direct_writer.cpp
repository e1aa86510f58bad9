#include "storage/direct_writer.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cassert>
#include <utility>

namespace bloomsrv::storage {
namespace {

constexpr std::size_t direct_buffer_bytes = 1 << 20;
constexpr std::size_t direct_block_bytes = File::block_size;

}  // namespace

DirectWriter::DirectWriter(const std::filesystem::path& path, CachedWrite write_cached)
    : write_cached_(std::move(write_cached)),
      buffer_(direct_buffer_bytes),
      fd_(open(path.c_str(), O_RDWR | O_DIRECT | O_CLOEXEC)) {}

DirectWriter::~DirectWriter() { disable_direct_io(); }

void DirectWriter::disable_direct_io() {
  if (fd_ >= 0) close(std::exchange(fd_, -1));
}

void DirectWriter::write(std::uint64_t offset, std::string_view bytes) {
  while (fd_ >= 0 && !bytes.empty()) {
    const std::string_view chunk =
        bytes.substr(0, direct_buffer_bytes - offset % direct_block_bytes);
    write_chunk(offset, chunk);
    offset += chunk.size();
    bytes.remove_prefix(chunk.size());
  }
  if (!bytes.empty()) write_cached_(offset, bytes);
}

void DirectWriter::write_chunk(std::uint64_t offset, std::string_view bytes) {
  assert(offset % direct_block_bytes + bytes.size() <= direct_buffer_bytes);
  char* const buffer = buffer_.data();
  const std::size_t prefix_size = offset % direct_block_bytes;
  const auto start = static_cast<off_t>(offset - prefix_size);
  if (offset == tail_end_) {
    std::copy_n(tail_.data(), prefix_size, buffer);
  } else if (prefix_size != 0 &&
             pread(fd_, buffer, direct_block_bytes, start) < static_cast<ssize_t>(prefix_size)) {
    disable_direct_io();
    return write_cached_(offset, bytes);
  }
  const std::size_t used_size = prefix_size + bytes.copy(buffer + prefix_size, bytes.size());
  const std::size_t padded_size =
      (used_size + direct_block_bytes - 1) / direct_block_bytes * direct_block_bytes;
  std::fill(buffer + used_size, buffer + padded_size, '\0');
  invalidate_tail(start, start + padded_size);
  if (pwrite(fd_, buffer, padded_size, start) != static_cast<ssize_t>(padded_size)) {
    disable_direct_io();
    // The failure may have damaged the earlier bytes of the block as well.
    return write_cached_(start, {buffer, used_size});
  }
  if (used_size != padded_size) {
    std::copy(buffer + padded_size - direct_block_bytes, buffer + used_size, tail_.data());
    tail_end_ = start + used_size;
  }
}

void DirectWriter::invalidate_tail(std::uint64_t begin, std::uint64_t end) {
  if (begin < tail_end_ && end > tail_end_ / direct_block_bytes * direct_block_bytes) tail_end_ = 0;
}

}  // namespace bloomsrv::storage
