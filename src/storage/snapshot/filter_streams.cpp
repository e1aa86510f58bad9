#include "storage/snapshot/filter_streams.hpp"

#include <cassert>
#include <format>
#include <thread>

namespace bloomsrv::storage {
namespace {

// Periodic syncs keep a large file's writeback from stalling the journal's syncs.
constexpr std::uint64_t sync_interval_bytes = 4 << 20;
constexpr std::size_t stream_buffer_bytes = 128 << 10;
constexpr std::size_t min_write_bytes = 1 << 20;

void require_checksum(std::uint64_t checksum, const Extent& extent) {
  if (checksum != extent.checksum)
    throw FormatError(std::format("the filter at offset {} has checksum {:016x}, expected {:016x}",
                                  extent.offset, checksum, extent.checksum));
}

/// Feeds the filter at `extent` to `reader`, and verifies its checksum.
void read_stream(File& file, const Extent& extent, FilterReader& reader) {
  if (extent.size <= stream_buffer_bytes) {
    std::string bytes(extent.size, '\0');
    read_exactly(file, extent.offset, bytes);
    reader.feed(bytes);
  } else {
    for (std::uint64_t offset = extent.offset; !reader.wanted().empty();) {
      const std::span destination = reader.wanted();
      read_exactly(file, offset, destination);
      offset += destination.size();
      reader.received(destination.size());
    }
  }
  require_checksum(reader.checksum(), extent);
}

/// Feeds `import.extent` to `builder`. Format 1 stored one filter file, later formats a backup.
void read_staged_filters(File& file, const Import& import, engine::StagedFilterBuilder& builder) {
  const Extent& extent = import.extent;
  if (!import.bare_name.empty()) {
    builder.begin_filter(import.bare_name, never);
    read_stream(file, extent, builder.get_reader());
    return builder.end_filter();
  }
  engine::BackupReader backup(builder);
  std::string chunk;
  for (std::uint64_t read_size = 0; read_size < extent.size; read_size += chunk.size()) {
    chunk.resize(std::min<std::uint64_t>(extent.size - read_size, 8 * stream_buffer_bytes));
    read_exactly(file, extent.offset + read_size, chunk);
    backup.feed(chunk);
  }
  require_checksum(backup.finish(), extent);
}

}  // namespace

Extent FilterFileWriter::append(FilterWriter& writer) {
  const std::uint64_t start = size();
  for (bool has_more = true; has_more;) {
    has_more = writer.write(buffer_);
    flush_if_full();
  }
  return {number_, start, size() - start, writer.checksum()};
}

Extent FilterFileWriter::append(const engine::StagedFilters& staged_filters) {
  const std::uint64_t start = size();
  engine::BackupWriter backup(buffer_);
  for (const engine::StagedFilter& staged : staged_filters) {
    backup.begin_filter(staged.name, staged.ttl_ms);
    for (FilterWriter writer(staged.entry->filter); backup.write_data_from(writer);)
      flush_if_full();
    flush_if_full();
  }
  const std::uint64_t checksum = backup.finish();
  return {number_, start, size() - start, checksum};
}

/// Writes only complete blocks and bypasses the page cache, which saves most of a snapshot's CPU
/// time.
void FilterFileWriter::flush_if_full() {
  // Lets an event loop on the same core run before this thread's scheduler quantum ends.
  if (size() - size_at_last_yield_ >= stream_buffer_bytes) {
    size_at_last_yield_ = size();
    std::this_thread::yield();
  }
  if (buffer_.size() < min_write_bytes) return;
  const std::size_t aligned_size = buffer_.size() - size() % File::block_size;
  file_->write_through(written_bytes_, std::string_view(buffer_).substr(0, aligned_size));
  written_bytes_ += aligned_size;
  buffer_.erase(0, aligned_size);
  if (written_bytes_ - synced_bytes_ < sync_interval_bytes) return;
  file_->sync();
  synced_bytes_ = written_bytes_;
}

Extent FilterFileWriter::append(std::string_view stream, std::uint64_t checksum) {
  const std::uint64_t start = size();
  buffer_ += stream;
  flush_if_full();
  return {number_, start, stream.size(), checksum};
}

void FilterFileWriter::sync() {
  if (!buffer_.empty()) file_->write(written_bytes_, buffer_);
  written_bytes_ += buffer_.size();
  buffer_.clear();
  file_->sync();
  synced_bytes_ = written_bytes_;
}

engine::EntryPointer read_filter(File& file, const FilterId& id, const Extent& extent) {
  FilterReader reader;
  read_stream(file, extent, reader);
  return std::make_shared<engine::StoredEntry>(id, std::move(reader));
}

void write_import(FileSystem& files, std::uint64_t number, Import& import) {
  assert(import.staged_filters);
  FilterFileWriter file(files, import_files, number);
  import.extent = file.append(*import.staged_filters);
  file.sync();
  files.sync();
}

void read_import(FileSystem& files, Import& import,
                 engine::StagedFilterBuilder::MemoryGate& memory_budget) {
  engine::StagedFilterBuilder builder(import.id, memory_budget);
  read_data_file(files, import_files.format_name(import.extent.file),
                 [&](const std::unique_ptr<File>& file) {
                   read_staged_filters(*file, import, builder);
                   import.staged_filters = builder.finish();
                 });
}

}  // namespace bloomsrv::storage
