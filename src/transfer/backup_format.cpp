#include "transfer/backup_format.hpp"

#include <cstring>
#include <format>
#include <utility>

#include "core/format/file_layout.hpp"
#include "operations/names.hpp"

namespace bloomsrv::engine {
namespace {

using file_layout::checksum_size;

// The type and the size.
constexpr std::size_t frame_header_size = 5;
constexpr std::size_t max_payload =
    BackupReader::max_frame_bytes - frame_header_size - checksum_size;

}  // namespace

enum class BackupWriter::Type : std::uint8_t { filter = 1, write_data, drop_filter, end };

BackupWriter::BackupWriter(std::string& out) : out_(out) { write_signature(out_, backup_format); }

std::size_t BackupWriter::begin_frame(Type type) {
  ByteWriter{out_}(type, std::uint32_t{0});
  return out_.size() - frame_header_size;
}

void BackupWriter::end_frame(std::size_t start) {
  const auto size = static_cast<std::uint32_t>(out_.size() - start - frame_header_size);
  std::memcpy(&out_[start + 1], &size, sizeof size);
  checksum_ = compute_checksum(std::string_view(out_).substr(start), checksum_);
  ByteWriter{out_}(checksum_);
}

void BackupWriter::begin_filter(std::string_view name, Time ttl_ms) {
  const std::size_t start = begin_frame(Type::filter);
  ByteWriter{out_}(name, ttl_ms);
  end_frame(start);
}

void BackupWriter::write_data(std::string_view bytes) {
  for (std::size_t offset = 0; offset < bytes.size(); offset += max_payload) {
    const std::size_t start = begin_frame(Type::write_data);
    out_ += bytes.substr(offset, max_payload);
    end_frame(start);
  }
}

bool BackupWriter::write_data_from(FilterWriter& writer) {
  const std::size_t start = begin_frame(Type::write_data);
  const bool has_more = writer.write(out_);
  end_frame(start);
  return has_more;
}

void BackupWriter::drop_filter() { end_frame(begin_frame(Type::drop_filter)); }

std::uint64_t BackupWriter::finish() {
  end_frame(begin_frame(Type::end));
  return checksum_;
}

std::size_t BackupReader::read(std::string_view bytes) {
  ByteReader input{bytes};
  if (state_ == State::signature) {
    if (bytes.size() < signature_size) return 0;
    if (bytes.starts_with(file_layout::format.magic))
      throw FormatError("it is the export of one filter, and not a backup");
    read_signature(input, backup_format);
    state_ = State::between_filters;
  }
  while (!input.remaining.empty()) {
    if (state_ == State::ended) throw FormatError("it has data after the end frame");
    if (input.remaining.size() < frame_header_size) break;
    ByteReader frame = input;
    const auto type = frame.read_value<BackupWriter::Type>();
    const std::size_t size = frame.read_value<std::uint32_t>();
    if (size > max_payload)
      throw FormatError(std::format("a frame's size is damaged: {} exceeds the maximum of {}", size,
                                    max_payload));
    if (frame.remaining.size() < size + checksum_size) break;
    checksum_ = compute_checksum(input.read_bytes(frame_header_size + size), checksum_);
    if (input.read_value<std::uint64_t>() != checksum_)
      throw FormatError("a checksum does not match");
    process_frame(type, {frame.read_bytes(size)});
  }
  return bytes.size() - input.remaining.size();
}

void BackupReader::feed(std::string_view bytes) {
  pending_bytes_ += bytes;
  pending_bytes_.erase(0, read(pending_bytes_));
}

void BackupReader::process_frame(BackupWriter::Type type, ByteReader payload) {
  using Type = BackupWriter::Type;
  const bool is_in_filter = state_ == State::in_filter;
  if (type == Type::write_data && is_in_filter) return sink_.write_data(payload.remaining);
  state_ = State::between_filters;
  if (type == Type::drop_filter && is_in_filter) return sink_.drop_filter();
  if (type != Type::filter && type != Type::end)
    throw FormatError(std::format("unexpected frame of type {}", std::to_underlying(type)));
  if (is_in_filter) sink_.end_filter();
  state_ = type == Type::end ? State::ended : State::in_filter;
  if (type == Type::end) return;
  const auto name = payload.read_value<std::string_view>();
  const auto ttl_ms = payload.read_value<Time>();
  if (!is_storable_name(name))
    throw FormatError("a filter's name is empty, too long or not printable UTF-8");
  if (ttl_ms != never) validate_stored_time(ttl_ms);
  sink_.begin_filter(name, ttl_ms);
}

std::uint64_t BackupReader::finish() const {
  if (state_ != State::ended) throw FormatError("it is truncated: the end frame is missing");
  return checksum_;
}

}  // namespace bloomsrv::engine
