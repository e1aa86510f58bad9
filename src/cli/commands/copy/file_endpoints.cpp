#include <algorithm>
#include <filesystem>
#include <format>
#include <fstream>

#include "cli/commands/copy/endpoints.hpp"
#include "cli/io/file_lock.hpp"
#include "cli/io/interruption.hpp"
#include "cli/io/local_files.hpp"
#include "core/format/file_layout.hpp"
#include "items/decoder.hpp"
#include "operations/names.hpp"
#include "util/replacement_file.hpp"

namespace bloomsrv::cli {
namespace {

namespace fs = std::filesystem;
using engine::FilterSink;

/// Forwards the filters whose keys match a pattern.
class PatternSink final : public FilterSink {
 public:
  PatternSink(std::string_view pattern, FilterSink& next) : pattern_(pattern), next_(next) {}

  void begin_filter(std::string_view name, Time ttl_ms) override {
    is_matched_ = engine::matches_pattern(pattern_, engine::name_to_key(name));
    if (is_matched_) next_.begin_filter(name, ttl_ms);
  }
  void write_data(std::string_view bytes) override {
    if (is_matched_) next_.write_data(bytes);
  }
  void end_filter() override {
    if (is_matched_) next_.end_filter();
  }
  void drop_filter() override {
    if (is_matched_) next_.drop_filter();
  }

 private:
  const std::string_view pattern_;
  FilterSink& next_;
  bool is_matched_ = false;
};

struct NameCollector final : FilterSink {
  void begin_filter(std::string_view name, Time) override { names.emplace_back(name); }
  void write_data(std::string_view) override {}
  void end_filter() override {}
  void drop_filter() override { names.pop_back(); }

  std::vector<std::string> names;
};

/// Builds each filter in memory, which validates all of it, and keeps the last.
class FilterBuilder : public CopyDestination {
 public:
  void prepare(CopySource&) override {}
  void begin_filter(std::string_view, Time) override {
    filter_.reset();
    reader_.emplace();
  }
  void write_data(std::string_view bytes) override { reader_->feed(bytes); }
  void end_filter() override { filter_ = std::make_unique<Filter>(std::move(*reader_)); }
  void drop_filter() override { reader_.reset(); }
  void finish() override {}

 protected:
  std::unique_ptr<Filter> filter_;

 private:
  std::optional<FilterReader> reader_;
};

struct FilterCounter final : FilterBuilder {
  void end_filter() override {
    FilterBuilder::end_filter();
    ++filter_count;
    size_bytes += filter_->stats().size_bytes;
  }

  std::uint64_t filter_count = 0;
  std::uint64_t size_bytes = 0;
};

void reject_special_file(const std::string& path) {
  if (fs::exists(path) && !fs::is_regular_file(path))
    throw std::runtime_error(path + " is not a regular file");
}

/// Reads a backup file or a filter file.
class FileSource final : public CopySource {
 public:
  FileSource(std::string path, std::string pattern)
      : path_(std::move(path)), pattern_(std::move(pattern)) {
    // The file is read more than once, so it cannot be a pipe.
    reject_special_file(path_);
    std::string magic_bytes(items::magic_size, '\0');
    magic_bytes.resize(open_stream().read(magic_bytes.data(), std::ssize(magic_bytes)).gcount());
    is_single_filter_ = magic_bytes.starts_with(file_layout::format.magic);
    if (items::is_gzip(magic_bytes) || !items::detect_archive_format(magic_bytes).empty())
      throw std::runtime_error(path_ + " is compressed; decompress it first");
    if (is_single_filter_ && pattern_ != "*")
      throw std::invalid_argument(
          "--match selects among a backup's filters, and FROM is one filter");
  }

  [[nodiscard]] bool is_single_filter() const override { return is_single_filter_; }

  std::vector<std::string> list_names() override {
    if (is_single_filter_) return {get_filter_name()};
    if (!names_) {
      NameCollector collector;
      read_backup(collector);
      names_ = std::move(collector.names);
      std::ranges::sort(*names_);
    }
    return *names_;
  }

  void verify_integrity() override { static_cast<void>(list_names()); }

