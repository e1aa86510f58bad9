#include "core/format/file_encoding.hpp"

#include <cstring>

#include "core/filter_impl.hpp"
#include "core/format/file_layout.hpp"

namespace bloomsrv::file_layout {
namespace {

std::uint64_t compute_page_mask(std::string_view block, bool includes_zero_pages) {
  static constexpr char zeros[page_bytes] = {};
  std::uint64_t mask = 0;
  for (std::size_t page = 0; page * page_bytes < block.size(); ++page) {
    const std::string_view bytes = block.substr(page * page_bytes, page_bytes);
    if (includes_zero_pages || bytes != std::string_view(zeros, bytes.size())) {
      mask |= std::uint64_t{1} << page;
    }
  }
  return mask;
}

}  // namespace

std::string encode_header_fields(const Settings& settings, std::size_t part_count) {
  std::string fields;
  fields.reserve(64);
  ByteWriter writer{fields};
  writer(find_kind(settings.kind)->version);
  transfer_settings(writer, settings);
  writer(static_cast<std::uint32_t>(part_count));
  return fields;
}

void write_header(std::string_view fields, std::uint64_t& checksum, std::string& out) {
  write_signature(out, format);
  write_descriptor(fields, checksum, out);
}

void write_descriptor(std::string_view fields, std::uint64_t& checksum, std::string& out) {
  checksum = compute_checksum(fields, checksum);
  out += fields;
  ByteWriter{out}(checksum);
}

std::size_t begin_block(std::string& out) {
  out.resize(out.size() + mask_size);
  return out.size() - mask_size;
}

void end_block(std::size_t start, bool is_dense, std::uint64_t& checksum, std::string& out) {
  const std::span block = std::span(out).subspan(start + mask_size);
  std::uint64_t mask = compute_page_mask({block.data(), block.size()}, is_dense);
  std::memcpy(&out[start], &mask, mask_size);
  checksum = compute_checksum({&out[start], mask_size}, checksum);
  char* end = block.data();
  while (mask != 0) {
    const std::span run = pop_page_run(mask, block);
    checksum = compute_checksum({run.data(), run.size()}, checksum);
    if (end != run.data()) std::memmove(end, run.data(), run.size());
    end += run.size();
  }
  out.resize(end - out.data());
  ByteWriter{out}(checksum);
}

}  // namespace bloomsrv::file_layout
