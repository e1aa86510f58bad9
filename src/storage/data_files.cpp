#include "storage/data_files.hpp"

#include <format>

#include "util/text.hpp"

namespace bloomsrv::storage {

std::string FileSeries::format_name(std::uint64_t number) const {
  return std::format("{}{:010}", prefix, number);
}

std::set<std::uint64_t> FileSeries::list_numbers(FileSystem& files) const {
  std::set<std::uint64_t> file_numbers;
  for (const std::string& file : files.list()) {
    if (!file.starts_with(prefix)) continue;
    const std::optional number = try_parse_number<std::uint64_t>(file.substr(prefix.size()));
    if (number && file == format_name(*number)) file_numbers.insert(*number);
  }
  return file_numbers;
}

std::runtime_error make_unusable_file_error(const FileSystem& files, const std::string& name,
                                            const FormatError& error) {
  const char* const advice =
      dynamic_cast<const NewerFormat*>(&error) != nullptr
          ? "Run the release that wrote it, or a later one"
          : "Restore the data directory from a backup, or move it aside to start with no filters";
  return std::runtime_error(
      std::format("cannot use {}: {}. {}.", files.get_path(name), error.what(), advice));
}

void read_exactly(File& file, std::uint64_t offset, std::span<char> bytes) {
  const std::size_t read_size = file.read(offset, bytes);
  if (read_size == bytes.size()) return;
  throw FormatError(std::format("truncated file: expected {} bytes at offset {}, {} remain",
                                bytes.size(), offset, read_size));
}

}  // namespace bloomsrv::storage
