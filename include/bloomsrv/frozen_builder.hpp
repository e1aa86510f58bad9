#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "bloomsrv/filter.hpp"

namespace bloomsrv {

/// Makes a filter of the kind frozen from a list of any length. It keeps 16 bytes for each item in
/// a temporary file, and takes about 70 MB of memory and as much again for each thread. The same
/// items, rate and seed give the same filter, in any order and however often each is repeated.
///
/// For one thread. Calls throw std::system_error if the temporary file fails.
class FrozenBuilder {
 public:
  struct Options {
    double false_positive_rate = 0.001;
    std::uint64_t seed = 0;
    /// 0 for one thread per core.
    unsigned threads = 0;
    /// Empty for $TMPDIR, or else /var/tmp. The files are unlinked, so none outlives the process.
    std::filesystem::path temporary_folder{};
    /// The filter is built in shards of up to twice this many items. Fewer make it larger.
    std::uint64_t shard_items = 700'000;
    ItemType item_type = ItemType::bytes;
  };

  /// Throws std::invalid_argument for a rate that is out of range.
  explicit FrozenBuilder(const Options& options);
  ~FrozenBuilder();
  FrozenBuilder(const FrozenBuilder&) = delete;
  FrozenBuilder& operator=(const FrozenBuilder&) = delete;

  /// Throws InvalidItem, after which any of the earlier items may have been added.
  void add(std::string_view item) { add({&item, 1}); }
  void add(std::span<const std::string_view> items);

  /// Call once, after the last add. Returns the number of distinct items. `progress` is called on
  /// this thread with the completed fraction, from 0 to 1, and may throw to cancel the build.
  std::uint64_t build(const std::function<void(double)>& progress = {});

  // The remaining functions require a completed `build`.

  /// Appends the next chunk of the filter file to `out`, or with `from_start` the first chunk.
  /// Returns false with the last chunk.
  bool write(std::string& out, bool from_start);
  /// As `save_filter`, but never has the filter in memory.
  void save(const std::filesystem::path& path);
  [[nodiscard]] std::unique_ptr<Filter> load();

 private:
  class Impl;
  const std::unique_ptr<Impl> impl_;
};

}  // namespace bloomsrv
