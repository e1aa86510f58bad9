#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "engine/read_only_filter.hpp"

// The interface of the two-tier lookup. It does not depend on libpq.
namespace bloomsrv::lookup {

inline constexpr std::size_t max_columns = 12;

struct SourceColumn {
  std::string name;
  /// True if the column was specified as lower(NAME).
  bool is_lowered = false;

  bool operator==(const SourceColumn&) const = default;
};

struct SourceOptions {
  std::string url;
  std::string table = "users";
  /// The column names are distinct.
  std::vector<SourceColumn> columns;
  /// The columns that /register accepts. If empty, defaults to `columns`, with each generated
  /// column replaced by its base columns.
  std::vector<std::string> register_columns;
  std::chrono::milliseconds freshness{100};
};

/// The result of a lookup in the filter alone. `unknown` means that the filter cannot be used for
/// the value.
enum class FilterAnswer { absent, maybe, unknown };

/// The result of a lookup or an insert in the database.
struct DatabaseResult {
  enum Kind { available, taken, inserted, invalid, unreachable } kind;
  /// The inserted row as JSON, or an error message.
  std::string text{};
};

/// Maps column names to values in text form.
using Row = std::map<std::string, std::string>;

/// Columns of a database table, each with a filter in front of it. A `column_index` is an index
/// into SourceOptions::columns. Thread-safe, and no call blocks on the database.
class Source {
 public:
  /// Called once, on another thread.
  using ResultCallback = std::function<void(const DatabaseResult&)>;

  virtual ~Source() = default;

  [[nodiscard]] virtual const SourceOptions& get_options() const = 0;
  [[nodiscard]] virtual std::vector<engine::ReadOnlyFilter> get_read_only_filters() = 0;
  /// Returns false if any column's filter is stale, so that all its lookups go to the database.
  [[nodiscard]] virtual bool is_fresh() const = 0;
  /// Returns true if the database computes the column's value, so that a new row cannot supply one.
  [[nodiscard]] virtual bool is_generated(std::size_t column_index) const = 0;

  virtual FilterAnswer check_filter(std::size_t column_index, std::string_view value) = 0;
  /// Looks up a `value` that check_filter() did not report as absent, and passes the result to
  /// `callback`. `filter_answer` is used to count false positives.
  virtual void check_database(std::size_t column_index, std::string value,
                              FilterAnswer filter_answer, ResultCallback callback) = 0;
  /// Inserts `row` unless one of its values is taken, and passes the result to `callback`.
  virtual void insert_row(Row row, ResultCallback callback) = 0;
};

}  // namespace bloomsrv::lookup
