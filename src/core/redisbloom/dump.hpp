#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bloomsrv/filter_file.hpp"

// Converts RedisBloom's dumps to filter files and back, as streams and in constant memory.
namespace bloomsrv::redisbloom {

enum class DumpType { bloom, cuckoo };

/// Converts a dump to a filter file. Throws FormatError for an invalid header or chunk.
class DumpToFileConverter {
 public:
  /// Parses `header`, the dump's first chunk, and appends the start of the file to `out`.
  DumpToFileConverter(DumpType type, std::string_view header, std::string& out);

  /// Returns the iterator of the last accepted chunk.
  [[nodiscard]] std::int64_t get_iterator() const { return iterator_; }
  [[nodiscard]] bool is_complete() const {
    return next_layer_index_ == layers_.size() && remaining_bytes_ == 0;
  }
  /// Returns the size of each layer in bytes.
  [[nodiscard]] std::vector<std::uint64_t> get_layer_sizes() const;

  /// Returns whether `feed_chunk` would now accept a chunk with `iterator` and `size`.
  [[nodiscard]] bool is_next_chunk(std::int64_t iterator, std::size_t size) const;
  /// Accepts the chunks in order, and passes the file to `write`, at most 257 KiB per call.
  void feed_chunk(std::int64_t iterator, std::string_view chunk,
                  const std::function<void(std::string_view)>& write);

 private:
  struct Layer {
    std::string descriptor;
    std::uint64_t size;
  };

  std::vector<Layer> layers_;
  std::size_t next_layer_index_ = 0;
  // The bytes of the current layer that have not been received yet.
  std::uint64_t remaining_bytes_ = 0;
  std::int64_t iterator_;
  std::uint64_t checksum_ = 0;
  // The incomplete output, and the offset of its open block, if any.
  std::string pending_output_;
  std::optional<std::size_t> block_start_;
};

/// Receives a chunk of a dump, with its iterator.
using ChunkWriter = std::function<void(std::int64_t iterator, std::string_view chunk)>;

struct UnsupportedKindError : FormatError {
  explicit UnsupportedKindError(Kind kind)
      : FormatError("RedisBloom cannot read a filter of the kind " + std::string(name_of(kind))) {}
};

/// Returns a reader for a file of the kind redisbloom. The reader stores nothing, and passes each
/// block to `write` as a chunk for BF.LOADCHUNK once its checksum has matched. No Filter can be
/// constructed from it.
FilterReader make_file_to_dump_reader(ChunkWriter write);

}  // namespace bloomsrv::redisbloom
