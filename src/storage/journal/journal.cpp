#include "storage/journal/journal.hpp"

#include <cassert>
#include "core/format/bytes.hpp"
#include "storage/data_files.hpp"

namespace bloomsrv::storage {
namespace {

constexpr std::size_t max_small_frame_bytes = 64 << 10;
// A larger zero fill would delay a frame for too long.
constexpr std::size_t max_zero_fill_bytes = 1 << 20;

/// Rewrites the bytes from the sync mark to `end`. After a failed sync, Linux marks the cached
/// pages clean. Reads still return their data, but only another write gets them to the disk.
void rewrite_unmarked_bytes(File& file, std::uint64_t segment, std::uint64_t end) {
  std::string bytes;
  for (std::uint64_t offset =
           std::max(segment_header_size, read_segment_header(file, segment).sync_mark);
       offset < end; offset += bytes.size()) {
    bytes.resize(std::min<std::uint64_t>(end - offset, 1 << 20));
    read_exactly(file, offset, bytes);
    file.write(offset, bytes);
  }
}

}  // namespace

std::unique_ptr<File> Journal::create_segment(FileSystem& files, std::uint64_t segment) {
  std::unique_ptr<File> file = files.create(journal_files.format_name(segment));
  file->write(0, encode_segment_header(segment));
  file->sync();
  files.sync();
  return file;
}

Journal::Journal(FileSystem& files, const JournalPosition& end)
    : files_(files),
      segment_(end.segment),
      end_offset_(end.offset),
      file_(files.open(journal_files.format_name(end.segment))) {
  // The previous segment's seal may be unsynced too.
  if (journal_files.list_numbers(files).contains(segment_ - 1)) {
    const std::unique_ptr<File> previous_segment =
        files.open(journal_files.format_name(segment_ - 1));
    rewrite_unmarked_bytes(*previous_segment, segment_ - 1, previous_segment->size());
    previous_segment->sync();
  }
  rewrite_unmarked_bytes(*file_, segment_, end_offset_);
  has_older_format_ = read_segment_header(*file_, segment_).has_older_format;
  truncate_to_end();
  sync();
}

std::string& Journal::begin_frame() {
  if (has_older_format_) rotate_segment();
  frame_.assign(FrameHeader::size, '\0');
  return frame_;
}

std::size_t Journal::commit_frame(bool with_sync) {
  assert(frame_.size() >= FrameHeader::size);
  const std::string_view payload = std::string_view(frame_).substr(FrameHeader::size);
  const std::size_t size = frame_.size();
  const FrameHeader header{payload.size(), synced_offset_, compute_checksum(payload)};
  frame_.replace(0, FrameHeader::size, header.encode({segment_, end_offset_}));
  if (with_sync) zero_fill_ahead(size);
  append(frame_, with_sync);
  if (frame_.capacity() > 4 << 20) std::string().swap(frame_);
  return size;
}

void Journal::append(std::string_view bytes, bool with_sync) {
  write(bytes, with_sync);
  end_offset_ += bytes.size();
  try {
    if (with_sync) sync();
  } catch (const JournalBrokenError&) {
    // The write is rejected, so the next start must not replay `bytes`.
    end_offset_ -= bytes.size();
    truncate_to_end();
    throw;
  }
}

/// Extends the file with zeros ahead of small frames. A sync takes half as long if the file size is
/// unchanged, which outweighs writing each byte twice.
void Journal::zero_fill_ahead(std::size_t frame_size) {
  if (end_offset_ + frame_size <= zero_fill_end_ || frame_size > max_small_frame_bytes) return;
  const auto round_up_to_block = [](std::uint64_t bytes) {
    return (bytes + File::block_size - 1) / File::block_size * File::block_size;
  };
  static const std::string zeros(max_zero_fill_bytes + File::block_size, '\0');
  const std::uint64_t start = round_up_to_block(std::max(zero_fill_end_, end_offset_.load()));
  zero_fill_end_ = round_up_to_block(
      end_offset_ + std::min(max_zero_fill_bytes, 2 * max_small_frame_bytes + 32 * frame_size));
  try {
    file_->write_through(start, std::string_view(zeros).substr(0, zero_fill_end_ - start));
  } catch (const std::system_error&) {
    // The disk may still have space for the frame itself.
    truncate_to_end();
  }
}

void Journal::write(std::string_view bytes, bool is_sync_next) {
  try {
    is_sync_next ? file_->write_through(end_offset_, bytes) : file_->write(end_offset_, bytes);
  } catch (const std::system_error&) {
    truncate_to_end();
    throw;
  }
}

void Journal::truncate_to_end() {
  zero_fill_end_ = 0;
  try {
    file_->truncate(end_offset_);
    file_->sync();
  } catch (const std::system_error& error) {
    throw JournalBrokenError(error, true);
  }
}

void Journal::sync() {
  const MutexLock lock(sync_mutex_);
  const std::uint64_t end = end_offset_;
  try {
    if (!sync_failure_ && synced_offset_ != end) file_->sync();
  } catch (const std::system_error& error) {
    sync_failure_ = std::make_exception_ptr(JournalBrokenError(error));
  }
  if (sync_failure_) std::rethrow_exception(sync_failure_);
  synced_offset_ = end;
}

void Journal::write_sync_mark() {
  const std::uint64_t synced_offset = synced_offset_;
  if (synced_offset == marked_offset_) return;
  file_->write(sync_mark_offset, encode_sync_mark(synced_offset));
  marked_offset_ = synced_offset;
}

void Journal::probe_disk_space() {
  write(std::string(1 << 20, '\0'), false);
  truncate_to_end();
}

void Journal::rotate_segment() {
  std::unique_ptr<File> next_segment = create_segment(files_, segment_ + 1);
  sync();
  write_sync_mark();
  // A sealed segment stays until a snapshot succeeds, so its preallocated zeros are freed now.
  if (zero_fill_end_ > end_offset_ + File::block_size) truncate_to_end();
  append(FrameHeader{FrameHeader::seal_marker, synced_offset_}.encode({segment_, end_offset_}),
         true);
  const MutexLock lock(sync_mutex_);
  file_ = std::move(next_segment);
  has_older_format_ = false;
  end_offset_ = synced_offset_ = marked_offset_ = zero_fill_end_ = segment_header_size;
  ++segment_;
}

}  // namespace bloomsrv::storage
