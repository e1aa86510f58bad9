#pragma once

#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "bloomsrv/filter_file.hpp"
#include "catalog/catalog.hpp"
#include "util/mutex.hpp"

namespace bloomsrv::engine {

/// The outgoing stream of one filter or of a backup. It retains the filters' memory even after a
/// clear or a delete. Thread-safe.
class Export {
 public:
  /// Thrown by every call after `cancel`.
  struct Cancelled : std::runtime_error {
    Cancelled()
        : std::runtime_error(
              "The export was ended, since the filter has changed and its old memory is needed") {}
  };

  /// Produces the bytes. Its functions have the contracts of those of Export.
  class Source {
   public:
    virtual ~Source() = default;
    virtual bool write(std::string& out) = 0;
    [[nodiscard]] virtual std::uint64_t get_retained_bytes(const Catalog& catalog) const = 0;
    virtual std::optional<std::uint64_t> advance_tag() { return 0; }
  };

  explicit Export(std::unique_ptr<Source> source, std::uint64_t size = 0)
      : stream_size(size), source_(std::move(source)) {}

  /// Appends the next chunk, which may be empty. Returns whether more follow.
  bool write(std::string& out);

  /// Does one bounded step of computing the filter's ETag, and returns the tag after the last step.
  /// REQUIRES: this exports one filter, and `write` has not been called.
  std::optional<std::uint64_t> advance_tag();

  /// The stream in numbered chunks of about 1 MiB, for a client that may ask for one again.
  struct Chunk {
    std::string bytes;
    bool is_last = false;
  };
  /// Returns the chunk `number`, counted from 0, or std::nullopt unless that is the next or the
  /// latest.
  std::optional<Chunk> get_chunk(std::uint64_t number);

  /// Returns the memory that only this export retains.
  [[nodiscard]] std::uint64_t get_retained_bytes(const Catalog& catalog) const;
  void cancel();

  /// The total number of bytes, for a dense export of one filter.
  const std::uint64_t stream_size;

 private:
  bool write_locked(std::string& out) REQUIRES(mutex_);

  mutable Mutex mutex_;
  // Reset after `write()` returns the final chunk.
  std::unique_ptr<Source> source_ GUARDED_BY(mutex_);
  bool is_cancelled_ GUARDED_BY(mutex_) = false;
  Chunk latest_ GUARDED_BY(mutex_);
  std::uint64_t chunk_count_ GUARDED_BY(mutex_) = 0;
};

/// The running exports. Thread-safe.
class Exports {
 public:
  std::shared_ptr<Export> begin_export(EntryPointer entry, const FilterWriter::Options& options);
  /// `request` selects the filters. REQUIRES: no mutation is being applied.
  std::shared_ptr<Export> begin_backup(Catalog& catalog, CatalogSnapshot::Request request);
  /// Cancels the exports that retain the most memory, until the rest fit in `available_bytes`.
  void enforce_memory_limit(std::uint64_t available_bytes, const Catalog& catalog);

 private:
  class FilterSource;

  struct CachedTag {
    std::weak_ptr<StoredEntry> entry;
    std::uint64_t revision;
    std::uint64_t tag;
  };

  std::shared_ptr<Export> register_export(std::shared_ptr<Export> stream);

  Mutex mutex_;
  std::vector<std::weak_ptr<Export>> exports_ GUARDED_BY(mutex_);
  Mutex tags_mutex_;
  std::map<FilterId, CachedTag> tags_ GUARDED_BY(tags_mutex_);
};

}  // namespace bloomsrv::engine
