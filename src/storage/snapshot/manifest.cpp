#include "storage/snapshot/manifest.hpp"

#include <format>

#include "core/format/bytes.hpp"
#include "operations/claims.hpp"
#include "storage/data_files.hpp"

// manifest := signature section(header) section(item+)* section() section(claim+)*
// section  := size bytes checksum
namespace bloomsrv::storage {
namespace {

/// In version 1, one checksum comes first and covers all the rest.
constexpr Format manifest_format{"BLOOMMAN", 3};
constexpr std::size_t section_bytes = 64 << 10;
const std::string staged_manifest_name = "manifest.new";

template <typename Io, typename Item>
void transfer_item(Io& io, Item& item, std::uint32_t version) {
  io(item.name, item.id, item.extent, item.expires_at);
  if (version >= 3) io(item.flags, item.mutation_count);
}

/// Reads or writes the header fields that all versions have.
template <typename Io, typename Header>
void transfer_version_1_header(Io& io, Header& header) {
  io(header.state.default_seed, header.state.max_memory, header.journal_start.segment,
     header.state.now);
}

void write_clock_state(ByteWriter& writer, const engine::ClockState& clock) {
  engine::serialize_reading(writer, clock.reading);
  writer(clock.date_offset, clock.reboot_count, clock.downtime.has_value());
  if (clock.downtime) writer(clock.downtime->start, clock.downtime->wall_offset);
}

/// Version 1 stores no clock state, and version 2 only the reading.
engine::ClockState read_clock_state(ByteReader& reader, std::uint32_t version, Time now) {
  engine::ClockReading reading{now, {now}};
  if (version >= 2) engine::serialize_reading(reader, reading);
  engine::ClockState clock{reading};
  if (version < 3) return clock;
  const auto read_offset = [&] {
    const auto offset = reader.read_value<Time>();
    if (offset < -max_stored_time || offset > max_stored_time)
      throw FormatError(
          std::format("clock offset {0} is outside [-{1}, {1}]", offset, max_stored_time));
    return offset;
  };
  clock.date_offset = read_offset();
  reader(clock.reboot_count);
  if (reader.read_value<bool>()) {
    clock.downtime = {reader.read_value<Time>(), read_offset()};
    validate_stored_time(clock.downtime->start);
  }
  return clock;
}

void read_items(ByteReader reader, std::uint32_t version,
                const std::function<void(const ManifestItem&)>& on_item) {
  for (ManifestItem item; !reader.remaining.empty(); on_item(item)) {
    transfer_item(reader, item, version);
    if (item.expires_at < 0)
      throw FormatError(std::format("expiry time {} is negative", item.expires_at));
  }
}

void write_claim(ByteWriter writer, const engine::CapturedClaim& claim) {
  std::uint32_t item_count = 0;
  claim.items->for_each_open([&](const Hash&, std::size_t) { ++item_count; });
  writer(claim.filter_id, claim.id, claim.deadline, item_count);
  claim.items->for_each_open([&](const Hash& hash, std::size_t) { writer(hash); });
}

ManifestClaim read_claim(ByteReader& reader) {
  ManifestClaim claim;
  reader(claim.filter_id, claim.id, claim.deadline);
  validate_stored_time(claim.deadline);
  const auto item_count = reader.read_value<std::uint32_t>();
  if (!engine::is_valid_claim_id(claim.id) || item_count > engine::max_items_per_claim) {
    throw FormatError(
        std::format("a claim has an id of {} bytes and {} items", claim.id.size(), item_count));
  }
  claim.hashes.resize(item_count);
  for (Hash& hash : claim.hashes) reader(hash);
  return claim;
}

/// Reads a manifest sequentially, and verifies its checksums.
class ManifestInput {
 public:
  explicit ManifestInput(File& file) : file_(file), remaining_bytes_(file.size()) {}

  /// Returns the next `size` bytes, which are valid until the next call.
  ByteReader read(std::uint64_t size) {
    if (size > remaining_bytes_)
      throw FormatError(
          std::format("truncated file: expected {} bytes, {} remain", size, remaining_bytes_));
    buffer_.resize(size);
    read_exactly(file_, offset_, buffer_);
    offset_ += size;
    remaining_bytes_ -= size;
    return {buffer_};
  }

