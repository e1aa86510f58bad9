#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace bloomsrv::testing {

/// The lines "item0" to "item<count - 1>", precomputed so that the client is not the bottleneck.
class ItemLines {
 public:
  explicit ItemLines(std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      text_ += "item" + std::to_string(i) + "\n";
      line_offsets_.push_back(text_.size());
    }
  }

  /// Returns the lines with indexes in [first, end).
  [[nodiscard]] std::string_view get_range(std::size_t first, std::size_t end) const {
    return std::string_view(text_).substr(line_offsets_.at(first),
                                          line_offsets_.at(end) - line_offsets_.at(first));
  }

 private:
  std::string text_;
  std::vector<std::size_t> line_offsets_{0};
};

}  // namespace bloomsrv::testing
