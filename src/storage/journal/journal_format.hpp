#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "storage/file_system.hpp"

// The journal is a series of numbered segments, each a header and then frames.
namespace bloomsrv::storage {

/// Returns the signature, the number `segment` and an initial sync mark.
std::string encode_segment_header(std::uint64_t segment);

struct SegmentHeader {
  /// An earlier release created the segment.
  bool has_older_format;
  std::uint64_t sync_mark;
};

/// Throws FormatError if the header is invalid or its number is not `segment`.
SegmentHeader read_segment_header(File& file, std::uint64_t segment);

inline constexpr std::uint64_t sync_mark_offset = 20;
inline constexpr std::uint64_t segment_header_size = 36;

/// The sync mark is the offset up to which a segment is known to be durable. It is periodically
/// overwritten in the header, far from the end of the file, so that the loss of synced data is not
/// mistaken for a torn write.
std::string encode_sync_mark(std::uint64_t synced_offset);
/// Returns the synced offset, or 0 if the mark's checksum does not match.
std::uint64_t decode_sync_mark(std::string_view bytes);

struct JournalPosition {
  std::uint64_t segment = 0;
  std::uint64_t offset = 0;
};

/// A frame is the unit of a journal write: this header, followed by records.
struct FrameHeader {
  static constexpr std::size_t size = 32;
  /// A `payload_size` that seals the segment: the journal continues in the next one.
  static constexpr std::uint64_t seal_marker = UINT64_MAX;

  std::uint64_t payload_size = 0;
  /// The durable size of the segment when this frame was written. Corruption before this offset
  /// cannot be a torn write.
  std::uint64_t synced_offset = 0;
  std::uint64_t payload_checksum = 0;

  /// The header's checksum covers `position`, so a copy of the header at another offset is invalid.
  [[nodiscard]] std::string encode(const JournalPosition& position) const;
  /// Returns std::nullopt unless `bytes` starts with a header that is valid at `position`.
  static std::optional<FrameHeader> decode(std::string_view bytes, const JournalPosition& position);
};

}  // namespace bloomsrv::storage
