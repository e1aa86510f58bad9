#pragma once

#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>

namespace bloomsrv {

/// A temporary file that atomically replaces `path` once it is complete and synced. Initially only
/// its owner may read it. Calls throw std::system_error.
class ReplacementFile {
 public:
  explicit ReplacementFile(std::filesystem::path path);
  ~ReplacementFile();
  ReplacementFile(const ReplacementFile&) = delete;
  ReplacementFile& operator=(const ReplacementFile&) = delete;

  void write(std::string_view bytes);
  void set_permissions(std::filesystem::perms permissions);
  /// Syncs the file, renames it to `path`, and syncs the directory.
  void commit();

 private:
  void throw_if_failed(bool succeeded) const;

  const std::filesystem::path path_;
  // Empty after `commit`.
  std::string temporary_path_;
  std::FILE* file_ = nullptr;
  std::size_t unflushed_bytes_ = 0;
};

}  // namespace bloomsrv
