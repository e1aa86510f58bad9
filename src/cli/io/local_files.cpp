#include "cli/io/local_files.hpp"

#include <sys/stat.h>

#include <format>
#include <fstream>

#include "bloomsrv/filter_file.hpp"
#include "util/replacement_file.hpp"

namespace bloomsrv::cli {

namespace fs = std::filesystem;

fs::path resolve_path(const fs::path& path) { return fs::weakly_canonical(fs::absolute(path)); }

void read_with_error_context(const fs::path& path, std::string_view file_type,
                             const std::function<void()>& read) try {
  read();
} catch (const FormatError& error) {
  throw std::runtime_error(
      std::format("{} is not a valid {}: {}", path.string(), file_type, error.what()));
}

std::unique_ptr<Filter> read_filter_file(const fs::path& path) {
  std::unique_ptr<Filter> filter;
  read_with_error_context(path, "filter file", [&] { filter = load_filter(path); });
  return filter;
}

Settings read_filter_settings(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::system_error(errno, std::generic_category(), path);
  FilterReader reader;
  read_with_error_context(path, "filter file", [&] {
    while (!reader.settings()) {
      const std::span buffer = reader.wanted();
      if (!file.read(buffer.data(), std::ssize(buffer)))
        throw FormatError("the header is truncated");
      reader.received(buffer.size());
    }
  });
  return reader.settings().value();
}

void write_filter_file(const fs::path& path, const ChunkProducer& produce_chunk) {
  const mode_t mask = umask(0);
  umask(mask);
  const fs::perms old_permissions = fs::status(path).permissions();
  ReplacementFile file(path);
  for_each_chunk(produce_chunk, [&](std::string_view chunk) { file.write(chunk); });
  file.set_permissions(old_permissions != fs::perms::unknown
                           ? old_permissions
                           : static_cast<fs::perms>(0666 & ~mask));
  file.commit();
}

}  // namespace bloomsrv::cli
