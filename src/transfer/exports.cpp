#include "transfer/exports.hpp"

#include <spdlog/spdlog.h>

#include <generator>

#include "core/format/undo_log.hpp"
#include "operations/identity.hpp"
#include "transfer/backup_format.hpp"

namespace bloomsrv::engine {
namespace {

constexpr std::size_t chunk_bytes = 1 << 20;
constexpr std::size_t max_cached_tags = 4096;

/// The stream of a backup, read from a CatalogSnapshot.
class BackupSource final : public Export::Source {
 public:
  BackupSource(Catalog& catalog, CatalogSnapshot::Request request)
      : now_(request.writer_options.now),
        snapshot_(catalog.take_backup_snapshot(std::move(request))) {}

  bool write(std::string& out) override {
    if (position_) {
      ++*position_;
    } else {
      position_ = chunks_.begin();
    }
    out.empty() ? out.swap(buffer_) : static_cast<void>(out += buffer_);
    buffer_.clear();
    return *position_ != chunks_.end();
  }

  [[nodiscard]] std::uint64_t get_retained_bytes(const Catalog& /*catalog*/) const override {
    return snapshot_->get_retained_bytes();
  }

 private:
  using Chunks = std::generator<std::monostate>;

  /// Appends the backup to `buffer_`, and suspends after each page of filters or full chunk.
  Chunks write_chunks() {
    BackupWriter writer(buffer_);
    for (std::vector<CatalogSnapshot::Item> items; snapshot_->take_page(items); items.clear()) {
      for (CatalogSnapshot::Item& item : items) {
        bool has_data = item.expires_at > now_;
        if (has_data)
          writer.begin_filter(item.name, item.expires_at == never ? never : item.expires_at - now_);
        while (has_data) {
          if (buffer_.size() >= block_bytes / 2) co_yield std::monostate();
          has_data = writer.write_data_from(*item.writer);
        }
        snapshot_->release_item(item);
      }
      co_yield std::monostate();
    }
    writer.finish();
  }

  const Time now_;
  const std::shared_ptr<CatalogSnapshot> snapshot_;
  std::string buffer_;
  Chunks chunks_ = write_chunks();
  // Empty before the first chunk.
  std::optional<std::ranges::iterator_t<Chunks>> position_;
};

}  // namespace

class Exports::FilterSource final : public Export::Source {
 public:
  FilterSource(Exports& exports, EntryPointer entry, const FilterWriter::Options& options)
      : exports_(exports),
        entry_(std::move(entry)),
        revision_(FilterInternals::get_revision(entry_->filter)),
        writer_(entry_->filter, options) {}

  bool write(std::string& out) override { return writer_.write(out); }

  [[nodiscard]] std::uint64_t get_retained_bytes(const Catalog& catalog) const override {
    const bool is_deleted = !catalog.get_registry().name_of(entry_->id);
    return writer_.held_bytes() + (is_deleted ? entry_->filter.reserved_bytes() : 0);
  }

  /// The tag is the checksum of the filter's file, so it is equal on every replica and after a
  /// restart. A filter that changes meanwhile gets a random tag.
  std::optional<std::uint64_t> advance_tag() override {
    if (!hasher_) {
      if (const std::optional cached = find_cached_tag()) return cached;
      hasher_.emplace(entry_->filter);
    }
    bool has_more = true;
    std::string discarded;
    for (int blocks = 0; has_more && blocks < 8; ++blocks, discarded.clear())
      has_more = hasher_->write(discarded);
    const bool has_changed = FilterInternals::get_revision(entry_->filter) != revision_;
    if (has_more && !has_changed) return std::nullopt;
    const std::uint64_t tag = has_changed ? make_random_seed() : hasher_->checksum();
    hasher_.reset();
    const MutexLock lock(exports_.tags_mutex_);
    if (exports_.tags_.size() >= max_cached_tags) exports_.tags_.clear();
    if (!has_changed) exports_.tags_[entry_->id] = {entry_, revision_, tag};
    return tag;
  }