  void send_filters(FilterSink& sink) override {
    if (!is_single_filter_) return read_backup(sink);
    read_with_error_context(path_, "filter file", [&] {
      sink.begin_filter(get_filter_name(), never);
      read_chunks([&](std::string_view bytes) {
        sink.write_data(bytes);
        return bytes.size();
      });
      sink.end_filter();
    });
  }

 private:
  [[nodiscard]] std::string get_filter_name() const {
    return engine::key_to_name(fs::path(path_).stem().string());
  }

  [[nodiscard]] std::ifstream open_stream() const {
    std::ifstream file(path_, std::ios::binary);
    if (!file) throw std::system_error(errno, std::generic_category(), path_);
    return file;
  }

  /// Passes the file to `consume`, which returns the number of bytes that it consumed. The
  /// remainder is passed again with the next chunk.
  void read_chunks(const std::function<std::size_t(std::string_view)>& consume) const {
    std::ifstream file = open_stream();
    std::string buffer(2 * engine::BackupReader::max_frame_bytes, '\0');
    for (std::size_t unconsumed_size = 0; file;) {
      throw_if_interrupted();
      const std::size_t size =
          unconsumed_size + file.read(&buffer[unconsumed_size],
                                      static_cast<std::streamsize>(buffer.size() - unconsumed_size))
                                .gcount();
      if (file.bad()) throw std::system_error(errno, std::generic_category(), path_);
      const std::size_t consumed_size = consume({buffer.data(), size});
      unconsumed_size = size - consumed_size;
      std::memmove(buffer.data(), &buffer[consumed_size], unconsumed_size);
    }
  }

  void read_backup(FilterSink& sink) const {
    PatternSink pattern_sink(pattern_, sink);
    read_with_error_context(path_, "backup", [&] {
      engine::BackupReader backup(pattern_sink);
      read_chunks([&](std::string_view bytes) { return backup.read(bytes); });
      static_cast<void>(backup.finish());
    });
  }

  const std::string path_;
  const std::string pattern_;
  bool is_single_filter_ = false;
  std::optional<std::vector<std::string>> names_;
};

/// What a file that is about to be overwritten contains.
struct OldFile {
  enum class Format : std::uint8_t { empty, backup, filter, unreadable };

  Format format = Format::empty;
  std::uint64_t filter_count = 0;
  /// Set only for a filter file.
  std::uint64_t item_count = 0;
};

OldFile inspect_old_file(const fs::path& path) try {
  if (!fs::exists(path) || fs::is_empty(path)) return {};
  FileSource source(path, "*");
  if (!source.is_single_filter()) return {OldFile::Format::backup, source.list_names().size()};
  return {OldFile::Format::filter, 1, read_filter_file(path)->stats().inserted};
} catch (const Interrupted&) {
  throw;
} catch (const std::runtime_error&) {
  return {OldFile::Format::unreadable};
}

[[noreturn]] void reject_overwrite(const fs::path& path, std::string_view reason) {
  throw std::runtime_error(
      std::format("{} was not replaced: {}; --force overwrites it", path.string(), reason));
}

/// Throws if `new_count` is 0 and `old_count` is not, or is under a tenth of 1,000 or more.
void check_shrinkage(const fs::path& path, std::uint64_t old_count, std::uint64_t new_count,
                     std::string_view unit) {
  if ((new_count == 0 && old_count != 0) || (old_count >= 1000 && 10 * new_count < old_count)) {
    reject_overwrite(path,
                     std::format("it has {} {}, and the copy has {}", old_count, unit, new_count));
  }
}

/// Writes a backup file, which replaces `path` atomically in `finish`.
class BackupFileDestination final : public CopyDestination {
 public:
  BackupFileDestination(fs::path path, const CopyOptions& options,
                        const OmissionLog& source_omissions)
      : path_(std::move(path)), options_(options), source_omissions_(source_omissions) {
    if (!options.dry_run) file_.emplace(path_);
  }

