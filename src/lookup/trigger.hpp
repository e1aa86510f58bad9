#pragma once

#include "lookup/column.hpp"

namespace bloomsrv::lookup {

/// Generates and verifies the trigger that sends a notification for each new value of a column. The
/// Column must outlive this object.
class Trigger {
 public:
  explicit Trigger(const Column& column);

  /// The install and uninstall scripts are idempotent, and should run in a transaction.
  [[nodiscard]] std::string make_install_sql() const;
  [[nodiscard]] std::string make_uninstall_sql() const;

  /// Returns SQL that drops the triggers left over from a former name of the table or of a column.
  [[nodiscard]] std::string make_cleanup_sql(postgres::Connection& connection) const;

  /// Throws std::runtime_error, naming the command to run, unless the trigger and its function are
  /// installed and unaltered. Records the query in `fingerprint`, which then detects changes to
  /// either.
  void require_installed(SchemaFingerprint& fingerprint) const;

  /// Returns the notification channel, which is also the name of the trigger and of its function.
  [[nodiscard]] const std::string& get_channel() const { return name_; }

 private:
  [[nodiscard]] std::string make_folding_sql() const;
  [[nodiscard]] std::string make_function_body() const;

  const Column& column_;
  std::string name_;
};

}  // namespace bloomsrv::lookup
