#include "storage/journal/journal_reader.hpp"

#include <format>

#include "core/format/bytes.hpp"
#include "storage/data_files.hpp"

namespace bloomsrv::storage {
namespace {

std::string_view read_up_to(File& file, std::uint64_t offset, std::size_t size,
                            std::string& buffer) {
  if (buffer.size() < size) buffer.resize(size);
  return {buffer.data(), file.read(offset, {buffer.data(), size})};
}

/// Returns the byte count from `invalid_frame` to the last non-zero byte, or std::nullopt if the
/// data is corrupt rather than torn. A power loss can leave valid frames after an invalid one, but
/// none whose `synced_offset` is beyond it.
std::optional<std::uint64_t> measure_torn_tail(File& file, const JournalPosition& invalid_frame) {
  constexpr std::size_t scan_chunk_bytes = 1 << 20;
  std::string buffer;
  std::uint64_t size = 0;
  for (std::uint64_t start = invalid_frame.offset;; start += scan_chunk_bytes) {
    const std::string_view bytes =
        read_up_to(file, start, scan_chunk_bytes + FrameHeader::size, buffer);
    if (bytes.empty()) return size;
    const std::size_t nonzero_size = bytes.find_last_not_of('\0') + 1;
    if (nonzero_size != 0) size = start + nonzero_size - invalid_frame.offset;
    for (std::size_t i = 0; i < std::min(scan_chunk_bytes, nonzero_size); ++i) {
      const auto later_frame =
          FrameHeader::decode(bytes.substr(i), {invalid_frame.segment, start + i});
      if (later_frame && later_frame->synced_offset > invalid_frame.offset) return std::nullopt;
    }
  }
}

/// Replays one segment from `end.position`, and advances `end`. Returns true if the segment is
/// sealed.
bool read_segment(File& file, JournalReadResult& end,
                  const std::function<void(std::string_view)>& replay) {
  JournalPosition& position = end.position;
  const std::uint64_t sync_mark = read_segment_header(file, position.segment).sync_mark;
  const std::uint64_t file_size = file.size();
  if (position.offset > file_size) {
    throw FormatError(
        std::format("truncated segment: size {} is less than the manifest's offset {}", file_size,
                    position.offset));
  }
  std::string buffer;
  while (const auto frame = FrameHeader::decode(
             read_up_to(file, position.offset, FrameHeader::size, buffer), position)) {
    if (frame->payload_size == FrameHeader::seal_marker) return true;
    const std::uint64_t start = position.offset + FrameHeader::size;
    if (frame->payload_size > file_size - start) break;
    const std::string_view payload = read_up_to(file, start, frame->payload_size, buffer);
    if (compute_checksum(payload) != frame->payload_checksum) break;
    const auto replay_start = std::chrono::steady_clock::now();
    replay(payload);
    end.replay_duration += std::chrono::steady_clock::now() - replay_start;
    position.offset = start + payload.size();
    end.frame_bytes += FrameHeader::size + payload.size();
  }
  const std::optional torn_bytes = measure_torn_tail(file, position);
  if (!torn_bytes || sync_mark > position.offset) {
    throw FormatError(std::format("corrupt or truncated frame at offset {}", position.offset));
  }
  end.torn_bytes = *torn_bytes;
  return false;
}

}  // namespace

JournalReadResult read_journal(FileSystem& files, const JournalPosition& start,
                               const std::function<void(std::string_view)>& replay) {
  JournalReadResult end{start};
  while (read_data_file(files, journal_files.format_name(end.position.segment),
                        [&](auto file) { return read_segment(*file, end, replay); })) {
    end.position = {end.position.segment + 1, segment_header_size};
  }
  // A segment is created before its predecessor is sealed, but receives frames only afterwards.
  for (const std::uint64_t later_segment : journal_files.list_numbers(files)) {
    if (later_segment > end.position.segment &&
        files.open(journal_files.format_name(later_segment))->size() > segment_header_size) {
      throw make_unusable_file_error(
          files, journal_files.format_name(end.position.segment),
          FormatError("the segment has no valid seal, but a later segment has frames"));
    }
  }
  return end;
}

}  // namespace bloomsrv::storage