  ByteReader read_section() {
    const auto size = read(sizeof(std::uint32_t)).read_value<std::uint32_t>();
    ByteReader reader = read(std::uint64_t{size} + sizeof checksum_);
    const std::string_view bytes = reader.read_bytes(size);
    checksum_ = compute_checksum(bytes, checksum_);
    if (reader.read_value<std::uint64_t>() != checksum_) throw FormatError("checksum mismatch");
    return {bytes};
  }

  ByteReader read_rest_of_format_1() {
    ByteReader reader = read(remaining_bytes_);
    const auto checksum = reader.read_value<std::uint64_t>();
    if (checksum != compute_checksum(reader.remaining)) throw FormatError("checksum mismatch");
    return reader;
  }

  [[nodiscard]] bool is_at_end() const { return remaining_bytes_ == 0; }

 private:
  File& file_;
  std::uint64_t offset_ = 0;
  std::uint64_t remaining_bytes_;
  std::uint64_t checksum_ = 0;
  std::string buffer_;
};

}  // namespace

ManifestWriter::ManifestWriter(FileSystem& files, const ManifestHeader& header)
    : files_(files), file_(files.create(staged_manifest_name)) {
  ByteWriter writer{section_};
  transfer_version_1_header(writer, header);
  writer(header.state.rules == Rules::format_1);
  write_clock_state(writer, header.state.clock);
  writer(header.journal_start.offset, header.claim_count);
  write_section();
}

void ManifestWriter::add_item(const ManifestItem& item) {
  ByteWriter writer{section_};
  transfer_item(writer, item, manifest_format.version);
  if (section_.size() >= section_bytes) write_section();
}

void ManifestWriter::write_section() {
  std::string bytes;
  if (size_ == 0) write_signature(bytes, manifest_format);
  checksum_ = compute_checksum(section_, checksum_);
  ByteWriter{bytes}(section_, checksum_);
  file_->write(size_, bytes);
  size_ += bytes.size();
  section_.clear();
}

void ManifestWriter::finish(std::span<const engine::CapturedClaim> claims) {
  if (!section_.empty()) write_section();
  write_section();
  for (const engine::CapturedClaim& claim : claims) {
    write_claim({section_}, claim);
    if (section_.size() >= section_bytes) write_section();
  }
  if (!section_.empty()) write_section();
  file_->sync();
  files_.sync();
}

void ManifestWriter::commit() {
  files_.rename(staged_manifest_name, manifest_name);
  files_.sync();
}

void ManifestWriter::remove_staged(FileSystem& files) { files.remove(staged_manifest_name); }

void read_manifest(FileSystem& files, const std::function<void(const ManifestHeader&)>& on_header,
                   const std::function<void(const ManifestItem&)>& on_item,
                   const std::function<void(const ManifestClaim&)>& on_claim) {
  read_data_file(files, manifest_name, [&](auto file) {
    ManifestInput input(*file);
    ByteReader reader = input.read(signature_size);
    const std::uint32_t version = read_signature(reader, manifest_format);
    const bool is_version_1 = version == 1;
    reader = is_version_1 ? input.read_rest_of_format_1() : input.read_section();
    ManifestHeader header;
    transfer_version_1_header(reader, header);
    engine::CatalogState& state = header.state;
    validate_stored_time(state.now);
    state.rules = is_version_1 || reader.read_value<bool>() ? Rules::format_1 : Rules::current;
    state.clock = read_clock_state(reader, version, state.now);
    // Before version 3 there is no offset, and the replay starts at the first frame.
    header.journal_start.offset =
        version < 3 ? segment_header_size : reader.read_value<std::uint64_t>();
    if (version >= 3) reader(header.claim_count);
    on_header(header);
    if (is_version_1) return read_items(reader, version, on_item);
    while (!(reader = input.read_section()).remaining.empty()) read_items(reader, version, on_item);
    for (std::uint64_t i = 0; i < header.claim_count; ++i) {
      if (reader.remaining.empty()) reader = input.read_section();
      on_claim(read_claim(reader));
    }
    if (!reader.remaining.empty() || !input.is_at_end())
      throw FormatError("unexpected data after the last section");
  });
}

}  // namespace bloomsrv::storage