  [[nodiscard]] std::uint64_t stream_size() const { return writer_.stream_size(); }

 private:
  [[nodiscard]] std::optional<std::uint64_t> find_cached_tag() const {
    const MutexLock lock(exports_.tags_mutex_);
    const auto cached = exports_.tags_.find(entry_->id);
    if (cached == exports_.tags_.end() || cached->second.entry.lock() != entry_ ||
        cached->second.revision != revision_ ||
        FilterInternals::get_revision(entry_->filter) != revision_) {
      return std::nullopt;
    }
    return cached->second.tag;
  }

  Exports& exports_;
  const EntryPointer entry_;
  const std::uint64_t revision_;
  FilterWriter writer_;
  std::optional<FilterWriter> hasher_;
};

bool Export::write(std::string& out) {
  const MutexLock lock(mutex_);
  return write_locked(out);
}

bool Export::write_locked(std::string& out) {
  if (is_cancelled_) throw Cancelled();
  if (source_ && source_->write(out)) return true;
  source_.reset();
  return false;
}

std::optional<std::uint64_t> Export::advance_tag() {
  const MutexLock lock(mutex_);
  if (is_cancelled_) throw Cancelled();
  return source_->advance_tag();
}

std::optional<Export::Chunk> Export::get_chunk(std::uint64_t number) {
  const MutexLock lock(mutex_);
  if (is_cancelled_) throw Cancelled();
  if (number == chunk_count_ && !latest_.is_last) {
    latest_.bytes.clear();
    while (!latest_.is_last && latest_.bytes.size() < chunk_bytes)
      latest_.is_last = !write_locked(latest_.bytes);
    ++chunk_count_;
  }
  return number + 1 == chunk_count_ ? std::optional(latest_) : std::nullopt;
}

std::uint64_t Export::get_retained_bytes(const Catalog& catalog) const {
  const MutexLock lock(mutex_);
  return latest_.bytes.size() + (source_ ? source_->get_retained_bytes(catalog) : 0);
}

void Export::cancel() {
  const MutexLock lock(mutex_);
  is_cancelled_ |= source_ || !latest_.bytes.empty();
  source_.reset();
  std::string().swap(latest_.bytes);
}

std::shared_ptr<Export> Exports::register_export(std::shared_ptr<Export> stream) {
  const MutexLock lock(mutex_);
  exports_.push_back(stream);
  return stream;
}

std::shared_ptr<Export> Exports::begin_export(EntryPointer entry,
                                              const FilterWriter::Options& options) {
  auto source = std::make_unique<FilterSource>(*this, std::move(entry), options);
  const std::uint64_t size = source->stream_size();
  return register_export(std::make_shared<Export>(std::move(source), size));
}

std::shared_ptr<Export> Exports::begin_backup(Catalog& catalog, CatalogSnapshot::Request request) {
  request.tracks_discards = true;
  return register_export(
      std::make_shared<Export>(std::make_unique<BackupSource>(catalog, std::move(request))));
}

void Exports::enforce_memory_limit(std::uint64_t available_bytes, const Catalog& catalog) {
  std::multimap<std::uint64_t, std::shared_ptr<Export>> by_size;
  const MutexLock lock(mutex_);
  std::erase_if(exports_, [&](const std::weak_ptr<Export>& weak) {
    const std::shared_ptr<Export> stream = weak.lock();
    if (stream) by_size.emplace(stream->get_retained_bytes(catalog), stream);
    return !stream;
  });
  for (const auto& [bytes, stream] : by_size) {
    if (bytes <= available_bytes) {
      available_bytes -= bytes;
    } else {
      spdlog::warn("export cancelled to free the {} bytes that only it retained", bytes);
      stream->cancel();
    }
  }
}

}  // namespace bloomsrv::engine
