#include "storage/disk/disk_reserve.hpp"

#include <algorithm>
#include <cstring>
#include <system_error>
#include <utility>

#include "core/format/bytes.hpp"
#include "operations/identity.hpp"

namespace bloomsrv::storage {
namespace {

constexpr std::uint64_t reserve_release_bytes = 64 << 10;
// The store thread writes the reserve, so this bounds the delay of client writes.
constexpr std::uint64_t max_reserve_write_bytes = 4 << 20;

/// Neither compression nor deduplication can shrink the result.
std::string generate_random_bytes(std::size_t size) {
  std::string bytes(size, '\0');
  const std::uint64_t seed = engine::make_random_seed();
  for (std::size_t offset = 0; offset < size; offset += sizeof(std::uint64_t)) {
    const std::uint64_t word = compute_checksum({}, seed + offset);
    std::memcpy(&bytes[offset], &word, std::min(sizeof word, size - offset));
  }
  return bytes;
}

}  // namespace

bool DiskReserve::resize(std::uint64_t bytes, std::uint64_t max_bytes) try {
  open_file();
  bytes = std::max(bytes, std::min(size_, max_bytes));
  if (bytes > size_) {
    if (bytes - size_ > files_.get_available_bytes()) return false;
    grow_file(bytes);
  } else if (bytes < size_) {
    file_->truncate(bytes);
    size_ = bytes;
  }
  return true;
} catch (const std::system_error&) {
  // The file may have grown partially, so the next call reads its size again.
  file_.reset();
  return false;
}

bool DiskReserve::release_chunk(std::uint64_t min_size) {
  return size_ > min_size && resize(size_ - std::min(size_ - min_size, reserve_release_bytes));
}

void DiskReserve::open_file() {
  if (file_) return;
  const std::string name = "reserve";
  file_ = std::ranges::contains(files_.list(), name) ? files_.open(name) : files_.create(name);
  size_ = file_->size();
  // The file is sparse after some copies of the directory, or if release 2.0.0 created it on ZFS.
  if (std::exchange(has_checked_allocation_, true) || size_ == 0 || file_->try_preallocate(size_))
    return;
  file_->truncate(0);
  size_ = 0;
}

void DiskReserve::grow_file(std::uint64_t target_size) {
  if (file_->try_preallocate(target_size)) {
    size_ = target_size;
    return;
  }
  file_->truncate(size_);
  const std::string bytes =
      generate_random_bytes(std::min(target_size - size_, max_reserve_write_bytes));
  file_->write(size_, bytes);
  // NFS allocates blocks only on a flush. The first `min_bytes`, which deletes depend on, must be
  // allocated immediately.
  if (size_ < min_bytes) file_->sync();
  size_ += bytes.size();
}

}  // namespace bloomsrv::storage
