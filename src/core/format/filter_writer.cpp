#include "bloomsrv/filter_file.hpp"
#include "core/filter_impl.hpp"
#include "core/format/file_encoding.hpp"
#include "core/format/file_layout.hpp"

namespace bloomsrv {

using namespace file_layout;

FilterWriter::FilterWriter(const Filter& filter) : FilterWriter(filter, Options{}) {}

FilterWriter::FilterWriter(const Filter& filter, std::atomic<std::size_t>& noted_bits)
    : FilterWriter(filter, Options{.noted_bits = &noted_bits}) {}

FilterWriter::FilterWriter(const Filter& filter, const Options& options)
    : filter_(filter), is_dense_(options.is_dense) {
  const bool has_counter = options.noted_bits != nullptr;
  const std::lock_guard lock(filter.mutex_);
  // If anything below throws, the parts are destroyed under the lock.
  Parts parts = filter.impl_->serialize({has_counter && !options.allows_later_adds,
                                         has_counter ? *options.noted_bits : own_undo_record_count_,
                                         options.now, options.date});
  header_ = encode_header_fields(filter.settings(), parts.size());
  parts_ = std::move(parts);
  stream_size_ = signature_size + header_.size() + checksum_size;
  for (const auto& part : parts_) {
    size_bytes_ += part->size;
    stream_size_ += part->descriptor.size() + checksum_size +
                    count_blocks(part->size) * (mask_size + checksum_size) +
                    (part->is_zero() ? 0 : part->size);
  }
}

FilterWriter::~FilterWriter() {
  const std::lock_guard lock(filter_.mutex_);
  parts_.clear();
}

std::uint64_t FilterWriter::held_bytes() const {
  std::uint64_t bytes = 4 * own_undo_record_count_;
  const std::shared_lock lock(filter_.mutex_);
  for (const auto& part : parts_) bytes += part->is_orphaned() ? part->size : 0;
  return bytes;
}

bool FilterWriter::write(std::string& out) {
  if (!header_.empty()) {
    write_header(header_, checksum_, out);
    header_.clear();
  }
  if (parts_.empty()) return false;
  Part& part = *parts_[part_index_];
  if (block_index_ == 0) write_descriptor(part.descriptor, checksum_, out);
  if (part.size != 0) write_block(part, out);
  if (++block_index_ < count_blocks(part.size)) return true;
  block_index_ = 0;
  return ++part_index_ < parts_.size();
}

void FilterWriter::write_block(Part& part, std::string& out) {
  const std::size_t start = begin_block(out);
  if (!part.is_zero()) {
    out.reserve(out.size() + std::min(block_bytes, part.size) + checksum_size);
    const std::shared_lock lock(filter_.mutex_);
    part.append_block(block_index_, out);
  }
  end_block(start, is_dense_, checksum_, out);
}

}  // namespace bloomsrv
