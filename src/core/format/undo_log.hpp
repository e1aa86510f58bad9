#pragma once

#include <algorithm>
#include <atomic>
#include <cassert>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace bloomsrv {

/// The unit in which a payload is written to a file, and in which an UndoLog tracks changes.
inline constexpr std::uint64_t block_bytes = 256 << 10;

inline std::uint64_t count_blocks(std::uint64_t bytes) {
  return (bytes + block_bytes - 1) / block_bytes;
}

/// Lets a slow reader see the original content of `memory`, block by block, while that memory
/// changes. It records single bits, since adds are uniformly distributed and copy-on-write would
/// copy every block within a second. Only a block with very many records is copied, so the log is
/// never much larger than the memory.
class UndoLog {
 public:
  /// `record_count` counts the log's size in units of four bytes.
  UndoLog(std::span<const char> memory, std::atomic<std::size_t>& record_count)
      : memory_(memory), blocks_(count_blocks(memory.size())), record_count_(record_count) {}
  ~UndoLog() {
    for (Block& block : blocks_) free_block(block);
  }
  UndoLog(const UndoLog&) = delete;
  UndoLog& operator=(const UndoLog&) = delete;

  /// Returns false if the block of `bit` has been popped or copied.
  [[nodiscard]] bool needs_record(std::uint64_t bit) const {
    return bit / block_bits >= next_block_index_ && blocks_[bit / block_bits].copy.empty();
  }

  /// Records that `bit` had the value `was_set`. Call before the bit changes.
  void record_bit(std::uint64_t bit, bool was_set) {
    const std::uint64_t index = bit / block_bits;
    Block& block = blocks_[index];
    if (!needs_record(bit)) return;
    if (block.records.size() == block.records.capacity() && !try_grow_records(index)) return;
    block.records.push_back(static_cast<std::uint32_t>(bit % block_bits * 2 + (was_set ? 1 : 0)));
  }

  /// Appends the original content of the next block to `out`, and frees that block's records.
  void pop_block(std::string& out) {
    assert(next_block_index_ < blocks_.size());
    append_original(next_block_index_, out);
    free_block(blocks_[next_block_index_++]);
  }

 private:
  static constexpr std::uint64_t block_bits = 8 * block_bytes;

  /// Has either `records` or a `copy`. A record is twice a bit's offset in the block, plus its old
  /// value.
  struct Block {
    std::vector<std::uint32_t> records;
    std::string copy;
  };

  [[nodiscard]] std::string_view get_current_block(std::uint64_t index) const {
    return std::string_view(memory_.data(), memory_.size())
        .substr(index * block_bytes, block_bytes);
  }

  void append_original(std::uint64_t index, std::string& out) const {
    const Block& block = blocks_[index];
    const std::size_t start = out.size();
    out += block.copy.empty() ? get_current_block(index) : block.copy;
    // In reverse order, so that the oldest record of a bit determines its value.
    std::for_each(block.records.rbegin(), block.records.rend(), [&](std::uint32_t record) {
      const unsigned bit_index = record / 2 % 8;
      char& byte = out[start + record / 16];
      byte = static_cast<char>((byte & ~(1U << bit_index)) | (record % 2) << bit_index);
    });
  }

  /// Grows the record vector of block `index`, or else copies the block and returns false.
  bool try_grow_records(std::uint64_t index) {
    Block& block = blocks_[index];
    const std::size_t old_capacity = block.records.capacity();
    if (8 * old_capacity < get_current_block(index).size()) {
      block.records.reserve(old_capacity + old_capacity / 2 + 16);
      record_count_ += block.records.capacity() - old_capacity;
      return true;
    }
    std::string copy;
    append_original(index, copy);
    free_block(block);
    block.copy = std::move(copy);
    record_count_ += block.copy.size() / 4;
    return false;
  }

  void free_block(Block& block) {
    record_count_ -= block.records.capacity() + block.copy.size() / 4;
    std::vector<std::uint32_t>().swap(block.records);
    std::string().swap(block.copy);
  }

  const std::span<const char> memory_;
  std::vector<Block> blocks_;
  std::size_t next_block_index_ = 0;
  std::atomic<std::size_t>& record_count_;
};

}  // namespace bloomsrv
