#include "core/cuckoo/copy_counts.hpp"

#include <utility>

namespace bloomsrv::cuckoo {

/// A file part that shares the groups of rows, and releases each group once it is written.
class CopyCounts::RowsPart final : public Part {
 public:
  RowsPart(const CopyCounts& copies, std::atomic<std::size_t>& undo_record_count)
      : Part(encode_fields(copies.row_count_), copies.row_count_ * sizeof(Row)),
        groups_(copies.groups_.begin(), copies.groups_.end()),
        is_charged_(groups_.size()),
        parts_(copies.parts_),
        undo_record_count_(undo_record_count) {
    parts_->push_back(this);
  }
  ~RowsPart() override {
    while (group_index_ < groups_.size()) release_next_group();
    std::erase(*parts_, this);
  }

  void append_block(std::uint64_t /*index*/, std::string& out) override {
    for (std::uint64_t available_bytes = block_bytes;
         available_bytes != 0 && group_index_ < groups_.size();) {
      if (const Group* const group = groups_[group_index_].get()) {
        const std::string_view bytes(reinterpret_cast<const char*>(group->data()),
                                     group->size() * sizeof(Row));
        const std::string_view chunk = bytes.substr(group_offset_, available_bytes);
        out += chunk;
        available_bytes -= chunk.size();
        group_offset_ += chunk.size();
        if (group_offset_ != bytes.size()) continue;
      }
      release_next_group();
    }
  }
  [[nodiscard]] bool is_zero() const override { return false; }
  [[nodiscard]] bool is_orphaned() const override {
    return std::cmp_equal(parts_.use_count(), parts_->size());
  }

  /// Adds `group` to `undo_record_count_` if this part still shares it. Call before the filter
  /// replaces `group`, at `index`, with a copy.
  void charge_group(std::size_t index, const Group& group) {
    if (groups_[index].get() != &group) return;
    is_charged_[index] = true;
    undo_record_count_ += count_undo_units(group);
  }

 private:
  static std::size_t count_undo_units(const Group& group) {
    // The vector, the shared_ptr's control block and two heap headers.
    constexpr std::size_t overhead_bytes = 64;
    return (group.capacity() * sizeof(Row) + overhead_bytes) / 4;
  }

  void release_next_group() {
    if (is_charged_[group_index_]) undo_record_count_ -= count_undo_units(*groups_[group_index_]);
    groups_[group_index_++].reset();
    group_offset_ = 0;
  }

  std::vector<std::shared_ptr<const Group>> groups_;
  std::vector<bool> is_charged_;
  const std::shared_ptr<std::vector<RowsPart*>> parts_;
  std::atomic<std::size_t>& undo_record_count_;
  // The next group to write, and how many of its bytes are already written.
  std::size_t group_index_ = 0;
  std::size_t group_offset_ = 0;
};

std::uint64_t CopyCounts::find_count(const table::Location& location) const {
  const Group* const group = groups_[location.left / buckets_per_group].get();
  if (group == nullptr) return 0;
  const std::pair key(location.left, location.fingerprint);
  const auto row = std::ranges::lower_bound(*group, key, {}, &Row::get_key);
  return row != group->end() && row->get_key() == key ? row->count : 0;
}

void CopyCounts::set(const table::Location& location, std::uint64_t count) {
  groups_.resize(group_count_);
  const std::size_t index = location.left / buckets_per_group;
  std::shared_ptr<Group>& group = groups_[index];
  if (!group) group = std::make_shared<Group>();
  if (group.use_count() != 1) {
    auto copy = std::make_shared<Group>(*group);
    for (RowsPart* part : *parts_) part->charge_group(index, *group);
    group = std::move(copy);
  }
  const std::pair key(location.left, location.fingerprint);
  auto row = std::ranges::lower_bound(*group, key, {}, &Row::get_key);
  if (row == group->end() || row->get_key() != key) {
    row = group->insert(row, {location.left, location.fingerprint, 0});
    ++row_count_;
  }
  total_ += count - std::exchange(row->count, count);
  if (count != 0) return;
  group->erase(row);
  --row_count_;
  if (group->empty()) {
    group.reset();
  } else if (group->size() < group->capacity() / 3) {
    group->shrink_to_fit();
  }
}

std::unique_ptr<Part> CopyCounts::make_part(std::atomic<std::size_t>& undo_record_count) const {
  if (row_count_ == 0) return std::make_unique<Part>(encode_fields(row_count_));
  if (!parts_) parts_ = std::make_shared<std::vector<RowsPart*>>();
  return std::make_unique<RowsPart>(*this, undo_record_count);
}

}  // namespace bloomsrv::cuckoo
