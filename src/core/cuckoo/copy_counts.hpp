#pragma once

#include <memory>
#include <vector>

#include "core/format/part.hpp"
#include "core/table/table.hpp"

namespace bloomsrv::cuckoo {

/// For each fingerprint of a table, the number of copies beyond the first. Only nonzero counts have
/// a row, and most counts are 0.
class CopyCounts {
 public:
  /// One count, in its stored layout. `bucket` is the left bucket.
  struct Row {
    std::uint64_t bucket;
    std::uint64_t fingerprint;
    std::uint64_t count;

    [[nodiscard]] auto get_key() const { return std::pair(bucket, fingerprint); }
  };

  /// The bytes that a row reserves from a budget, including its group's unused vector capacity.
  static constexpr std::uint64_t row_reservation_bytes = 2 * sizeof(Row);

  /// Returns the size of `groups_`, which is allocated with the first row.
  static std::uint64_t get_directory_bytes(const table::Geometry& geometry) {
    return get_group_count(geometry) * sizeof(std::shared_ptr<Group>);
  }

  explicit CopyCounts(const table::Geometry& geometry) : group_count_(get_group_count(geometry)) {}

  [[nodiscard]] std::uint64_t get(const table::Location& location) const {
    return row_count_ == 0 ? 0 : find_count(location);
  }
  /// Sets the count at `location`. A `count` of 0 erases the row.
  void set(const table::Location& location, std::uint64_t count);

  [[nodiscard]] std::uint64_t get_row_count() const { return row_count_; }
  /// Returns the sum of all counts.
  [[nodiscard]] std::uint64_t get_total() const { return total_; }

  /// Returns the current rows, sorted, as a file part whose descriptor is the row count.
  /// `undo_record_count` counts the memory that the part retains after rows change, in units of
  /// four bytes.
  [[nodiscard]] std::unique_ptr<Part> make_part(std::atomic<std::size_t>& undo_record_count) const;

 private:
  class RowsPart;

  /// The sorted rows of a range of buckets. A group is shared with RowsParts, and copied on write.
  using Group = std::vector<Row>;
  // Small enough that an insert moves few rows, and large enough that `make_part` is fast.
  static constexpr std::uint64_t buckets_per_group = 256;

  static std::uint64_t get_group_count(const table::Geometry& geometry) {
    return geometry.bucket_count / buckets_per_group + 1;
  }
  [[nodiscard]] std::uint64_t find_count(const table::Location& location) const;

  std::vector<std::shared_ptr<Group>> groups_;
  // The live parts, each of which shares this list. Null until the first part with rows is made.
  mutable std::shared_ptr<std::vector<RowsPart*>> parts_;
  std::uint64_t group_count_;
  std::uint64_t row_count_ = 0;
  std::uint64_t total_ = 0;
};

}  // namespace bloomsrv::cuckoo
