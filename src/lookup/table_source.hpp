#pragma once

#include <deque>

#include "lookup/table_follower.hpp"
#include "postgres/pool.hpp"
#include "util/timer.hpp"

namespace bloomsrv::lookup {

/// A Source backed by a PostgreSQL table. It never alters the schema.
class TableSource final : public Source {
 public:
  /// With `has_replicas`, the result of an insert is delayed until every replica's filter has the
  /// row or is stale. Throws std::runtime_error with a user-facing message.
  TableSource(SourceOptions options, bool has_replicas,
              const std::function<std::uint64_t()>& get_available_bytes);

  [[nodiscard]] const SourceOptions& get_options() const override { return options_; }
  [[nodiscard]] std::vector<engine::ReadOnlyFilter> get_read_only_filters() override;
  [[nodiscard]] bool is_fresh() const override;
  [[nodiscard]] bool is_generated(std::size_t column_index) const override {
    return filters_[column_index].get_column()->is_generated;
  }

  FilterAnswer check_filter(std::size_t column_index, std::string_view value) override {
    return filters_[column_index].check_value(value);
  }
  void check_database(std::size_t column_index, std::string value, FilterAnswer filter_answer,
                      ResultCallback callback) override;
  void insert_row(Row row, ResultCallback callback) override;

 private:
  SourceOptions options_;
  const bool has_replicas_;
  MemoryBudget budget_;
  std::deque<SourceFilter> filters_;
  std::deque<TableFollower> followers_;
  Timer timer_;
  postgres::Pool pool_;
};

}  // namespace bloomsrv::lookup
