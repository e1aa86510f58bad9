#pragma once

#include <bitset>
#include <optional>

#include "lookup/schema_fingerprint.hpp"
#include "lookup/source.hpp"

namespace bloomsrv::lookup {

/// The schema of a source column at one point in time. Two values are equal if and only if they
/// have the same canonical text: PostgreSQL's text output, in lower case if the column ignores
/// case.
struct Column {
  /// Reads the schema, and records the queries in `fingerprint`. Throws std::runtime_error with a
  /// user-facing message if the table or the column does not exist.
  Column(SchemaFingerprint& fingerprint, const std::string& table_name, const SourceColumn& source);

  /// Throws std::runtime_error unless the column's values have a canonical text and are visible to
  /// a trigger.
  void require_supported() const;

  /// Returns the canonical text of `value`, or std::nullopt if only the database can compute it.
  /// The result views `value` or `scratch`.
  std::optional<std::string_view> canonicalize(std::string_view value, std::string& scratch) const;

  [[nodiscard]] bool ignores_case() const { return !sql_folding_collation.empty(); }
  /// Returns SQL for the canonical text of `expression`, which has this column's type.
  [[nodiscard]] std::string make_canonical_sql(std::string_view expression) const;
  /// Returns SQL for the text of `expression` as a bytea, in the encoding that clients send.
  [[nodiscard]] std::string make_bytes_sql(std::string_view expression) const;
  /// Returns a query that tests whether more than `skipped_row_count` rows have the value $1.
  [[nodiscard]] std::string make_exists_sql(int skipped_row_count = 0) const;

  /// The source table, or one of its child tables or partitions.
  struct Table {
    std::string sql_name;
    bool is_partition = false;
    bool bypasses_triggers = false;
  };

  std::string name;
  bool is_lowered;
  /// "TABLE.COLUMN", for messages.
  std::string label;
  /// Quoted identifiers. `sql_table` is schema-qualified.
  std::string sql_schema;
  std::string sql_table;
  std::string sql_name;
  std::vector<std::string> primary_key;
  std::vector<Table> tables;
  /// The oids of `tables`, as a PostgreSQL array literal.
  std::string table_oids;
  std::string type;
  /// The quoted schema of the citext extension. Empty unless the type is citext.
  std::string citext_schema;
  /// The quoted collation that is used to lowercase values. Empty if the column is case-sensitive.
  std::string sql_folding_collation;
  /// The bytes that the database lowercases exactly as ASCII does.
  std::bitset<256> folds_as_ascii;
  bool is_deterministic = true;
  bool is_generated = false;
  std::string database_encoding;
  /// Changes whenever rows may have changed without firing a trigger.
  std::string schema_version;
};

}  // namespace bloomsrv::lookup
