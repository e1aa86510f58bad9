#pragma once

#include <deque>

#include "postgres/connection.hpp"

namespace bloomsrv::lookup {

/// Records schema queries and their results, to detect schema changes. A query may take its
/// parameters from an earlier result. All can still be repeated in one round trip: if a parameter
/// would now differ, so does that earlier result.
class SchemaFingerprint {
 public:
  /// `connection` must outlive all calls of record_query().
  explicit SchemaFingerprint(postgres::Connection& get_connection) : connection_(get_connection) {}

  /// Runs `sql` and records it. The result is valid for the lifetime of this object.
  const postgres::Result& record_query(const char* sql,
                                       std::vector<postgres::Parameter> parameters);
  /// Returns the connection, for queries whose results are determined by the recorded ones.
  [[nodiscard]] postgres::Connection& get_connection() const { return connection_; }

  /// Repeats the recorded queries on `connection`, and throws std::runtime_error if any result
  /// differs. `statements` run first, in the same round trip.
  void verify(postgres::Connection& connection,
              std::vector<postgres::Statement> statements = {}) const;

 private:
  postgres::Connection& connection_;
  std::vector<postgres::Statement> queries_;
  std::deque<postgres::Result> recorded_results_;
};

}  // namespace bloomsrv::lookup
