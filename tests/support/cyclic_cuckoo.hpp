#pragma once

#include <string>
#include <vector>

#include "core/format/bytes.hpp"
#include "core/format/file_encoding.hpp"
#include "core/table/table_stack.hpp"

namespace bloomsrv::testing {

/// Returns the file of a cuckoo set for `item_count` items, at least 100,000, in which 92% of the
/// buckets are filled with one fingerprint. Evicting such an entry leads to one other bucket and
/// back, so most searches for a free slot fail.
inline std::string make_cyclic_cuckoo_file(std::uint64_t item_count) {
  // This rate gives 32-bit slots.
  const Settings settings{
      .item_count = item_count, .false_positive_rate = 1e-8, .kind = Kind::cuckoo};
  const table::Geometry geometry =
      table::plan_table(item_count, settings.target_rate() * table::get_first_rate_share(settings),
                        0)
          .value();
  constexpr std::uint32_t fingerprint = 7;
  const table::Table<0> layout(geometry);
  std::vector<std::uint32_t> slots(geometry.get_size_bytes() / sizeof fingerprint);
  for (std::uint64_t left = 0; left < geometry.bucket_count * 92 / 100; ++left) {
    for (const std::uint64_t bucket : {left, layout.locate(left, fingerprint).right})
      std::fill_n(&slots[bucket * table::slots_per_bucket], table::slots_per_bucket, fingerprint);
  }

  std::string file;
  std::uint64_t checksum = 0;
  const std::string zero_count = encode_fields(std::uint64_t{0});
  std::atomic<std::size_t> undo_bytes = 0;
  file_layout::write_header(file_layout::encode_header_fields(settings, 3), checksum, file);
  file_layout::write_descriptor(zero_count, checksum, file);
  file_layout::write_descriptor(layout.make_part(undo_bytes)->descriptor, checksum, file);
  const std::string_view payload(reinterpret_cast<const char*>(slots.data()),
                                 geometry.get_size_bytes());
  for (std::size_t offset = 0; offset < payload.size(); offset += block_bytes) {
    const std::size_t start = file_layout::begin_block(file);
    file += payload.substr(offset, block_bytes);
    file_layout::end_block(start, false, checksum, file);
  }
  file_layout::write_descriptor(zero_count, checksum, file);
  return file;
}

}  // namespace bloomsrv::testing
