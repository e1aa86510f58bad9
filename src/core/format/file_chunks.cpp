#include "core/format/file_chunks.hpp"

#include "bloomsrv/filter_file.hpp"
#include "util/replacement_file.hpp"

namespace bloomsrv {

ChunkProducer make_chunk_producer(const Filter& filter) {
  return [&filter, writer = std::shared_ptr<FilterWriter>()](std::string& chunk,
                                                             bool is_first) mutable {
    if (is_first) writer = std::make_shared<FilterWriter>(filter);
    return writer->write(chunk);
  };
}

void for_each_chunk(const ChunkProducer& produce,
                    const std::function<void(std::string_view)>& consume) {
  std::string chunk;
  for (bool has_more = true, is_first = true; has_more; is_first = false, chunk.clear()) {
    has_more = produce(chunk, is_first);
    if (!chunk.empty()) consume(chunk);
  }
}

void save_chunks(const std::filesystem::path& path, const ChunkProducer& produce) {
  ReplacementFile file(path);
  for_each_chunk(produce, [&](std::string_view chunk) { file.write(chunk); });
  file.commit();
}

}  // namespace bloomsrv
