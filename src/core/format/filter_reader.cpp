#include <cassert>
#include <format>

#include "bloomsrv/filter_file.hpp"
#include "core/filter_impl.hpp"
#include "core/format/file_layout.hpp"
#include "core/item_types/leveled_filter.hpp"

namespace bloomsrv {
namespace {

using namespace file_layout;

/// The kind's version, the settings and the part count. Format 1 lacks the kind's version.
constexpr std::size_t header_size = 2 + settings_size + 4;
constexpr std::size_t header_size_in_format_1 = settings_size_in_format_1 + 4;

std::span<char> get_first_block(std::span<char> payload) {
  return payload.first(std::min<std::size_t>(payload.size(), block_bytes));
}

}  // namespace

FilterReader::FilterReader(std::function<bool(std::uint64_t)> may_allocate)
    : may_allocate_(std::move(may_allocate)) {
  expect_fields(signature_size, &FilterReader::handle_signature);
}

FilterReader FilterInternals::make_reader(FilterReader::MakeLoader make_loader) {
  FilterReader reader;
  reader.make_loader_ = std::move(make_loader);
  return reader;
}

FilterReader::FilterReader(FilterReader&& other) noexcept = default;
FilterReader::~FilterReader() = default;

void FilterReader::expect_bytes(std::span<char> buffer, Handler on_filled) {
  buffer_ = buffer;
  filled_bytes_ = 0;
  on_filled_ = on_filled;
}

void FilterReader::expect_fields(std::size_t size, Handler on_filled) {
  fields_.resize(size);
  expect_bytes(fields_, on_filled);
}

void FilterReader::received(std::size_t size) {
  assert(size <= wanted().size());
  filled_bytes_ += size;
  if (size != 0 && filled_bytes_ == buffer_.size()) (this->*on_filled_)();
}

void FilterReader::feed(std::string_view bytes) {
  while (!bytes.empty()) {
    if (wanted().empty()) throw FormatError("the file has data past its end");
    const std::size_t size = bytes.copy(wanted().data(), wanted().size());
    bytes.remove_prefix(size);
    received(size);
  }
}

/// Verifies the checksum at the end of `buffer_`, and returns the fields that precede it.
std::string_view FilterReader::verify_checksum() {
  ByteReader reader{{buffer_.data(), buffer_.size()}};
  const std::string_view fields = reader.read_bytes(buffer_.size() - checksum_size);
  if (!fields.empty()) checksum_ = compute_checksum(fields, checksum_);
  if (reader.read_value<std::uint64_t>() != checksum_)
    throw FormatError("a checksum does not match");
  return fields;
}

void FilterReader::handle_signature() {
  ByteReader reader{{buffer_.data(), buffer_.size()}};
  version_ = read_signature(reader, format);
  expect_fields((version_ == 1 ? header_size_in_format_1 : header_size) + checksum_size,
                &FilterReader::handle_header);
}

void FilterReader::handle_header() {
  ByteReader reader{verify_checksum()};
  StoredHeader header;
  if (version_ == 1) {
    header.version = 1;
    header.settings = read_format_1_settings(reader);
  } else {
    reader(header.version);
    transfer_settings(reader, header.settings);
  }
  reader(header.part_count);
  const KindInfo& kind = *find_kind(header.settings.kind);
  if (header.version == 0)
    throw FormatError(std::format("version 0 of the kind {} is invalid", kind.name));
  if (header.version > kind.version) {
    throw NewerFormat("version " + std::to_string(header.version) + " of the kind " +
                      std::string(kind.name));
  }
  header.require_memory = [may_allocate = std::move(may_allocate_)](std::uint64_t bytes) {
    if (may_allocate && !may_allocate(bytes)) throw OverBudget();
  };
  settings_ = header.settings;
  remaining_part_count_ = header.part_count;
  if (make_loader_) {
    loader_ = make_loader_(header);
  } else if (item_types::has_levels(header.settings.item_type)) {
    loader_ = item_types::make_leveled_loader(kind, std::move(header));
  } else {
    loader_ = kind.make_loader(std::move(header));
  }
  expect_part();
}

void FilterReader::expect_part() {
  if (remaining_part_count_ == 0) return expect_bytes({}, nullptr);
  --remaining_part_count_;
  expect_fields(loader_->get_descriptor_size() + checksum_size, &FilterReader::handle_descriptor);
}

void FilterReader::handle_descriptor() {
  remaining_payload_ = loader_->begin_part(ByteReader{verify_checksum()});
  expect_block();
}

void FilterReader::expect_block() {
  if (remaining_payload_.empty()) remaining_payload_ = loader_->get_next_payload_buffer();
  if (!remaining_payload_.empty()) return expect_fields(mask_size, &FilterReader::handle_page_mask);
  loader_->end_part();
  expect_part();
}

void FilterReader::handle_page_mask() {
  checksum_ = compute_checksum({buffer_.data(), buffer_.size()}, checksum_);
  ByteReader{{buffer_.data(), buffer_.size()}}(remaining_page_mask_);
  const std::size_t page_count = std::bit_width(remaining_page_mask_);
  if (page_count * page_bytes >= get_first_block(remaining_payload_).size() + page_bytes) {
    throw FormatError(std::format("page mask {:#x} selects pages beyond the end of its layer",
                                  remaining_page_mask_));
  }
  expect_pages();
}

void FilterReader::expect_pages() {
  if (remaining_page_mask_ == 0)
    return expect_fields(checksum_size, &FilterReader::handle_block_end);
  expect_bytes(pop_page_run(remaining_page_mask_, get_first_block(remaining_payload_)),
               &FilterReader::handle_pages);
}

void FilterReader::handle_pages() {
  checksum_ = compute_checksum({buffer_.data(), buffer_.size()}, checksum_);
  loader_->inspect_payload(buffer_);
  expect_pages();
}

void FilterReader::handle_block_end() {
  verify_checksum();
  remaining_payload_ = remaining_payload_.subspan(get_first_block(remaining_payload_).size());
  expect_block();
}

}  // namespace bloomsrv
