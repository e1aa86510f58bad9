#include "lookup/trigger.hpp"

#include <fmt/format.h>

#include <format>
#include <set>

#include "bloomsrv/hash.hpp"
#include "lookup/digest.hpp"

namespace bloomsrv::lookup {
namespace {

// Type 21 is AFTER INSERT OR UPDATE, FOR EACH ROW, and 'A' is ENABLE ALWAYS.
constexpr const char* find_triggers_sql = R"(
SELECT count(*), string_agg(concat_ws(' ', t.oid, t.xmin, f.xmin), ';' ORDER BY t.oid)
  FROM pg_trigger t JOIN pg_proc f ON f.oid = t.tgfoid
 WHERE t.tgrelid = ANY ($1::oid[]) AND t.tgname = $2 AND t.tgtype = 21 AND t.tgenabled = 'A'
   AND t.tgqual IS NULL AND t.tgattr = '' AND replace(f.prosrc, chr(13), '') = replace($3, chr(13), ''))";

// Lists the bloomsrv triggers of table $1, except inherited ones. The third column is true if
// another table uses the trigger's function.
constexpr const char* find_own_triggers_sql = R"(
SELECT tgname::text, tgfoid::regprocedure::text,
       EXISTS (SELECT FROM pg_trigger o WHERE o.tgfoid = t.tgfoid AND o.tgrelid <> ALL ($2::oid[]))
  FROM pg_trigger t WHERE tgrelid = $1::regclass AND tgparentid = 0 AND tgname ~ '^bloomsrv_(lower_)?[0-9a-f]{16}$'
   AND NOT EXISTS (SELECT FROM pg_inherits i JOIN pg_trigger p ON p.tgrelid = i.inhparent
                    WHERE i.inhrelid = t.tgrelid AND p.tgname = t.tgname))";

std::string make_trigger_name(const std::string& sql_table, const std::string& sql_column,
                              bool is_lowered) {
  return std::format("bloomsrv_{}{:016x}", is_lowered ? "lower_" : "",
                     hash_item(sql_table + sql_column, 0).low);
}

}  // namespace

Trigger::Trigger(const Column& column)
    : column_(column),
      name_(make_trigger_name(column.sql_table, column.sql_name, column.is_lowered)) {}

std::string Trigger::make_cleanup_sql(postgres::Connection& connection) const {
  const postgres::Result columns = connection.query(
      "SELECT attname::text FROM pg_attribute WHERE attrelid = $1::regclass", {column_.sql_table});
  std::set<std::string> current_names;
  for (int row = 0; row < columns.get_row_count(); ++row) {
    for (const bool is_lowered : {false, true}) {
      current_names.insert(make_trigger_name(
          column_.sql_table, postgres::quote_identifier(columns.get_bytes(0, row)), is_lowered));
    }
  }
  const postgres::Result triggers =
      connection.query(find_own_triggers_sql, {column_.sql_table, column_.table_oids});
  std::string sql;
  for (int row = 0; row < triggers.get_row_count(); ++row) {
    if (current_names.contains(triggers.get_text(0, row))) continue;
    sql +=
        triggers.get_integer(2, row) != 0
            ? std::format("DROP TRIGGER {} ON {};\n", triggers.get_bytes(0, row), column_.sql_table)
            : std::format("DROP FUNCTION {} CASCADE;\n", triggers.get_bytes(1, row));
  }
  return sql;
}

/// Returns the PL/pgSQL that lowercases `value`, or "" for a case-sensitive column. It names the
/// collation, since a writer's session would otherwise keep using the column's old collation.
std::string Trigger::make_folding_sql() const {
  if (!column_.ignores_case()) return "";
  return std::format(
      R"(
  BEGIN
    value := {};
  EXCEPTION WHEN undefined_object OR invalid_schema_name OR insufficient_privilege THEN
    -- The collation was renamed, or is in a schema that this writer may not use.
    EXECUTE {} INTO value USING NEW;
  END;)",
      column_.make_canonical_sql("value"),
      postgres::quote_literal(std::format("SELECT lower(($1).{}::text)", column_.sql_name)));
}

/// Installed triggers are compared with this text, so any change to it invalidates them.
std::string Trigger::make_function_body() const {
  return fmt::format(R"(
DECLARE
  value text;
BEGIN
  BEGIN
    value := NEW.{column};
    IF TG_OP = 'UPDATE' AND value = OLD.{column}::text THEN
      RETURN NULL;
    END IF;
  EXCEPTION WHEN undefined_column OR datatype_mismatch THEN
    -- The column was renamed, dropped or given another type, which must not fail the write.
    BEGIN
      EXECUTE 'SELECT ($1).' || {literal} INTO value USING NEW;
    EXCEPTION WHEN undefined_column THEN
      RETURN NULL;
    END;
  END;{folding}
  IF value IS NOT NULL THEN
    PERFORM pg_notify('{channel}', {payload});
  END IF;
  RETURN NULL;
END
)",
                     fmt::arg("column", column_.sql_name),
                     fmt::arg("literal", postgres::quote_literal(column_.sql_name)),
                     fmt::arg("folding", make_folding_sql()), fmt::arg("channel", name_),
                     fmt::arg("payload", make_payload_sql(column_.make_bytes_sql("value"))));
}

std::string Trigger::make_install_sql() const {
  const std::string code = make_function_body();
  std::string dollar_quote = "$body$";
  while (code.contains(dollar_quote)) dollar_quote.insert(1, "_");
  std::string sql = std::format(
      "CREATE OR REPLACE FUNCTION {0}.{1}() RETURNS trigger LANGUAGE plpgsql\n"
      "SET search_path = pg_catalog, pg_temp AS {2}{3}{2};\n",
      column_.sql_schema, name_, dollar_quote, code);
  for (const Column::Table& table : column_.tables) {
    // A partition gets a copy from its parent.
    if (table.is_partition) continue;
    sql += std::format(
        "CREATE OR REPLACE TRIGGER {0} AFTER INSERT OR UPDATE ON {1}\n"
        "FOR EACH ROW EXECUTE FUNCTION {2}.{0}();\n",
        name_, table.sql_name, column_.sql_schema);
  }
  for (const Column::Table& table : column_.tables) {
    sql += std::format("ALTER TABLE {} ENABLE ALWAYS TRIGGER {};\n", table.sql_name, name_);
  }
  return sql;
}

std::string Trigger::make_uninstall_sql() const {
  return std::format("DROP FUNCTION IF EXISTS {}.{}() CASCADE;\n", column_.sql_schema, name_);
}

void Trigger::require_installed(SchemaFingerprint& fingerprint) const {
  const postgres::Result& triggers = fingerprint.record_query(
      find_triggers_sql, {column_.table_oids, name_, make_function_body()});
  if (triggers.get_integer(0) != std::ssize(column_.tables)) {
    throw std::runtime_error(
        std::format("the trigger for {} is missing, disabled or altered; run `bloomsrv source "
                    "install` with the same --source options",
                    column_.label));
  }
}

}  // namespace bloomsrv::lookup
