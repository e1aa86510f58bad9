#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "bloomsrv/filter.hpp"
#include "core/format/file_chunks.hpp"

// Reading and writing local filter files and backups. Error messages include the path.
namespace bloomsrv::cli {

/// Returns the absolute path with symbolic links resolved, so that a save replaces the file and not
/// a link to it.
std::filesystem::path resolve_path(const std::filesystem::path& path);

/// Calls `read`, and rethrows a FormatError as a std::runtime_error that names `path` and
/// `file_type`.
void read_with_error_context(const std::filesystem::path& path, std::string_view file_type,
                             const std::function<void()>& read);

std::unique_ptr<Filter> read_filter_file(const std::filesystem::path& path);
/// Reads only the file's header.
Settings read_filter_settings(const std::filesystem::path& path);
/// Replaces `path` atomically. An existing file keeps its permissions, and a new one gets 0666
/// minus the umask.
void write_filter_file(const std::filesystem::path& path, const ChunkProducer& produce_chunk);

}  // namespace bloomsrv::cli
