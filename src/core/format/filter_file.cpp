#include "bloomsrv/filter_file.hpp"

#include <cstdio>
#include <system_error>

#include "core/format/file_chunks.hpp"

namespace bloomsrv {
namespace {

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

void check_file_operation(bool succeeded, const std::filesystem::path& path) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), path);
}

}  // namespace

void save_filter(const Filter& filter, const std::filesystem::path& path) {
  save_chunks(path, make_chunk_producer(filter));
}

std::unique_ptr<Filter> load_filter(const std::filesystem::path& path) {
  const std::unique_ptr<std::FILE, FileCloser> file(std::fopen(path.c_str(), "rbe"));
  check_file_operation(file != nullptr, path);
  FilterReader reader;
  std::string chunk(256 << 10, '\0');
  while (const std::size_t size = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
    reader.feed({chunk.data(), size});
  }
  check_file_operation(std::ferror(file.get()) == 0, path);
  return std::make_unique<Filter>(std::move(reader));
}

}  // namespace bloomsrv
