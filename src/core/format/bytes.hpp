#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include "bloomsrv/filter_file.hpp"

// The encoding primitives of all stored formats.
namespace bloomsrv {

static_assert(std::endian::native == std::endian::little,
              "values are stored as they lie in memory");

/// XXH3-64.
std::uint64_t compute_checksum(std::string_view bytes, std::uint64_t seed = 0);

template <typename T>
concept TriviallySerializable =
    (std::has_unique_object_representations_v<T> && !std::is_same_v<T, std::string_view>) ||
    std::is_floating_point_v<T>;

/// Appends fields. ByteReader has the same call, so one function can describe both directions.
struct ByteWriter {
  template <typename... Fields>
  void operator()(const Fields&... fields) {
    (write_field(fields), ...);
  }

  std::string& out;

 private:
  template <TriviallySerializable T>
  void write_field(const T& value) {
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void write_field(std::string_view text) {
    write_field(static_cast<std::uint32_t>(text.size()));
    out += text;
  }
};

template <typename... Fields>
std::string encode_fields(const Fields&... fields) {
  std::string bytes;
  ByteWriter{bytes}(fields...);
  return bytes;
}

/// Throws FormatError. Out of line, so that ByteReader stays small enough to inline.
[[noreturn]] void throw_truncated_input(std::uint64_t expected_bytes,
                                        std::uint64_t remaining_bytes);

/// Decodes the fields that ByteWriter encodes. Throws FormatError if the input is truncated.
struct ByteReader {
  template <typename... Fields>
  void operator()(Fields&... fields) {
    (read_field(fields), ...);
  }

  template <typename T>
  T read_value() {
    T value{};
    read_field(value);
    return value;
  }

  std::string_view read_bytes(std::uint64_t size) {
    if (size > remaining.size()) throw_truncated_input(size, remaining.size());
    const std::string_view bytes = remaining.substr(0, size);
    remaining.remove_prefix(size);
    return bytes;
  }

  std::string_view remaining;

 private:
  template <TriviallySerializable T>
  void read_field(T& value) {
    std::memcpy(&value, read_bytes(sizeof value).data(), sizeof value);
  }
  void read_field(bool& value) { value = read_value<std::uint8_t>() != 0; }
  void read_field(std::string& text) { text = read_bytes(read_value<std::uint32_t>()); }
  /// `text` points into the input.
  void read_field(std::string_view& text) { text = read_bytes(read_value<std::uint32_t>()); }
};

inline constexpr std::size_t settings_size = 38;
inline constexpr std::size_t settings_size_in_format_1 = 36;

/// Encode or decode Settings. The decoders validate the result, and throw FormatError.
void transfer_settings(ByteWriter& writer, const Settings& settings);
void transfer_settings(ByteReader& reader, Settings& settings);
Settings read_format_1_settings(ByteReader& reader);

/// Small enough that a sum of a few times cannot overflow.
inline constexpr Time max_stored_time = never / 4;

/// Throws FormatError if a decoded timestamp or duration is outside [0, `max_stored_time`].
void validate_stored_time(Time time);

/// One type of file. Each has its own version, and is read in that and all earlier ones.
struct Format {
  std::string_view magic;
  std::uint32_t version;
};

/// Declared here because a backup is the file that is most often mistaken for another type.
inline constexpr std::string_view backup_magic = "BLOOMBAK";

/// Every file starts with its format's eight-byte magic and a version.
inline constexpr std::size_t signature_size = 12;

void write_signature(std::string& out, const Format& format);
/// Returns the file's version. Throws FormatError unless it has the magic of `format` and a
/// supported version.
std::uint32_t read_signature(ByteReader& reader, const Format& format);

}  // namespace bloomsrv
