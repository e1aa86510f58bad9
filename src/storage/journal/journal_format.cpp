#include "storage/journal/journal_format.hpp"

#include <format>

#include "core/format/bytes.hpp"
#include "storage/data_files.hpp"

namespace bloomsrv::storage {
namespace {

/// All versions have the same frame layout, and differ in the mutations that a frame can hold.
constexpr Format journal_format{"BLOOMJNL", 3};

std::uint64_t compute_header_checksum(std::string_view header, const JournalPosition& position) {
  return compute_checksum(header.substr(0, FrameHeader::size - 8),
                          (position.segment << 44) ^ position.offset);
}

}  // namespace

std::string encode_segment_header(std::uint64_t segment) {
  std::string header;
  write_signature(header, journal_format);
  ByteWriter{header}(segment);
  return header + encode_sync_mark(segment_header_size);
}

SegmentHeader read_segment_header(File& file, std::uint64_t segment) {
  std::string header(segment_header_size, '\0');
  read_exactly(file, 0, header);
  ByteReader reader{header};
  const std::uint32_t version = read_signature(reader, journal_format);
  if (const auto actual = reader.read_value<std::uint64_t>(); actual != segment)
    throw FormatError(
        std::format("the header has segment number {}, expected {}", actual, segment));
  return {version < journal_format.version, decode_sync_mark(reader.remaining)};
}

std::string encode_sync_mark(std::uint64_t synced_offset) {
  std::string mark;
  ByteWriter writer{mark};
  writer(synced_offset);
  writer(compute_checksum(mark));
  return mark;
}

std::uint64_t decode_sync_mark(std::string_view bytes) {
  const auto synced_offset = ByteReader{bytes}.read_value<std::uint64_t>();
  return bytes == encode_sync_mark(synced_offset) ? synced_offset : 0;
}

std::string FrameHeader::encode(const JournalPosition& position) const {
  std::string bytes;
  ByteWriter writer{bytes};
  writer(payload_size, synced_offset, payload_checksum);
  writer(compute_header_checksum(bytes, position));
  return bytes;
}

std::optional<FrameHeader> FrameHeader::decode(std::string_view bytes,
                                               const JournalPosition& position) {
  if (bytes.size() < size) return std::nullopt;
  FrameHeader header;
  ByteReader reader{bytes};
  reader(header.payload_size, header.synced_offset, header.payload_checksum);
  if (header.synced_offset < segment_header_size || header.synced_offset > position.offset ||
      reader.read_value<std::uint64_t>() != compute_header_checksum(bytes, position)) {
    return std::nullopt;
  }
  return header;
}

}  // namespace bloomsrv::storage
