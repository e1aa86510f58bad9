#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

namespace bloomsrv::frozen {

/// An unlinked temporary file. Thread-safe. Failures throw std::system_error.
class TemporaryFile {
 public:
  explicit TemporaryFile(std::filesystem::path directory);
  ~TemporaryFile();
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;

  /// Appends `bytes`, and returns their offset in the file.
  std::uint64_t append(std::span<const std::byte> bytes);
  void read(std::uint64_t offset, std::span<std::byte> bytes) const;

 private:
  void throw_if_failed(bool succeeded) const;

  const std::filesystem::path directory_;
  int descriptor_ = -1;
  std::atomic<std::uint64_t> size_ = 0;
};

}  // namespace bloomsrv::frozen
