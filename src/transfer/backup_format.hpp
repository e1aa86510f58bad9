#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/format/bytes.hpp"

// Several filters, with their names and expiry, as one checksummed stream:
//
//   backup := signature (filter data* drop?)* end
//   frame  := type size payload checksum
//
// The payloads of a filter's data frames, joined, are its filter file.
namespace bloomsrv::engine {

inline constexpr Format backup_format{backup_magic, 1};

/// Receives filters one after another. The caller finishes each with `end_filter` or `drop_filter`.
class FilterSink {
 public:
  virtual ~FilterSink() = default;
  /// `ttl_ms` is the time that the filter has left, or `never`.
  virtual void begin_filter(std::string_view name, Time ttl_ms) = 0;
  /// Receives the next bytes of the current filter's file.
  virtual void write_data(std::string_view bytes) = 0;
  virtual void end_filter() = 0;
  /// Discards the current filter, which could not be read completely. It may be sent again.
  virtual void drop_filter() = 0;
};

/// Appends a backup to `out`, which the caller may empty at any time.
class BackupWriter final : public FilterSink {
 public:
  explicit BackupWriter(std::string& out);

  void begin_filter(std::string_view name, Time ttl_ms) override;
  void write_data(std::string_view bytes) override;
  void end_filter() override {}
  void drop_filter() override;

  /// Writes the next chunk of `writer` as data. Returns false if that was the last.
  bool write_data_from(FilterWriter& writer);
  /// Ends the backup, and returns its checksum.
  std::uint64_t finish();

 private:
  enum class Type : std::uint8_t;
  friend class BackupReader;

  std::size_t begin_frame(Type type);
  void end_frame(std::size_t start);

  std::string& out_;
  std::uint64_t checksum_ = 0;
};

/// Passes a backup's filters to a sink, and no byte before its checksum is verified. All calls
/// throw FormatError.
class BackupReader {
 public:
  static constexpr std::size_t max_frame_bytes = (512 << 10) + 13;

  explicit BackupReader(FilterSink& sink) : sink_(sink) {}

  /// Processes the complete frames in `bytes`, and returns their size. The caller must pass the
  /// remaining bytes again.
  std::size_t read(std::string_view bytes);
  /// Like `read`, but buffers the remaining bytes itself.
  void feed(std::string_view bytes);
  /// Call at the end of the input. Returns the backup's checksum.
  [[nodiscard]] std::uint64_t finish() const;

 private:
  void process_frame(BackupWriter::Type type, ByteReader payload);

  FilterSink& sink_;
  enum class State { signature, between_filters, in_filter, ended } state_ = State::signature;
  std::uint64_t checksum_ = 0;
  std::string pending_bytes_;
};

}  // namespace bloomsrv::engine
