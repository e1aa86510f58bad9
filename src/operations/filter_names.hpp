#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <variant>

#include "operations/staged_filters.hpp"

namespace bloomsrv::engine {

/// The filters that a read or a mutation uses. Each returns one from its `get_names()`, and does
/// not compile without that. Token prefixes, transaction isolation and write ordering all rely on
/// it.
class FilterNames {
 public:
  /// For an operation that uses no client's filter.
  FilterNames() = default;
  explicit FilterNames(std::string_view name) : names_{name}, name_count_(1) {}
  FilterNames(std::string_view first, std::string_view second)
      : names_{first, second}, name_count_(2) {}
  explicit FilterNames(std::span<const std::string_view> names) : name_list_(names) {}
  /// `staged_filters` may be null.
  explicit FilterNames(const StagedFilters* staged_filters) : staged_filters_(staged_filters) {}

  /// Returns a copy that also stands for filters which are not known by name. The operation must
  /// then have a field `prefix`, and must use no filter outside it. Otherwise Scope rejects it.
  [[nodiscard]] FilterNames with_unnamed() const {
    FilterNames copy = *this;
    copy.has_unnamed_ = true;
    return copy;
  }
  [[nodiscard]] bool has_unnamed() const { return has_unnamed_; }

  /// Returns whether any name satisfies `predicate`. It stops at the first that does.
  template <typename Predicate>
  [[nodiscard]] bool any_of(Predicate predicate) const {
    for (std::size_t i = 0; i < name_count_; ++i) {
      if (predicate(names_[i])) return true;
    }
    if (std::ranges::any_of(name_list_, std::ref(predicate))) return true;
    return staged_filters_ != nullptr &&
           std::ranges::any_of(*staged_filters_, [&](const StagedFilter& staged) {
             return predicate(std::string_view(staged.name));
           });
  }

  template <typename Visitor>
  void for_each(Visitor visit) const {
    std::ignore = any_of([&](std::string_view name) {
      visit(name);
      return false;
    });
  }

 private:
  std::array<std::string_view, 2> names_{};
  std::uint8_t name_count_ = 0;
  bool has_unnamed_ = false;
  std::span<const std::string_view> name_list_;
  const StagedFilters* staged_filters_ = nullptr;
};

/// Returns the names of the Read or Mutation that `request` holds.
template <typename... Types>
FilterNames get_names(const std::variant<Types...>& request) {
  return std::visit([](const auto& value) -> FilterNames { return value.get_names(); }, request);
}

}  // namespace bloomsrv::engine
