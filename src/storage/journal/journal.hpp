#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <string>
#include <system_error>

#include "storage/file_system.hpp"
#include "storage/journal/journal_format.hpp"
#include "util/mutex.hpp"

namespace bloomsrv::storage {

/// The journal's state on disk is unknown, so no further write is allowed. After a failed sync the
/// kernel may have dropped the data, and a second sync would report success.
struct JournalBrokenError : std::system_error {
  explicit JournalBrokenError(const std::system_error& cause, bool end_unknown = false)
      : std::system_error(cause), is_end_unknown(end_unknown) {}

  /// The failed write could not be rolled back, so a restart may replay it.
  bool is_end_unknown;
};

/// Appends frames to the journal. Only `sync` may be called from a second thread. A call that
/// throws a plain std::system_error has had no effect and may be retried.
class Journal {
 public:
  /// Durably creates the file of `segment`, with only its header.
  static std::unique_ptr<File> create_segment(FileSystem& files, std::uint64_t segment);

  /// Opens the journal, truncates it at `end`, and syncs the remaining data.
  Journal(FileSystem& files, const JournalPosition& end);

  /// Starts a frame, and returns the buffer to which the caller appends the payload.
  std::string& begin_frame();
  /// Writes the frame and returns its size in bytes. REQUIRES: `begin_frame` was called.
  std::size_t commit_frame(bool with_sync);

  void sync();

  /// Stores the synced offset in the segment's header.
  void write_sync_mark();

  /// Throws std::system_error unless another 1 MiB can be written.
  void probe_disk_space();

  /// Seals the current segment and starts the next.
  void rotate_segment();

  /// The position of the next frame.
  [[nodiscard]] JournalPosition get_end_position() const { return {segment_, end_offset_}; }

 private:
  void append(std::string_view bytes, bool with_sync);
  void zero_fill_ahead(std::size_t frame_size);
  void write(std::string_view bytes, bool is_sync_next);
  void truncate_to_end();

  FileSystem& files_;
  std::string frame_;
  std::uint64_t segment_;
  // An earlier release created the segment. Records of the current format go into a new one.
  bool has_older_format_ = false;
  std::uint64_t marked_offset_ = segment_header_size;
  std::uint64_t zero_fill_end_ = 0;
  std::atomic<std::uint64_t> end_offset_;
  std::atomic<std::uint64_t> synced_offset_ = 0;
  // Held during a sync, and while `file_` is replaced.
  Mutex sync_mutex_;
  std::unique_ptr<File> file_;
  std::exception_ptr sync_failure_ GUARDED_BY(sync_mutex_);
};

}  // namespace bloomsrv::storage
