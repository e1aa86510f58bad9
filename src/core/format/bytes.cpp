#include "core/format/bytes.hpp"

#include <format>
#include <utility>

#include "core/filter_impl.hpp"

namespace bloomsrv {
namespace {

enum SettingsFlags : std::uint8_t { counting_flag = 1, no_renew_flag = 2, murmur_flag = 4 };
// The item type is in the bits above the flags.
constexpr int item_type_shift = 3;

template <typename Io, typename SettingsRef>
void transfer_numeric_settings(Io& io, SettingsRef& settings) {
  io(settings.item_count, settings.false_positive_rate, settings.hash_count, settings.expansion,
     settings.seed, settings.window_seconds);
}

void validate_stored_settings(const Settings& settings) try {
  settings.validate();
} catch (const std::invalid_argument& error) {
  throw FormatError(std::string("invalid settings: ") + error.what());
}

}  // namespace

void throw_truncated_input(std::uint64_t expected_bytes, std::uint64_t remaining_bytes) {
  throw FormatError(std::format("the input is truncated: expected {} bytes, {} remain",
                                expected_bytes, remaining_bytes));
}

void validate_stored_time(Time time) {
  if (time < 0 || time > max_stored_time)
    throw FormatError(std::format("time {} is outside [0, {}]", time, max_stored_time));
}

void transfer_settings(ByteWriter& writer, const Settings& settings) {
  const int flags = (settings.counting ? counting_flag : 0) | (settings.renew ? 0 : no_renew_flag) |
                    (settings.hash_function == HashFunction::murmur ? murmur_flag : 0) |
                    std::to_underlying(settings.item_type) << item_type_shift;
  writer(settings.resolved_kind(), static_cast<std::uint8_t>(flags));
  transfer_numeric_settings(writer, settings);
}

void transfer_settings(ByteReader& reader, Settings& settings) {
  reader(settings.kind);
  if (find_kind(settings.kind) == nullptr) throw NewerFormat("a kind of filter");
  const auto flags = reader.read_value<std::uint8_t>();
  settings.item_type = static_cast<ItemType>(flags >> item_type_shift);
  if (settings.item_type > ItemType::ip) throw NewerFormat("a setting");
  settings.counting = (flags & counting_flag) != 0;
  settings.renew = (flags & no_renew_flag) == 0;
  settings.hash_function = (flags & murmur_flag) != 0 ? HashFunction::murmur : HashFunction::xxh3;
  transfer_numeric_settings(reader, settings);
  validate_stored_settings(settings);
  settings = settings.resolved();
}

Settings read_format_1_settings(ByteReader& reader) {
  Settings settings;
  transfer_numeric_settings(reader, settings);
  settings.kind = settings.resolved_kind();
  validate_stored_settings(settings);
  return settings;
}

void write_signature(std::string& out, const Format& format) {
  out += format.magic;
  ByteWriter{out}(format.version);
}

std::uint32_t read_signature(ByteReader& reader, const Format& format) {
  if (const std::string_view magic = reader.read_bytes(format.magic.size());
      magic != format.magic) {
    if (magic == backup_magic)
      throw FormatError("the file is a backup of several filters, which bloomsrv copy restores");
    throw FormatError(
        std::format("the signature {} is missing, so the input is damaged or another type of file",
                    format.magic));
  }
  const auto version = reader.read_value<std::uint32_t>();
  if (version > format.version) throw NewerFormat(version);
  if (version == 0) throw FormatError("format version 0 is invalid");
  return version;
}

}  // namespace bloomsrv
