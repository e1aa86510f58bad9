#include "server/database.hpp"

#include <format>

#include "cluster/cluster_store.hpp"
#include "lookup/table_source.hpp"
#include "lookup/trigger.hpp"

namespace bloomsrv::cli {
namespace {

std::runtime_error make_database_error(const postgres::Error& error, std::string_view option) {
  return std::runtime_error(std::format("cannot use the database ({}): {}", option, error.what()));
}

}  // namespace

std::string parse_database_url(std::string_view text) {
  std::string url(text);
  postgres::require_valid_url(url);
  return url;
}

std::unique_ptr<engine::Store> join_cluster(const Options& options) try {
  return std::make_unique<cluster::ClusterStore>(
      cluster::ClusterOptions{options.cluster_url, options.cluster_freshness, options.max_memory,
                              options.snapshot_after_bytes});
} catch (const postgres::Error& error) {
  throw make_database_error(error, "--cluster-url");
}

std::unique_ptr<lookup::Source> open_source(const Options& options,
                                            const engine::Store& store) try {
  return std::make_unique<lookup::TableSource>(
      options.source, !options.cluster_url.empty(), [&store, limit = options.max_memory] {
        return limit - std::min(limit, store.get_catalog().get_used_bytes());
      });
} catch (const postgres::Error& error) {
  throw make_database_error(error, "--source-url");
}

std::string update_triggers(const Options& options, bool should_install, bool print_only) try {
  postgres::Connection connection(options.source.url, postgres::Connection::no_timeout);
  std::string sql = "BEGIN;\n";
  std::string cleanup_sql;
  std::string report;
  for (const lookup::SourceColumn& source : options.source.columns) {
    lookup::SchemaFingerprint schema(connection);
    const lookup::Column column(schema, options.source.table, source);
    if (should_install) column.require_supported();
    const lookup::Trigger trigger(column);
    sql += should_install ? trigger.make_install_sql() : trigger.make_uninstall_sql();
    // The cleanup SQL depends only on the table, so it is the same for every column.
    if (report.empty()) cleanup_sql = trigger.make_cleanup_sql(connection);
    report += std::format("The trigger for {} is {}\n", column.label,
                          should_install ? "installed" : "removed");
  }
  sql += cleanup_sql + "COMMIT;\n";
  if (print_only) return sql;
  // The table's writers queue behind this transaction while it waits for its lock.
  connection.execute("SET lock_timeout = '5s'");
  connection.execute(sql);
  return report;
} catch (const postgres::Error& error) {
  throw make_database_error(error, "--source-url");
}

}  // namespace bloomsrv::cli
