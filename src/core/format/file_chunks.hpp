#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

// Files that are produced chunk by chunk, and are never entirely in memory.
namespace bloomsrv {

class Filter;

/// Appends the next chunk to `chunk`, or with `is_first` the first one. Returns false with the last
/// chunk.
using ChunkProducer = std::function<bool(std::string& chunk, bool is_first)>;

/// Returns a producer of the file for `filter`, which must outlive the producer.
ChunkProducer make_chunk_producer(const Filter& filter);
void for_each_chunk(const ChunkProducer& produce,
                    const std::function<void(std::string_view)>& consume);
/// Writes all chunks to `path` through a ReplacementFile.
void save_chunks(const std::filesystem::path& path, const ChunkProducer& produce);

}  // namespace bloomsrv
