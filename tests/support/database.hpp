#pragma once

#include <memory>
#include <string>
#include <vector>

#include "postgres/connection.hpp"
#include "support/process.hpp"

namespace bloomsrv::testing {

/// A temporary PostgreSQL server on a loopback port. The constructor returns once it is ready.
class Database {
 public:
  /// Each of `settings` is NAME=VALUE. If `primary` is not null, the server is its standby.
  explicit Database(std::vector<std::string> settings = {"fsync=off"},
                    const Database* primary = nullptr, std::uint16_t port = find_free_port());
  ~Database();

  void start();
  /// Stops the server in immediate mode, which simulates a crash.
  void stop();

  void promote() const { execute("SELECT pg_promote()"); }
  /// Makes later commits wait for a synchronous standby. Returns once a standby is synchronous.
  void require_standby() const;

  [[nodiscard]] std::uint16_t get_port() const { return port_; }
  [[nodiscard]] pid_t get_pid() const { return server_->get_pid(); }
  [[nodiscard]] std::string get_url(const std::string& user = "admin") const;
  /// Returns the URL for the role "app", which may create schemas and is not a superuser, as on a
  /// managed database. Creates the role on first use.
  [[nodiscard]] std::string get_application_url() const;
  [[nodiscard]] std::unique_ptr<postgres::Connection> connect() const;

  void execute(const std::string& sql) const { connect()->execute(sql); }
  /// Returns the single value that `sql` selects, as text.
  [[nodiscard]] std::string query_value(const std::string& sql) const;

  /// Returns the command line that runs the PostgreSQL program in `words` in this server's
  /// directory.
  [[nodiscard]] std::vector<std::string> build_command(std::vector<std::string> words) const;

 private:
  TempDir directory_;
  const std::uint16_t port_;
  const std::vector<std::string> settings_;
  std::unique_ptr<Process> server_;
};

}  // namespace bloomsrv::testing
