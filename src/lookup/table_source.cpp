#include "lookup/table_source.hpp"

#include <algorithm>
#include <format>

#include "lookup/registration.hpp"
#include "lookup/trigger.hpp"

namespace bloomsrv::lookup {
namespace {

using postgres::Connection;

constexpr unsigned pool_size = 4;
constexpr std::chrono::seconds query_timeout{5};

// Lists the base columns of the generated column $2. In pg_depend the dependent object is the
// expression since PostgreSQL 15, and the column in earlier versions.
constexpr const char* find_base_columns_sql = R"(
SELECT base.attname::text FROM pg_attribute own
  JOIN pg_attrdef e ON e.adrelid = own.attrelid AND e.adnum = own.attnum
  JOIN pg_attribute base ON base.attrelid = own.attrelid AND base.attnum > 0 AND base.attnum <> own.attnum
 WHERE own.attrelid = $1::regclass AND own.attname = $2
   AND EXISTS (SELECT FROM pg_depend
                WHERE (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, base.attrelid, base.attnum)
                  AND (classid, objid, objsubid) IN (('pg_attrdef'::regclass, e.oid, 0),
                                                     ('pg_class'::regclass, own.attrelid, own.attnum)))
 ORDER BY base.attnum)";

/// Reads the column's schema, and throws at startup for errors that would fail every request.
Column load_and_validate_column(Connection& connection, const std::string& table,
                                const SourceColumn& source) {
  SchemaFingerprint fingerprint(connection);
  Column column(fingerprint, table, source);
  column.require_supported();
  Trigger(column).require_installed(fingerprint);
  // 32 zeros are valid input for every supported type.
  connection.query("EXPLAIN " + column.make_exists_sql(), {std::string(32, '0')});
  return column;
}

/// Returns the names of `columns`, with each generated column replaced by its base columns.
std::vector<std::string> get_default_register_columns(Connection& connection,
                                                      const std::vector<Column>& columns) {
  std::vector<std::string> names;
  const auto add_name = [&](const std::string& name) {
    if (!std::ranges::contains(names, name)) names.push_back(name);
  };
  for (const Column& column : columns) {
    if (!column.is_generated) {
      add_name(column.name);
      continue;
    }
    const postgres::Result base_columns =
        connection.query(find_base_columns_sql, {column.sql_table, column.name});
    for (int row = 0; row < base_columns.get_row_count(); ++row)
      add_name(base_columns.get_text(0, row));
  }
  return names;
}

/// Throws unless all `options.register_columns` exist and include each non-generated source column.
void validate_register_columns(Connection& connection, const SourceOptions& options,
                               const std::vector<Column>& columns) {
  for (const Column& column : columns) {
    if (column.is_generated || std::ranges::contains(options.register_columns, column.name))
      continue;
    throw std::runtime_error(
        std::format("--register-columns must have each --source-column among them unless it is "
                    "generated, and lacks '{}'",
                    column.name));
  }
  for (const std::string& name : options.register_columns) {
    const char* const find_column_sql =
        "SELECT FROM pg_attribute WHERE attrelid = $1::regclass AND attname = $2 AND attnum > 0";
    if (connection.query(find_column_sql, {columns.front().sql_table, name}).get_row_count() == 0) {
      throw std::runtime_error(
          std::format("table '{}' has no column '{}' (--register-columns)", options.table, name));
    }
  }
}

DatabaseResult to_database_result(const postgres::Error& error) {
  return {error.is_data_error() ? DatabaseResult::invalid : DatabaseResult::unreachable,
          error.get_public_message()};
}

}  // namespace

TableSource::TableSource(SourceOptions options, bool has_replicas,
                         const std::function<std::uint64_t()>& get_available_bytes)
    : options_(std::move(options)),
      has_replicas_(has_replicas),
      pool_(options_.url, pool_size, query_timeout) {
  Connection connection(options_.url, query_timeout);
  std::vector<Column> columns;
  columns.reserve(options_.columns.size());
  for (const SourceColumn& source : options_.columns)
    columns.push_back(load_and_validate_column(connection, options_.table, source));
  if (options_.register_columns.empty())
    options_.register_columns = get_default_register_columns(connection, columns);
  validate_register_columns(connection, options_, columns);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    SourceFilter& filter =
        filters_.emplace_back(std::move(columns[i]), options_.freshness, budget_);
    followers_.emplace_back(options_, options_.columns[i], filter, get_available_bytes);
  }
}

std::vector<engine::ReadOnlyFilter> TableSource::get_read_only_filters() {
  std::vector<engine::ReadOnlyFilter> read_only(filters_.size());
  std::ranges::transform(filters_, read_only.begin(), [](const SourceFilter& filter) {
    return engine::ReadOnlyFilter{"source:" + filter.get_column()->label,
                                  [&filter] { return filter.get_entry(); }};
  });
  return read_only;
}

bool TableSource::is_fresh() const {
  return std::ranges::all_of(filters_, [](const SourceFilter& filter) {
    return filter.get_freshness().covers(engine::get_uptime());
  });
}

void TableSource::check_database(std::size_t column_index, std::string value,
                                 FilterAnswer filter_answer, ResultCallback callback) {
  pool_.post(
      {[&filter = filters_[column_index], value = std::move(value), filter_answer,
        callback](Connection& connection) {
         const bool is_taken =
             connection.query(filter.get_column()->make_exists_sql(), {value}).get_integer(0) != 0;
         if (!is_taken && filter_answer == FilterAnswer::maybe) filter.count_false_positive();
         callback({is_taken ? DatabaseResult::taken : DatabaseResult::available});
       },
       [callback](const postgres::Error& error) { callback(to_database_result(error)); }});
}

void TableSource::insert_row(Row row, ResultCallback callback) {
  const auto finish = [this, callback = std::move(callback)](const DatabaseResult& result) {
    if (!has_replicas_) return callback(result);
    timer_.run_after(filters_.front().get_freshness().get_commit_wait(), [=] { callback(result); });
  };
  pool_.post_writer(
      {[this, row = std::move(row), finish](Connection& connection) {
         finish(register_row(connection, filters_, row, options_.register_columns));
       },
       [finish](const postgres::Error& error) { finish(to_database_result(error)); }});
}

}  // namespace bloomsrv::lookup
