#include "lookup/column.hpp"

#include <algorithm>
#include <format>
#include <nlohmann/json.hpp>

#include "bloomsrv/hash.hpp"
#include "operations/identity.hpp"
#include "util/text.hpp"

namespace bloomsrv::lookup {
namespace {

using postgres::quote_identifier;

// $1 is a table on the search path or, failing that, SCHEMA.TABLE.
constexpr const char* find_table_sql = R"(
SELECT t.oid::int8, n.nspname::text, t.relname::text, t.relkind IN ('r', 'p'),
       current_setting('server_encoding'),
       (SELECT coalesce(json_agg(attname ORDER BY attnum), '[]')::text
          FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])
         WHERE indrelid = t.oid AND indisprimary)
  FROM pg_class t JOIN pg_namespace n ON n.oid = t.relnamespace
 WHERE t.oid = coalesce(to_regclass(quote_ident($1)),
                        (SELECT c.oid FROM pg_class c JOIN pg_namespace s ON s.oid = c.relnamespace
                          WHERE s.nspname = split_part($1, '.', 1)::name
                            AND c.relname = substr($1, strpos($1, '.') + 1)::name
                            AND strpos($1, '.') > 0)))";

/// Resolves the type of column $2 of table $1 through any domains, and returns its collation.
constexpr const char* find_type_sql = R"(
WITH RECURSIVE types (type_id, collation_id, is_generated) AS (
  SELECT atttypid, attcollation, attgenerated <> '' FROM pg_attribute
   WHERE attrelid = $1 AND attname = $2 AND attnum > 0 AND NOT attisdropped
  UNION ALL
  SELECT typbasetype, collation_id, is_generated FROM types JOIN pg_type ON oid = type_id WHERE typtype = 'd')
SELECT format_type(type_id, NULL), coalesce(collisdeterministic, true), is_generated,
       (SELECT nspname::text FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace
         WHERE extname = 'citext' AND typname = 'citext' AND n.oid = typnamespace),
       (SELECT nspname::text FROM pg_namespace n WHERE n.oid = collnamespace), collname::text
  FROM types JOIN pg_type t ON t.oid = type_id LEFT JOIN pg_collation c ON c.oid = collation_id
 WHERE typtype <> 'd')";

/// Lists table $1, its partitions and its child tables, each with a schema version for column $2.
constexpr const char* find_descendants_sql = R"(
WITH RECURSIVE family (id) AS (
  SELECT $1::oid UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = id)
SELECT id::text, n.nspname::text, t.relname::text, t.relispartition AND id <> $1,
       t.relkind = 'f' OR a.attgenerated = 'v',
       concat_ws(' ', id, t.relfilenode, a.attnum, a.xmin, extract(epoch FROM pg_postmaster_start_time()),
                 (SELECT string_agg(xmin::text, ' ' ORDER BY inhseqno) FROM pg_inherits WHERE inhrelid = id))
  FROM family JOIN pg_class t ON t.oid = id JOIN pg_namespace n ON n.oid = t.relnamespace
  JOIN pg_attribute a ON a.attrelid = id AND a.attname = $2
 ORDER BY id)";

template <typename Integer>
std::optional<std::string_view> canonicalize_integer(std::string_view text, std::string& scratch) {
  const std::optional value = try_parse_number<Integer>(text);
  if (!value) return std::nullopt;
  return scratch = std::to_string(*value);
}

char to_ascii_lower(char byte) {
  return byte >= 'A' && byte <= 'Z' ? static_cast<char>(byte - 'A' + 'a') : byte;
}

/// Returns the ASCII characters that the database lowercases as ASCII does. Unicode's
/// context-sensitive rules all involve a non-ASCII character, so the result also holds for any text
/// made of these characters.
std::bitset<256> probe_folding(postgres::Connection& connection, const Column& column) {
  const postgres::Result folded =
      connection.query(std::format("SELECT n, {} FROM generate_series(1, 127) n",
                                   column.make_bytes_sql(column.make_canonical_sql("chr(n)"))),
                       {}, postgres::Connection::Plan::uncached);
  std::bitset<256> matches_ascii;
  for (int row = 0; row < folded.get_row_count(); ++row) {
    const auto byte = static_cast<char>(folded.get_integer(0, row));
    matches_ascii[byte] = folded.get_bytes(1, row) == std::string(1, to_ascii_lower(byte));
  }
  return matches_ascii;
}

bool is_text(const Column& column) {
  return column.type == "text" || column.type == "character varying" ||
         !column.citext_schema.empty();
}

}  // namespace

