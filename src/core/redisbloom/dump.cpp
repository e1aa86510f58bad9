#include "core/redisbloom/dump.hpp"

#include <utility>

#include "core/filter_impl.hpp"
#include "core/format/file_encoding.hpp"
#include "core/format/file_layout.hpp"
#include "core/redisbloom/headers.hpp"

namespace bloomsrv::redisbloom {
namespace {

using namespace file_layout;

/// Passes each block of a filter file to a ChunkWriter, and builds no filter.
class DumpStreamingLoader final : public Loader {
 public:
  explicit DumpStreamingLoader(ChunkWriter write) : write_(std::move(write)) {}

  [[nodiscard]] std::size_t get_descriptor_size() const override { return sizeof remaining_bytes_; }

  std::span<char> begin_part(ByteReader descriptor) override {
    descriptor(remaining_bytes_);
    return prepare_next_block();
  }

  std::span<char> get_next_payload_buffer() override {
    if (block_.empty()) return {};
    if (iterator_ == 0) {
      iterator_ = header_iterator;
      write_(iterator_, BloomHeader::parse(block_).encode_for_redisbloom());
    } else {
      iterator_ += std::ssize(block_);
      write_(iterator_, block_);
    }
    return prepare_next_block();
  }

  void end_part() override {}
  FilterComponents finish() override {
    throw std::logic_error("DumpStreamingLoader builds no filter");
  }

 private:
  std::span<char> prepare_next_block() {
    block_.assign(std::min(remaining_bytes_, block_bytes), '\0');
    remaining_bytes_ -= block_.size();
    return block_;
  }

  const ChunkWriter write_;
  std::uint64_t remaining_bytes_ = 0;
  std::string block_;
  std::int64_t iterator_ = 0;
};

}  // namespace

DumpToFileConverter::DumpToFileConverter(DumpType type, std::string_view header, std::string& out)
    : iterator_(header_iterator) {
  if (type == DumpType::cuckoo) {
    const CuckooHeader parsed = CuckooHeader::parse(header);
    for (const CuckooShape& shape : parsed.layers)
      layers_.push_back({encode_fields(shape), shape.get_size_bytes()});
    write_header(encode_header_fields(parsed.to_settings(), 1 + layers_.size()), checksum_, out);
    write_descriptor(encode_fields(parsed.removed_count, layers_.size()), checksum_, out);
    return;
  }
  const BloomHeader parsed = BloomHeader::parse(header);
  for (const LayerHeader& layer : parsed.layers)
    layers_.push_back({encode_fields(layer.size_bytes), layer.size_bytes});
  write_header(encode_header_fields(parsed.to_settings(), 1 + layers_.size()), checksum_, out);
  write_descriptor(encode_fields(header.size()), checksum_, out);
  const std::size_t start = begin_block(out);
  out += header;
  end_block(start, false, checksum_, out);
}

std::vector<std::uint64_t> DumpToFileConverter::get_layer_sizes() const {
  std::vector<std::uint64_t> sizes;
  sizes.reserve(layers_.size());
  for (const Layer& layer : layers_) sizes.push_back(layer.size);
  return sizes;
}

bool DumpToFileConverter::is_next_chunk(std::int64_t iterator, std::size_t size) const {
  return !is_complete() && size != 0 &&
         size <= (remaining_bytes_ != 0 ? remaining_bytes_ : layers_[next_layer_index_].size) &&
         iterator == iterator_ + static_cast<std::int64_t>(size);
}

void DumpToFileConverter::feed_chunk(std::int64_t iterator, std::string_view chunk,
                                     const std::function<void(std::string_view)>& write) {
  if (!is_next_chunk(iterator, chunk.size()))
    throw FormatError(
        "a chunk is out of order, or its size does not fit its iterator and its layer");
  if (remaining_bytes_ == 0) {
    remaining_bytes_ = layers_[next_layer_index_].size;
    write_descriptor(layers_[next_layer_index_++].descriptor, checksum_, pending_output_);
  }
  iterator_ = iterator;
  while (!chunk.empty()) {
    if (!block_start_) block_start_ = begin_block(pending_output_);
    const std::size_t available_bytes =
        *block_start_ + mask_size + block_bytes - pending_output_.size();
    const std::size_t size = std::min(available_bytes, chunk.size());
    pending_output_ += chunk.substr(0, size);
    chunk.remove_prefix(size);
    remaining_bytes_ -= size;
    if (size != available_bytes && remaining_bytes_ != 0) return;
    end_block(*std::exchange(block_start_, std::nullopt), false, checksum_, pending_output_);
    write(pending_output_);
    pending_output_.clear();
  }
}

FilterReader make_file_to_dump_reader(ChunkWriter write) {
  return FilterInternals::make_reader([write = std::move(write)](const StoredHeader& header) {
    if (header.settings.kind != Kind::redisbloom) throw UnsupportedKindError(header.settings.kind);
    return std::make_unique<DumpStreamingLoader>(write);
  });
}

}  // namespace bloomsrv::redisbloom
