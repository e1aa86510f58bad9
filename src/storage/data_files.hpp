#pragma once

#include <cstdint>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>

#include "bloomsrv/filter_file.hpp"
#include "storage/file_system.hpp"

// The file names of a data directory, and helpers that add a file's path to read errors.
namespace bloomsrv::storage {

inline const std::string manifest_name = "manifest";

/// Files whose names are `prefix` and a number. No file name contains user input.
struct FileSeries {
  std::string_view prefix;

  [[nodiscard]] std::string format_name(std::uint64_t number) const;
  /// Returns the numbers of this series' files that exist in `files`.
  [[nodiscard]] std::set<std::uint64_t> list_numbers(FileSystem& files) const;
};

inline constexpr FileSeries journal_files{"journal-"};
inline constexpr FileSeries filter_files{"filters-"};
inline constexpr FileSeries import_files{"import-"};

/// Returns an exception whose message has the path of `name`, `error`, and advice for recovery.
std::runtime_error make_unusable_file_error(const FileSystem& files, const std::string& name,
                                            const FormatError& error);

/// Returns `read()`. Rethrows a FormatError or ENOENT as `make_unusable_file_error` for `name`.
template <typename Read>
auto run_with_file_context(const FileSystem& files, const std::string& name, Read read) {
  try {
    return read();
  } catch (const FormatError& error) {
    throw make_unusable_file_error(files, name, error);
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::no_such_file_or_directory) throw;
    throw make_unusable_file_error(files, name, FormatError("file not found"));
  }
}

/// Opens `name` and returns `read(file)`. Throws as `run_with_file_context` does.
template <typename Read>
auto read_data_file(FileSystem& files, const std::string& name, Read read) {
  return run_with_file_context(files, name, [&] { return read(files.open(name)); });
}

/// Fills `bytes` from `offset`. Throws FormatError if the file ends first.
void read_exactly(File& file, std::uint64_t offset, std::span<char> bytes);

}  // namespace bloomsrv::storage
