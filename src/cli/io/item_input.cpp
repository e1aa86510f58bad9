#include "cli/io/item_input.hpp"

#include <unistd.h>

#include <filesystem>
#include <format>
#include <system_error>
#include <utility>

#include "cli/io/interruption.hpp"
#include "items/text.hpp"

namespace bloomsrv::cli {
namespace {

using namespace std::chrono_literals;
using items::InputState;
using std::chrono::steady_clock;

// Large enough to hide a round trip, and small enough to stay in the CPU's cache.
constexpr std::size_t chunk_bytes = 512 << 10;

bool has_table_extension(std::string_view path) {
  const std::string lower_case_path = items::to_lower_case(path);
  std::string_view name = lower_case_path;
  for (const std::string_view suffix : {".gz", ".zst", ".xz", ".bz2", ".zip"})
    name.remove_suffix(name.ends_with(suffix) ? suffix.size() : 0);
  return name.ends_with(".csv") || name.ends_with(".tsv");
}

}  // namespace

ItemInput::ItemInput(std::vector<std::string> paths, items::ReadOptions options)
    : paths_(paths.empty() ? std::vector<std::string>{"-"} : std::move(paths)),
      options_(std::move(options)) {
  for (const std::string& path : paths_) {
    if (path != "-" && access(path.c_str(), R_OK) != 0)
      throw std::system_error(errno, std::generic_category(), path);
    const bool is_regular = path != "-" && std::filesystem::is_regular_file(path);
    total_size_ = total_size_ && is_regular
                      ? std::optional(*total_size_ + std::filesystem::file_size(path))
                      : std::nullopt;
  }
}

items::SkipCounts ItemInput::get_skip_counts() const {
  items::SkipCounts counts = skip_counts_;
  if (reader_) counts += reader_->get_skip_counts();
  return counts;
}

std::string_view ItemInput::get_file_name() const {
  const std::string_view path = paths_[opened_count_ - 1];
  return path == "-" ? "standard input" : path;
}

bool ItemInput::open_next_member() {
  while (!file_ || !file_->open_next_member()) {
    position_ = get_position();
    file_.reset();
    if (opened_count_ == paths_.size()) return false;
    file_ = std::make_unique<InputFile>(paths_[opened_count_++]);
  }
  options_.has_table_name = has_table_extension(get_file_name());
  reader_ = std::make_unique<items::FileReader>(options_);
  is_member_read_ = has_backlog_ = has_paused_ = false;
  return true;
}

/// Appends to the first `size` bytes of `bytes` until it is full, the member ends or the timeout
/// passes. Updates `size`, and returns which of these happened.
InputState ItemInput::fill_buffer(InputFile& file, std::string& bytes, std::size_t& size) {
  // Format detection needs the first lines together, which justifies the longer timeout.
  const auto timeout = options_.accepts_any_line ? 5ms : 1s;
  auto deadline = steady_clock::now() + timeout;
  while (!is_member_read_ && size < bytes.size()) {
    const auto remaining =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - steady_clock::now());
    if (!has_paused_ && !file.wait_until_readable(std::max(remaining, 0ms)))
      return InputState::pause;
    const std::size_t count = file.read(std::span(bytes).subspan(size));
    if (std::exchange(has_paused_, false)) deadline = steady_clock::now() + timeout;
    is_member_read_ = count == 0;
    size += count;
  }
  return is_member_read_ ? InputState::end : InputState::more;
}

void ItemInput::read_chunk(InputChunk& chunk) {
  // For a row that is longer than a chunk, the capacity doubles with each call.
  const std::size_t capacity =
      has_backlog_ ? unconsumed_.size() : std::max(chunk_bytes, 2 * unconsumed_.size());
  chunk.bytes.resize(capacity);
  std::size_t size = unconsumed_.copy(chunk.bytes.data(), capacity);
  const InputState ending = fill_buffer(*file_, chunk.bytes, size);
  const std::string_view bytes(chunk.bytes.data(), size);
  const std::size_t consumed_size = reader_->read(
      bytes, ending,
      {chunk.items, options_.accepts_any_line ? &chunk.rows : nullptr, &chunk.row_errors});
  unconsumed_ = bytes.substr(consumed_size);
  has_backlog_ = reader_->has_stopped_early();
  has_paused_ = ending == InputState::pause && !has_backlog_;
  const bool is_member_done = ending == InputState::end && unconsumed_.empty();
  chunk.is_followed_by_pause = has_paused_ || is_member_done;
  if (!is_member_done) return;
  skip_counts_ = get_skip_counts();
  reader_.reset();
}

bool ItemInput::read_next(InputChunk& chunk) {
  if (error_) throw std::runtime_error(*error_);
  throw_if_interrupted();
  chunk.items.clear();
  chunk.rows.clear();
  chunk.row_errors.clear();
  try {
    if (!reader_ && !open_next_member()) return false;
    chunk.file_name = get_file_name();
    read_chunk(chunk);
  } catch (const Interrupted&) {
    throw;
  } catch (const std::runtime_error& error) {
    error_ = std::format("{}: {}", get_file_name(), error.what());
    if (chunk.items.get_all().empty()) throw std::runtime_error(*error_);
    chunk.is_followed_by_pause = true;
  }
  chunk.answers.resize(chunk.items.get_all().size());
  return true;
}

}  // namespace bloomsrv::cli
