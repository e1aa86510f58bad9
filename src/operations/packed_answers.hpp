#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "bloomsrv/filter.hpp"
#include "items/text.hpp"

namespace bloomsrv::engine {

inline std::size_t count_answers(Answer answer, std::span<const Answer> answers) {
  return items::count_byte(static_cast<char>(answer),
                           {reinterpret_cast<const char*>(answers.data()), answers.size()});
}

inline std::size_t count_true_answers(std::span<const Answer> answers) {
  return count_answers(1, answers);
}

/// A list of answers that stores two bits for each.
class PackedAnswers {
 public:
  /// REQUIRES: each answer is 0, 1 or `invalid_answer`.
  void append(std::span<const Answer> answers) {
    words_.resize((size_ + answers.size() + 31) / 32);
    std::size_t index = size_;
    for (const std::uint64_t answer : answers) {
      words_[index / 32] |= answer << 2 * (index % 32);
      ++index;
    }
    size_ = index;
    true_count_ += count_true_answers(answers);
    false_count_ += count_answers(0, answers);
  }

  /// Returns up to `max_count` answers, starting at the index `first`.
  [[nodiscard]] std::vector<Answer> unpack(std::size_t first, std::size_t max_count) const {
    std::vector<Answer> answers(std::min(max_count, size_ - std::min(size_, first)));
    const std::uint64_t* const words = words_.data();
    for (Answer& answer : answers) {
      answer = words[first / 32] >> 2 * (first % 32) & 3;
      ++first;
    }
    return answers;
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t get_true_count() const { return true_count_; }
  [[nodiscard]] std::size_t get_false_count() const { return false_count_; }

 private:
  std::vector<std::uint64_t> words_;
  std::size_t size_ = 0;
  std::size_t true_count_ = 0;
  std::size_t false_count_ = 0;
};

}  // namespace bloomsrv::engine
