#include "lookup/registration.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cassert>
#include <format>
#include <set>

namespace bloomsrv::lookup {
namespace {

using postgres::Connection;
using postgres::quote_identifier;
using postgres::Statement;

constexpr std::string_view unique_violation = "23505";

/// A source column and the new row's value for it.
struct ColumnValue {
  SourceFilter& filter;
  std::shared_ptr<const Column> column;
  /// The submitted value or, after the insert, the stored value. Empty if there is none.
  std::string value{};
  /// The canonical bytes of the stored value.
  std::string canonical{};
};

/// Builds the INSERT for `row`. The statement returns the primary key and `response_columns` as
/// JSON, followed by the stored value and the canonical bytes for each of `column_values`.
std::string make_insert_sql(const std::vector<ColumnValue>& column_values, const Row& row,
                            std::vector<std::string> response_columns) {
  assert(!column_values.empty());
  const Column& first_column = *column_values.front().column;
  std::vector<std::string> names;
  std::vector<std::string> placeholders;
  for (const auto& field : row) {
    names.push_back(quote_identifier(field.first));
    placeholders.push_back(std::format("${}", names.size()));
  }
  std::erase_if(response_columns, [&](const std::string& name) {
    return std::ranges::contains(first_column.primary_key, name);
  });
  response_columns.insert(response_columns.begin(), first_column.primary_key.begin(),
                          first_column.primary_key.end());
  std::ranges::transform(response_columns, response_columns.begin(), quote_identifier);
  std::set<std::string> returned_columns(response_columns.begin(), response_columns.end());
  std::string stored_values_sql;
  for (const ColumnValue& column_value : column_values) {
    const Column& column = *column_value.column;
    returned_columns.insert(column.sql_name);
    stored_values_sql +=
        std::format(", {}, {}", column.make_bytes_sql(column.sql_name),
                    column.make_bytes_sql(column.make_canonical_sql(column.sql_name)));
  }
  return fmt::format(
      "WITH added AS (INSERT INTO {} {} RETURNING {}) "
      "SELECT (SELECT row_to_json(shown.*)::text FROM (SELECT {}) shown){} FROM added",
      first_column.sql_table,
      row.empty()
          ? "DEFAULT VALUES"
          : fmt::format("({}) VALUES ({})", fmt::join(names, ", "), fmt::join(placeholders, ", ")),
      fmt::join(returned_columns, ", "), fmt::join(response_columns, ", "), stored_values_sql);
}

/// Returns a `taken` result if more than `max_row_count` rows have any one of `column_values`.
/// `statements` run first, in the same round trip.
std::optional<DatabaseResult> find_conflict(Connection& connection,
                                            const std::vector<ColumnValue>& column_values,
                                            int max_row_count,
                                            std::vector<Statement> statements = {}) {
  std::size_t result_index = statements.size();
  for (const ColumnValue& column_value : column_values) {
    if (!column_value.value.empty())
      statements.push_back(
          {column_value.column->make_exists_sql(max_row_count), {column_value.value}});
  }
  if (statements.empty()) return std::nullopt;
  const std::vector<postgres::Result> results = connection.run_pipeline(statements);
  for (const ColumnValue& column_value : column_values) {
    if (column_value.value.empty() || results[result_index++].get_integer(0) == 0) continue;
    // The other row's notification may not have arrived yet.
    column_value.filter.add_value(column_value.value);
    return DatabaseResult{
        DatabaseResult::taken,
        column_values.size() == 1 ? "" : "Already taken: " + column_value.column->name};
  }
  return std::nullopt;
}

/// Detects a concurrent insert of the same stored values, after this transaction's insert. Uses
/// advisory locks, so it needs no unique index.
std::optional<DatabaseResult> find_concurrent_conflict(
    Connection& connection, const std::vector<ColumnValue>& column_values) {
  // Locks are acquired in sorted order, which prevents deadlocks.
  std::set<std::int64_t> lock_keys;
  for (const ColumnValue& column_value : column_values) {
    lock_keys.insert(static_cast<std::int64_t>(hash_item(column_value.canonical, 0).low));
  }
  // A deferred constraint could wait for a concurrent transaction at COMMIT while this one holds
  // the advisory locks, so check constraints first.
  std::vector<Statement> statements{{"SET CONSTRAINTS ALL IMMEDIATE"}};
  for (const std::int64_t lock_key : lock_keys)
    statements.push_back({"SELECT pg_advisory_xact_lock($1)", {lock_key}});
  return find_conflict(connection, column_values, 1, std::move(statements));
}

/// Inserts `row`, and updates `column_values` with the stored values.
/// REQUIRES: an open transaction, which the caller commits or rolls back.
DatabaseResult insert_row(Connection& connection, std::vector<ColumnValue>& column_values,
                          const Row& row, const std::vector<std::string>& response_columns) {
  std::vector<postgres::Parameter> values;
  for (const auto& field : row) values.emplace_back(field.second);
  const postgres::Result inserted_row = connection.query(
      make_insert_sql(column_values, row, response_columns), values, Connection::Plan::uncached);
  if (inserted_row.get_row_count() == 0)
    return {DatabaseResult::invalid, "a trigger on the table dropped or moved the row"};
  int field_index = 0;
  for (ColumnValue& column_value : column_values) {
    column_value.value = inserted_row.get_text(++field_index);
    column_value.canonical = inserted_row.get_text(++field_index);
    if (column_value.value.empty() && column_value.column->is_generated) {
      return {DatabaseResult::invalid, column_value.column->name + " would be missing or empty"};
    }
  }
  return find_concurrent_conflict(connection, column_values)
      .value_or(DatabaseResult{DatabaseResult::inserted, inserted_row.get_text(0)});
}

void commit_transaction(Connection& connection) try {
  connection.execute("COMMIT");
} catch (const postgres::Error& error) {
  if (error.is_data_error()) throw;
  // Prevent a retry, which could report the caller's own row as taken.
  throw postgres::Error(postgres::Error::timed_out, "the row may or may not have been inserted");
}

}  // namespace

DatabaseResult register_row(Connection& connection, std::deque<SourceFilter>& filters,
                            const Row& row, const std::vector<std::string>& response_columns) {
  std::vector<ColumnValue> column_values;
  for (SourceFilter& filter : filters) {
    ColumnValue column_value{filter, filter.get_column()};
    if (row.contains(column_value.column->name))
      column_value.value = row.at(column_value.column->name);
    column_values.push_back(std::move(column_value));
  }
  if (const std::optional conflict = find_conflict(connection, column_values, 0)) return *conflict;
  connection.execute("BEGIN");
  DatabaseResult result{};
  try {
    result = insert_row(connection, column_values, row, response_columns);
  } catch (const postgres::Error& error) {
    if (error.is_data_error()) connection.execute("ROLLBACK");
    if (error.state != unique_violation) throw;
    return find_conflict(connection, column_values, 0)
        .value_or(
            DatabaseResult{DatabaseResult::taken, std::format("Already taken: {}", error.what())});
  }
  if (result.kind != DatabaseResult::inserted) {
    connection.execute("ROLLBACK");
    return result;
  }
  commit_transaction(connection);
  for (const ColumnValue& column_value : column_values)
    column_value.filter.add_digest(compute_digest(column_value.canonical));
  return result;
}

}  // namespace bloomsrv::lookup
