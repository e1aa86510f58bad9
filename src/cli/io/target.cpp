#include "cli/io/target.hpp"

#include <sys/stat.h>

#include <boost/algorithm/string/replace.hpp>
#include <cassert>
#include <filesystem>
#include <future>
#include <tuple>

#include "cli/command.hpp"
#include "cli/io/file_lock.hpp"
#include "cli/io/local_files.hpp"
#include "core/filter_internals.hpp"
#include "http/error.hpp"
#include "operations/clock.hpp"
#include "operations/identity.hpp"
#include "server/system_limits.hpp"

namespace bloomsrv::cli {
namespace {

namespace fs = std::filesystem;

/// A window in a filter file stores wall-clock times.
Time get_wall_time() { return engine::read_machine_time().wall; }

/// Looks up `items`, on several threads if that takes long enough to be worth starting them.
void match_in_parallel(const Filter& filter, std::span<const std::string_view> items,
                       std::span<Answer> answers) {
  constexpr std::size_t min_probes_per_thread = 32 << 10;
  static const std::size_t cpu_count = get_usable_cpu_count();
  const std::size_t thread_count = std::clamp<std::size_t>(
      items.size() * FilterInternals::get_probe_count(filter) / min_probes_per_thread, 1,
      cpu_count);
  const auto match_part = [&](std::size_t part_index) {
    const std::size_t start = items.size() * part_index / thread_count;
    const std::size_t size = items.size() * (part_index + 1) / thread_count - start;
    FilterInternals::match_items(filter, filter.settings().key_scheme(), items.subspan(start, size),
                                 answers.subspan(start, size), 0);
  };
  std::vector<std::future<void>> workers;
  while (workers.size() + 1 < thread_count)
    workers.push_back(std::async(std::launch::async, match_part, workers.size() + 1));
  match_part(0);
  for (std::future<void>& worker : workers) worker.get();
}

/// The inode, size and modification time. Any write or replacement of a file changes it.
using FileVersion = std::tuple<ino_t, off_t, time_t, long>;

std::optional<FileVersion> get_file_version(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileVersion{status.st_ino, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

/// A filter file, which is loaded into memory and written back by `save_changes`.
class FileTarget final : public MemoryTarget {
 public:
  FileTarget(const std::string& path, bool is_writable) : path_(resolve_path(path)) {
    if (is_writable) lock_.emplace(path_);
    version_ = get_file_version(path_);
  }

  std::optional<http::Json> describe_without_loading(bool counts_items) override {
    if (!fs::exists(path_)) return std::nullopt;
    const Settings settings = read_filter_settings(path_);
    // A frozen filter's item_count is exact, and other kinds have their count in their layers.
    if (settings.kind == Kind::frozen)
      return http::describe_filter(
          "", {.settings = settings, .stats = {.inserted = settings.item_count}});
    if (!counts_items) return http::describe_filter("", {.settings = settings});
    std::optional<http::Json> filter = describe_filter();
    filter_.reset();
    return filter;
  }

  std::optional<http::Json> describe_filter() override {
    if (!filter_ && fs::exists(path_)) {
      filter_ = read_filter_file(path_);
      saved_revision_ = FilterInternals::get_revision(*filter_);
    }
    std::optional<http::Json> filter = MemoryTarget::describe_filter();
    if (filter) (*filter)["name"] = path_.filename().string();
    return filter;
  }

  void replace_filter(const ChunkProducer& produce_chunk, bool requires_unchanged) override {
    write_filter_file(path_, [&](std::string& chunk, bool is_first) {
      const bool has_more = produce_chunk(chunk, is_first);
      if (!has_more && requires_unchanged) require_unchanged();
      return has_more;
    });
    version_ = get_file_version(path_);
  }

  void save_changes() override {
    if (!filter_ || saved_revision_ == FilterInternals::get_revision(*filter_)) return;
    replace_filter(make_chunk_producer(*filter_), true);
    saved_revision_ = FilterInternals::get_revision(*filter_);
  }

 private:
  /// Throws if the file differs from `version_`, since programs such as mv and curl do not take the
  /// lock. A deleted file has no items to lose.
  void require_unchanged() const {
    if (const std::optional current = get_file_version(path_); current && current != version_) {
      throw client::FilterChanged("another program changed " + path_.string() +
                                  " while the command ran");
    }
  }

  const fs::path path_;
  std::optional<FileVersion> version_;
  std::optional<FileLock> lock_;
  std::optional<std::uint64_t> saved_revision_;
};

/// Adapts client::RemoteFilter to Target.
class ServerTarget final : public Target {
 public:
  explicit ServerTarget(const Location& location) : filter_(resolve_server_address(location)) {}

  std::optional<http::Json> describe_filter() override { return filter_.describe_filter(); }
  void create_filter(const http::Json& settings) override { filter_.create_filter(settings); }
  void watch_filter() override { filter_.watch_filter(); }
  void replace_filter(const ChunkProducer& produce_chunk, bool requires_unchanged) override {
    filter_.import_filter(produce_chunk, requires_unchanged);
  }
  void submit_batch(ItemOperation operation, std::span<const std::string_view> items,
                    std::span<Answer>, bool is_idempotent) override {
    filter_.send_batch(operation, items, is_idempotent);
  }
  void receive_answers(std::span<Answer> answers) override { filter_.receive_answers(answers); }

 private:
  client::RemoteFilter filter_;
};

}  // namespace

std::optional<http::Json> MemoryTarget::describe_filter() {
  if (!filter_) return std::nullopt;
  filter_->advance(get_wall_time());
  http::Json filter =
      http::describe_filter("", {.settings = filter_->settings(), .stats = filter_->stats()});
  filter["id"] = nullptr;
  return filter;
}

void MemoryTarget::create_filter(const http::Json& settings) {
  filter_ = std::make_unique<Filter>(parse_settings(settings));
  filter_->advance(get_wall_time());
}

void MemoryTarget::submit_batch(ItemOperation operation, std::span<const std::string_view> items,
                                std::span<Answer> answers, bool) {
  assert(filter_ != nullptr);
  assert(answers.size() == items.size());
  filter_->advance(get_wall_time());
  if (operation == ItemOperation::check) return match_in_parallel(*filter_, items, answers);
  if (operation == ItemOperation::remove) return filter_->remove(items, answers);
  const Refusal refusal = filter_->add(items, answers).refusal;
  if (refusal == Refusal::invalid_item)
    throw std::runtime_error("an item is invalid for the filter's item type");
  if (refusal != Refusal::none)
    throw std::runtime_error(
        "the filter is full, and cannot grow; load --replace with a larger --item-count builds a "
        "larger one");
}

std::unique_ptr<Target> open_target(const Location& location, bool is_writable) {
  if (location.is_url()) return std::make_unique<ServerTarget>(location);
  reject_url_without_scheme(location.url_or_path);
  return std::make_unique<FileTarget>(location.url_or_path, is_writable);
}

http::Json require_filter(Target& target, const Location& location) {
  std::optional<http::Json> filter = target.describe_filter();
  if (!filter) throw std::runtime_error("there is no filter at " + location.url_or_path);
  return std::move(*filter);
}

void reject_frozen_filter(const http::Json& filter) {
  if (filter.value("kind", "") != name_of(Kind::frozen)) return;
  throw std::runtime_error(
      "the filter is frozen, so it takes no items; bloomsrv freeze --replace builds a new one");
}

http::Json make_item_type_fields(ItemType type) {
  return type == ItemType::bytes ? http::Json::object() : http::Json{{"item_type", name_of(type)}};
}

Settings parse_settings(const http::Json& fields, decltype(&http::read_settings) read) try {
  return read(fields, engine::make_random_seed());
} catch (http::Error& error) {
  for (const std::string_view field : http::plan_fields) {
    // Single-word field names are also English words, so they are replaced only at the start of the
    // message.
    if (error.message.starts_with(field))
      error.message.replace(0, field.size(), format_flag_name(field));
    if (field.contains('_')) boost::replace_all(error.message, field, format_flag_name(field));
  }
  throw std::invalid_argument(error.message);
}

}  // namespace bloomsrv::cli