  void prepare(CopySource&) override {}
  void begin_filter(std::string_view name, Time ttl_ms) override {
    name_ = name;
    writer_.begin_filter(name, ttl_ms);
  }
  void write_data(std::string_view bytes) override {
    writer_.write_data(bytes);
    flush_buffer();
  }
  void end_filter() override {
    ++filter_count_;
    if (options_.dry_run) report_dry_run(name_, false, options_.if_present);
  }
  void drop_filter() override { writer_.drop_filter(); }
  void finish() override {
    if (!options_.force) check_overwrite();
    writer_.finish();
    flush_buffer();
    if (file_) file_->commit();
  }

 private:
  void check_overwrite() const {
    const OldFile old_file = inspect_old_file(path_);
    if (old_file.filter_count == 0 && old_file.format != OldFile::Format::unreadable) return;
    if (source_omissions_.failed_count != 0) {
      reject_overwrite(path_, std::format("the copy lacks {} filters that could not be read",
                                          source_omissions_.failed_count));
    }
    check_shrinkage(path_, old_file.filter_count, filter_count_, "filters");
    if (filter_count_ == 0) reject_overwrite(path_, "it is not empty, and the copy has 0 filters");
  }

  void flush_buffer() {
    if (file_) file_->write(write_buffer_);
    write_buffer_.clear();
  }

  const fs::path path_;
  const CopyOptions options_;
  const OmissionLog& source_omissions_;
  // Unset in a dry run.
  std::optional<ReplacementFile> file_;
  std::string name_;
  std::uint64_t filter_count_ = 0;
  std::string write_buffer_;
  engine::BackupWriter writer_{write_buffer_};
};

/// Writes one filter file. The filter is held in memory until `finish`.
class FilterFileDestination final : public FilterBuilder {
 public:
  FilterFileDestination(fs::path path, const CopyOptions& options)
      : path_(std::move(path)), options_(options) {
    if (!options.dry_run) lock_.emplace(path_);
  }

  /// Reads the old filter before the new one, so that only one is in memory at a time.
  void prepare(CopySource&) override {
    if (options_.if_present != IfPresent::replace || options_.force) return;
    old_file_ = inspect_old_file(path_);
    if (old_file_.format == OldFile::Format::backup && old_file_.filter_count != 0) {
      reject_overwrite(path_, std::format("it is a backup of {} filters, and FROM is one filter",
                                          old_file_.filter_count));
    }
  }

  void finish() override {
    const bool exists = fs::exists(path_);
    if (options_.if_present == IfPresent::merge && exists) {
      std::unique_ptr<Filter> existing = read_filter_file(path_);
      if (const std::optional error = merge_filters(*existing, *filter_, path_.native()))
        throw std::runtime_error(*error);
      filter_ = std::move(existing);
    }
    // A window's item count decreases as its items expire.
    if (filter_->kind() != Kind::window)
      check_shrinkage(path_, old_file_.item_count, filter_->stats().inserted, "items");
    if (options_.dry_run) return report_dry_run(path_.native(), exists, options_.if_present);
    write_filter_file(path_, make_chunk_producer(*filter_));
  }

 private:
  const fs::path path_;
  const CopyOptions options_;
  // Unset in a dry run.
  std::optional<FileLock> lock_;
  OldFile old_file_;
};

}  // namespace

std::unique_ptr<CopySource> open_file_source(const std::string& path, const std::string& pattern) {
  return std::make_unique<FileSource>(path, pattern);
}

std::unique_ptr<CopyDestination> open_file_destination(const std::string& path,
                                                       const CopyOptions& options,
                                                       bool is_single_filter,
                                                       const OmissionLog& source_omissions) {
  reject_special_file(path);
  if (fs::exists(path) && options.if_present == IfPresent::reject)
    throw std::runtime_error(path + " exists, so nothing was copied; --replace overwrites it");
  const fs::path resolved = resolve_path(path);
  if (is_single_filter) return std::make_unique<FilterFileDestination>(resolved, options);
  if (options.if_present == IfPresent::merge)
    throw std::invalid_argument("--merge cannot add to a backup file");
  return std::make_unique<BackupFileDestination>(resolved, options, source_omissions);
}

std::string verify_file(const std::string& path) {
  FilterCounter counter;
  FileSource(path, "*").send_filters(counter);
  return std::format("{} is sound: {} filters, {} bytes\n", path, counter.filter_count,
                     counter.size_bytes);
}

}  // namespace bloomsrv::cli
