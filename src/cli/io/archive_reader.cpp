#include "cli/io/archive_reader.hpp"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <format>
#include <utility>

#include "core/format/bytes.hpp"

namespace bloomsrv::cli {
namespace {

constexpr std::int64_t tar_block_size = 512;
// A zip's end records, with a comment of the maximum length, fit in this.
constexpr std::size_t zip_tail_size = 66 << 10;

void enable_container_formats(archive* reader) {
  archive_read_support_format_zip_streamable(reader);
  archive_read_support_format_tar(reader);
  archive_read_support_format_raw(reader);
  archive_read_support_format_empty(reader);
  // By default the first end marker ends the input, and any member after it is dropped.
  archive_read_set_format_option(reader, "tar", "read_concatenated_archives", "1");
}

bool is_office_document_member(std::string_view path) {
  return path == "[Content_Types].xml" || path == "mimetype" || path.starts_with("xl/") ||
         path.starts_with("docProps/") || path == "_rels/.rels";
}

/// Finder's settings, and the AppleDouble files that hold another file's extended attributes.
bool is_macos_metadata(std::string_view path) {
  const std::string_view file_name = path.substr(path.rfind('/') + 1);
  return path.starts_with("__MACOSX/") || file_name == ".DS_Store" || file_name.starts_with("._");
}

/// What a zip's end record states about its central directory.
struct ZipDirectory {
  /// The offset in the tail of the end record, which directly follows the directory.
  std::size_t tail_offset;
  std::uint64_t entry_count;
  std::uint64_t end_offset;
};

/// Reads the fields that the zip and zip64 end records share, `field_offset` bytes into it.
template <typename Count, typename Offset>
ZipDirectory read_zip_end_record(std::string_view tail, std::size_t index,
                                 std::size_t field_offset) {
  ByteReader reader{tail.substr(index)};
  reader.read_bytes(field_offset);
  const auto entry_count = reader.read_value<Count>();
  const std::uint64_t size = reader.read_value<Offset>();
  return {index, entry_count, size + reader.read_value<Offset>()};
}

/// The layouts are in sections 4.3.14 to 4.3.16 of PKWARE's APPNOTE.TXT.
ZipDirectory find_zip_directory(std::string_view tail) {
  constexpr std::size_t record_size = 22;
  constexpr std::size_t zip64_locator_size = 20;
  const std::size_t index = tail.size() < record_size
                                ? std::string_view::npos
                                : tail.rfind("PK\5\6", tail.size() - record_size);
  if (index == std::string_view::npos) throw DamagedArchive("the zip has no end record");
  if (index >= zip64_locator_size &&
      tail.substr(index - zip64_locator_size).starts_with("PK\6\7")) {
    const std::size_t zip64_index = tail.rfind("PK\6\6", index);
    if (zip64_index == std::string_view::npos) throw DamagedArchive("the zip has no zip64 record");
    return read_zip_end_record<std::uint64_t, std::uint64_t>(tail, zip64_index, 32);
  }
  return read_zip_end_record<std::uint16_t, std::uint32_t>(tail, index, 10);
}

}  // namespace

ArchiveReader::ArchiveReader(ByteSource source)
    : source_(std::move(source)),
      stream_([this](std::span<char> buffer) { return read_source(buffer); },
              enable_container_formats) {}

std::size_t ArchiveReader::read_source(std::span<char> buffer) {
  const std::string_view bytes(buffer.data(), source_(buffer));
  source_size_ += bytes.size();
  const std::string_view suffix =
      bytes.substr(bytes.size() - std::min(bytes.size(), zip_tail_size));
  tail_.erase(0, tail_.size() - std::min(tail_.size(), zip_tail_size - suffix.size()));
  tail_ += suffix;
  return bytes.size();
}

bool ArchiveReader::open_next_member() {
  while (archive_entry* const entry = stream_.read_header()) {
    ++entry_count_;
    const char* const raw_path = archive_entry_pathname(entry);
    const std::string_view path = raw_path != nullptr ? raw_path : "";
    if (is_office_document_member(path))
      throw std::runtime_error("the file is a spreadsheet or another document; save it as CSV");
    if (archive_entry_filetype(entry) == AE_IFREG && !is_macos_metadata(path)) return true;
  }
  verify_end();
  return false;
}

void ArchiveReader::verify_end() {
  // A decompressor verifies its checksum only at the end of its input.
  stream_.drain_source();
  archive* const handle = stream_.get_handle();
  const int format = archive_format(handle) & ARCHIVE_FORMAT_BASE_MASK;
  if (format == ARCHIVE_FORMAT_ZIP) verify_zip_directory();
  if (format == ARCHIVE_FORMAT_TAR &&
      archive_filter_bytes(handle, 0) - archive_read_header_position(handle) < tar_block_size) {
    throw DamagedArchive("the tar archive has no end marker");
  }
}

/// libarchive's streaming reader skips an entry whose signature is damaged, and stops at the first
/// central directory. The comparisons are modular because some writers let these fields overflow.
void ArchiveReader::verify_zip_directory() const {
  const ZipDirectory directory = find_zip_directory(tail_);
  if (static_cast<std::uint16_t>(directory.entry_count - entry_count_) != 0) {
    throw DamagedArchive(std::format("the zip's directory lists {} entries, but {} were found",
                                     directory.entry_count, entry_count_));
  }
  const std::uint64_t record_offset = source_size_ - tail_.size() + directory.tail_offset;
  if (static_cast<std::uint32_t>(directory.end_offset - record_offset) != 0) {
    throw DamagedArchive(std::format("the zip's directory ends at offset {}, expected {}",
                                     record_offset, directory.end_offset));
  }
}

}  // namespace bloomsrv::cli
