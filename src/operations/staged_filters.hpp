#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "core/registry/hash_index.hpp"
#include "operations/stored_entry.hpp"

namespace bloomsrv::engine {

/// A filter that has been read from a stream, and is not in the catalog yet.
struct StagedFilter {
  /// The bytes that the filter and its name count against the memory limit once installed.
  [[nodiscard]] std::uint64_t get_memory_cost() const {
    return entry->filter.reserved_bytes() + get_name_cost(name);
  }

  std::string name;
  EntryPointer entry;
  Time ttl_ms = never;
  /// A precomputed union, for a merge. It is optional, and is not journaled.
  std::shared_ptr<MergeDraft> draft{};
};

/// The filters of one import, in stream order and indexed by name.
class StagedFilters {
 public:
  StagedFilters() = default;
  /// A long list is freed on the background thread.
  ~StagedFilters();
  StagedFilters(const StagedFilters&) = delete;
  StagedFilters& operator=(const StagedFilters&) = delete;

  /// REQUIRES: `!contains(staged.name)`.
  void push_back(StagedFilter staged);
  [[nodiscard]] bool contains(std::string_view name) const;
  /// The sum of `get_memory_cost` over the filters, as of their `push_back`.
  [[nodiscard]] std::uint64_t get_memory_cost() const { return memory_cost_; }

  [[nodiscard]] auto begin(this auto& self) { return self.filters_.begin(); }
  [[nodiscard]] auto end(this auto& self) { return self.filters_.end(); }
  [[nodiscard]] const StagedFilter& front() const { return filters_.front(); }
  [[nodiscard]] StagedFilter& operator[](std::size_t index) { return filters_[index]; }
  [[nodiscard]] std::size_t size() const { return filters_.size(); }
  [[nodiscard]] bool empty() const { return filters_.empty(); }

  /// The filters whose merge is large enough for a draft. Finding them takes a lookup for each
  /// filter, so a helper thread does that once for a restore.
  std::optional<std::vector<StagedFilter*>> large_merge_candidates;

 private:
  static std::string_view get_name(const StagedFilter& staged) { return staged.name; }

  std::deque<StagedFilter> filters_;
  HashIndex<StagedFilter, get_name> index_;
  std::uint64_t memory_cost_ = 0;
};

}  // namespace bloomsrv::engine
