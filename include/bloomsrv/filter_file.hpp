#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "bloomsrv/filter.hpp"

// One filter as a checksummed stream of bytes. docs/filter-file.md has the layout.
namespace bloomsrv {

class Loader;
class Part;
struct StoredHeader;

/// Input that is corrupt, truncated, of another file type, or from a later release.
struct FormatError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct NewerFormat : FormatError {
  explicit NewerFormat(std::uint32_t version)
      : FormatError("it has format version " + std::to_string(version) +
                    ", which is newer than this release reads") {}
  /// `what` names the feature that this release does not support.
  explicit NewerFormat(const std::string& what)
      : FormatError("it has " + what + ", which is newer than this release reads") {}
};

/// Serializes a filter while other threads keep modifying it, with no second copy. The filter must
/// outlive the writer.
class FilterWriter {
 public:
  struct Options {
    /// If given, the stream is exact, as with the constructor that takes this counter.
    std::atomic<std::size_t>* noted_bits = nullptr;
    /// If `date` is not 0, a window is written in its state at the time `now`, which is stored as
    /// `date`.
    Time now = 0;
    Time date = 0;
    /// Writes pages of zeros too, so that `stream_size` is known beforehand.
    bool is_dense = false;
    /// With `noted_bits`: later adds may appear in the stream where they cannot corrupt it.
    bool allows_later_adds = false;
  };

  /// The stream holds all that the filter holds now, and perhaps bits of later adds. However slowly
  /// it is written, no add waits for it.
  explicit FilterWriter(const Filter& filter);

  /// The stream is the filter exactly as it is now: a mutation records the old values of the bits
  /// that it changes in blocks not yet written, and the writer restores them in its output.
  /// `noted_bits` counts those undo records, of four bytes each, so that the caller can throttle
  /// mutations to bound them.
  FilterWriter(const Filter& filter, std::atomic<std::size_t>& noted_bits);

  FilterWriter(const Filter& filter, const Options& options);

  ~FilterWriter();
  FilterWriter(const FilterWriter&) = delete;
  FilterWriter& operator=(const FilterWriter&) = delete;

  /// Appends the next chunk, of about 256 KiB at most, to `out`. Returns false with the last chunk.
  bool write(std::string& out);

  /// The size of the filter that is being written.
  [[nodiscard]] std::uint64_t size_bytes() const { return size_bytes_; }

  /// For a dense stream: the total number of bytes in its chunks.
  [[nodiscard]] std::uint64_t stream_size() const { return stream_size_; }

  /// Returns the memory that only this writer keeps allocated: its own undo records, and layers
  /// that the filter has dropped. May be called concurrently with `write`.
  [[nodiscard]] std::uint64_t held_bytes() const;

  /// After the last chunk: a checksum of the entire stream.
  [[nodiscard]] std::uint64_t checksum() const { return checksum_; }

 private:
  void write_block(Part& part, std::string& out);

  const Filter& filter_;
  const bool is_dense_;
  std::atomic<std::size_t> own_undo_record_count_ = 0;
  // Empty once it has been written.
  std::string header_;
  std::vector<std::unique_ptr<Part>> parts_;
  std::uint64_t size_bytes_ = 0;
  std::uint64_t stream_size_ = 0;
  std::size_t part_index_ = 0;
  std::uint64_t block_index_ = 0;
  std::uint64_t checksum_ = 0;
};

/// Reads and validates a FilterWriter's stream in chunks of any size, to construct a Filter from.
/// Throws FormatError.
class FilterReader {
 public:
  /// `may_allocate`, if given, is called with each layer's size before its allocation. If it
  /// returns false, the reader throws OverBudget.
  explicit FilterReader(std::function<bool(std::uint64_t bytes)> may_allocate = {});
  FilterReader(FilterReader&& other) noexcept;
  ~FilterReader();

  /// Returns the buffer for the next bytes, which for a layer's bits is their final location. Empty
  /// once the stream is complete.
  [[nodiscard]] std::span<char> wanted() const { return buffer_.subspan(filled_bytes_); }
  /// Reports that `size` bytes were written to the start of `wanted()`.
  void received(std::size_t size);

  /// Copies `bytes` through `wanted` and `received`. Rejects bytes past the end of the stream.
  void feed(std::string_view bytes);

  [[nodiscard]] std::uint64_t checksum() const { return checksum_; }

  /// The filter's settings, once its header has been read.
  [[nodiscard]] const std::optional<Settings>& settings() const { return settings_; }
  /// The version of the stream's format, once its first twelve bytes have been read.
  [[nodiscard]] std::uint32_t version() const { return version_; }

 private:
  friend Filter;
  friend struct FilterInternals;
  using MakeLoader = std::function<std::unique_ptr<Loader>(const StoredHeader&)>;
  using Handler = void (FilterReader::*)();

  /// A state machine: each `expect_` function sets the next buffer to fill, and the `handle_`
  /// function to call once that buffer is full.
  void expect_bytes(std::span<char> buffer, Handler on_filled);
  void expect_fields(std::size_t size, Handler on_filled);
  std::string_view verify_checksum();
  void handle_signature();
  void handle_header();
  void expect_part();
  void handle_descriptor();
  void expect_block();
  void handle_page_mask();
  void expect_pages();
  void handle_pages();
  void handle_block_end();

  std::function<bool(std::uint64_t)> may_allocate_;
  MakeLoader make_loader_;
  std::vector<char> fields_;
  std::span<char> buffer_;
  std::size_t filled_bytes_ = 0;
  Handler on_filled_ = nullptr;
  std::uint64_t checksum_ = 0;

  std::uint32_t version_ = 0;
  std::optional<Settings> settings_;
  std::unique_ptr<Loader> loader_;
  std::uint32_t remaining_part_count_ = 0;
  // The rest of the current part's payload, from the block that is being read.
  std::span<char> remaining_payload_;
  std::uint64_t remaining_page_mask_ = 0;
};

/// Save and load the file that the server exports and imports. Both throw std::system_error, and
/// `load_filter` also FormatError. `save_filter` replaces `path` only once the file is complete.
void save_filter(const Filter& filter, const std::filesystem::path& path);
std::unique_ptr<Filter> load_filter(const std::filesystem::path& path);

}  // namespace bloomsrv
