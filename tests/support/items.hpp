#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "core/filter_internals.hpp"

namespace bloomsrv::testing {

/// The items "item<first>" to "item<first + count - 1>", and a buffer for their answers.
struct Items {
  Items(std::size_t first, std::size_t count) : answers(count) {
    for (std::size_t i = first; i < first + count; ++i) texts.push_back("item" + std::to_string(i));
    views.assign(texts.begin(), texts.end());
  }

  AddResult add_to(Filter& filter) { return filter.add(views, answers); }

  /// Adds the items as the replay of a journal in format 1 does.
  AddResult replay_format_1_add(Filter& filter) {
    std::vector<Hash> hashes(views.size());
    hash_items(views, filter.settings().key_scheme(), hashes);
    return FilterInternals::add(filter, hashes, answers, {.rules = Rules::format_1});
  }

  std::size_t count_contained_in(const Filter& filter) {
    filter.contains(views, answers);
    return count_positive_answers();
  }

  [[nodiscard]] std::size_t count_positive_answers() const {
    return std::count(answers.begin(), answers.end(), 1);
  }

  std::vector<std::string> texts;
  std::vector<std::string_view> views;
  std::vector<Answer> answers;
};

}  // namespace bloomsrv::testing
