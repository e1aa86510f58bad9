#pragma once

#include <memory_resource>
#include <span>
#include <string_view>
#include <vector>

namespace bloomsrv::items {

inline constexpr std::size_t max_item_bytes = 2 << 20;

/// Readable bytes after the end of a text, for parsers that load whole vectors.
inline constexpr std::size_t padding_bytes = 64;

/// The output of the parsers. An item is a view of the parser's input, or of a copy that this list
/// owns. The trailing items are "unclaimed" until the caller takes them as one group with
/// `claim_all`.
class ItemList {
 public:
  std::vector<std::string_view>& get_all() { return views_; }
  [[nodiscard]] std::span<const std::string_view> get_all() const { return views_; }

  [[nodiscard]] std::span<const std::string_view> get_unclaimed() const {
    return get_all().subspan(claimed_count_);
  }
  void drop_unclaimed() { views_.resize(claimed_count_); }
  void claim_all() { claimed_count_ = views_.size(); }
  [[nodiscard]] std::size_t get_claimed_count() const { return claimed_count_; }

  /// The results of `allocate` and `store_copy` are valid until `clear`.
  char* allocate(std::size_t size) { return static_cast<char*>(arena_.allocate(size, 1)); }
  std::string_view store_copy(std::string_view text) {
    if (text.empty()) return "";
    char* const copy = allocate(text.size());
    return {copy, text.copy(copy, text.size())};
  }

  void clear() {
    views_.clear();
    claimed_count_ = 0;
    arena_.release();
  }

 private:
  std::vector<std::string_view> views_;
  std::size_t claimed_count_ = 0;
  std::pmr::monotonic_buffer_resource arena_;
};

}  // namespace bloomsrv::items
