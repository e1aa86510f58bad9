#pragma once

#include "catalog/catalog.hpp"
#include "operations/batch.hpp"

// Work is measured in probes of a layer, which take about 10 ns each.
namespace bloomsrv::engine {

/// The work after which other clients get a turn.
inline constexpr std::size_t slice_cost_limit = 256 << 10;

/// Estimates the cost of the operations of one slice.
class CostModel {
 public:
  using Items = std::span<const std::string_view>;

  explicit CostModel(const Catalog& catalog) : catalog_(catalog) {}

  struct Cost {
    std::size_t fixed;
    std::size_t per_item;
  };
  /// Call with each operation in order. `items` are its items that have not run.
  Cost estimate(const Operation& operation, Items items);

 private:
  std::size_t estimate_per_item(std::string_view name, Items items) const;
  [[nodiscard]] Cost estimate_query(const Query& query, Items items) const;
  std::size_t estimate_creation(const Settings& settings);
  std::size_t estimate_mutation(const Mutation& mutation);

  const Catalog& catalog_;
  const Settings* last_planned_ = nullptr;
};

}  // namespace bloomsrv::engine
