#include "lookup/schema_fingerprint.hpp"

#include <algorithm>

namespace bloomsrv::lookup {

const postgres::Result& SchemaFingerprint::record_query(
    const char* sql, std::vector<postgres::Parameter> parameters) {
  recorded_results_.push_back(connection_.query(sql, parameters));
  queries_.push_back({sql, std::move(parameters)});
  return recorded_results_.back();
}

void SchemaFingerprint::verify(postgres::Connection& connection,
                               std::vector<postgres::Statement> statements) const {
  statements.insert(statements.end(), queries_.begin(), queries_.end());
  const std::vector<postgres::Result> results = connection.run_pipeline(statements);
  if (!std::equal(recorded_results_.rbegin(), recorded_results_.rend(), results.rbegin())) {
    throw std::runtime_error("the table was rewritten, or it or its trigger was altered");
  }
}

}  // namespace bloomsrv::lookup