Column::Column(SchemaFingerprint& fingerprint, const std::string& table_name,
               const SourceColumn& source)
    : name(source.name),
      is_lowered(source.is_lowered),
      label(table_name + "." + name),
      sql_name(quote_identifier(name)) {
  const postgres::Result& table = fingerprint.record_query(find_table_sql, {table_name});
  if (table.get_row_count() == 0 || table.get_integer(3) == 0) {
    throw std::runtime_error(std::format(
        "the database has no table '{}' (--source-table); the name is case-sensitive, and must "
        "not be a view",
        table_name));
  }
  sql_schema = quote_identifier(table.get_bytes(1));
  sql_table = sql_schema + "." + quote_identifier(table.get_bytes(2));
  database_encoding = table.get_text(4);
  primary_key = nlohmann::json::parse(table.get_bytes(5));

  const postgres::Result& type_info =
      fingerprint.record_query(find_type_sql, {table.get_integer(0), name});
  if (type_info.get_row_count() == 0) {
    throw std::runtime_error(
        std::format("table '{}' has no column '{}' (--source-column)", table_name, name));
  }
  type = type_info.get_text(0);
  is_deterministic = type_info.get_integer(1) != 0;
  is_generated = type_info.get_integer(2) != 0;
  if (!type_info.get_bytes(3).empty()) citext_schema = quote_identifier(type_info.get_bytes(3));
  if (is_lowered && is_text(*this)) {
    sql_folding_collation =
        quote_identifier(type_info.get_bytes(4)) + "." + quote_identifier(type_info.get_bytes(5));
  } else if (!citext_schema.empty()) {
    // citext ignores the column's collation.
    sql_folding_collation = R"("pg_catalog"."default")";
  }
  if (ignores_case()) folds_as_ascii = probe_folding(fingerprint.get_connection(), *this);

  const postgres::Result& descendants =
      fingerprint.record_query(find_descendants_sql, {table.get_integer(0), name});
  for (int row = 0; row < descendants.get_row_count(); ++row) {
    tables.push_back({quote_identifier(descendants.get_bytes(1, row)) + "." +
                          quote_identifier(descendants.get_bytes(2, row)),
                      descendants.get_integer(3, row) != 0, descendants.get_integer(4, row) != 0});
    table_oids += (row == 0 ? "" : ",") + descendants.get_text(0, row);
    schema_version += descendants.get_text(5, row) + ";";
  }
  table_oids = "{" + table_oids + "}";
}

void Column::require_supported() const {
  const auto reject = [&](const std::string& reason) {
    throw std::runtime_error(std::format("cannot maintain a filter over {}: {}", label, reason));
  };
  if (is_lowered && !is_text(*this)) reject("lower() takes text, and its type is " + type);
  constexpr std::string_view types[] = {"uuid", "smallint", "integer", "bigint"};
  if (!is_text(*this) && !std::ranges::contains(types, type)) {
    reject(
        std::format("equal values of type {} may have different bytes; use text, varchar, citext, "
                    "uuid or an integer",
                    type));
  }
  if (!is_deterministic) {
    reject("its collation is nondeterministic, so equal values may have different bytes");
  }
  // In any other encoding, a character with no UTF-8 form would make the trigger fail the insert.
  constexpr std::string_view encodings[] = {"UTF8", "LATIN1", "SQL_ASCII"};
  if (!std::ranges::contains(encodings, database_encoding)) {
    reject(std::format("text in {} does not map one to one to UTF-8", database_encoding));
  }
  if (std::ranges::any_of(tables, &Table::bypasses_triggers)) {
    reject(
        "the column is virtual or partly in a foreign table, so no trigger fires for its values");
  }
}

std::optional<std::string_view> Column::canonicalize(std::string_view value,
                                                     std::string& scratch) const {
  if (ignores_case()) {
    if (!std::ranges::all_of(value, [&](unsigned char byte) { return folds_as_ascii[byte]; })) {
      return std::nullopt;
    }
    scratch = value;
    std::ranges::transform(scratch, scratch.begin(), to_ascii_lower);
    return scratch;
  }
  if (is_text(*this)) return value;
  if (type == "bigint") return canonicalize_integer<std::int64_t>(value, scratch);
  if (type == "integer") return canonicalize_integer<std::int32_t>(value, scratch);
  if (type == "smallint") return canonicalize_integer<std::int16_t>(value, scratch);
  const std::optional id = type == "uuid" ? engine::parse_id(value) : std::nullopt;
  if (!id) return std::nullopt;
  return scratch = engine::format_id(*id);
}

std::string Column::make_canonical_sql(std::string_view expression) const {
  return ignores_case()
             ? std::format("lower({}::text COLLATE {})", expression, sql_folding_collation)
             : std::format("{}::text", expression);
}

std::string Column::make_bytes_sql(std::string_view expression) const {
  // SQL_ASCII holds any bytes, which must pass unchecked.
  return std::format("convert_to(({})::text, '{}')", expression,
                     database_encoding == "SQL_ASCII" ? database_encoding : "UTF8");
}

std::string Column::make_exists_sql(int skipped_row_count) const {
  // Each predicate matches the expression that an index would have. citext's = is schema-qualified,
  // because outside the search path text's = would be chosen.
  const std::string predicate =
      is_lowered ? std::format("lower({}::text) = {}", sql_name, make_canonical_sql("$1"))
      : citext_schema.empty()
          ? sql_name + " = $1"
          : std::format("{0} OPERATOR({1}.=) $1::{1}.citext", sql_name, citext_schema);
  // The SQL comment changes with `schema_version`, so a stale prepared statement is not reused.
  return std::format("SELECT EXISTS (SELECT FROM {} WHERE {}{}) -- {:x}", sql_table, predicate,
                     skipped_row_count == 0 ? "" : std::format(" OFFSET {}", skipped_row_count),
                     hash_item(schema_version, 0).low);
}

}  // namespace bloomsrv::lookup
