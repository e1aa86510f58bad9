#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <vector>

#include "postgres/result.hpp"

struct pg_conn;

namespace bloomsrv::postgres {

/// A value for $1, $2 and so on. Its type is inferred from the statement.
struct Parameter {
  Parameter(std::string_view value) : text(value) {}
  Parameter(const std::string& value) : text(value) {}
  Parameter(std::int64_t value) : text(std::to_string(value)) {}

  /// For a bytea. The bytes are not copied.
  static Parameter from_bytes(std::string_view bytes) {
    Parameter parameter(std::string_view{});
    parameter.binary = bytes.empty() ? "" : bytes;
    return parameter;
  }

  std::string text;
  std::string_view binary{};
};

struct Statement {
  std::string sql;
  std::vector<Parameter> parameters{};
  /// Whether a pipeline commits after this statement. It always commits after the last one.
  bool ends_transaction = false;
};

/// Throws std::invalid_argument unless libpq can parse `url`. The message does not contain `url`.
void require_valid_url(const std::string& url);

std::string quote_identifier(std::string_view name);
std::string quote_literal(std::string_view text);

/// A direct session with the primary, without a pooler and without the role's timeouts. Calls
/// block, so an event loop must not make them. They throw Error, after which the session is
/// unusable unless `Error::is_data_error()`.
class Connection {
 public:
  using Duration = std::chrono::nanoseconds;
  static constexpr Duration no_timeout = std::chrono::hours(24 * 365);

  /// A call throws once the server has sent nothing for `timeout`, or `stop` is requested.
  Connection(const std::string& url, Duration timeout, std::stop_token stop = {});
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  /// A cached statement keeps its parameter types even if its table is altered.
  enum class Plan { cached, uncached };
  Result query(const std::string& sql, const std::vector<Parameter>& parameters = {},
               Plan plan = Plan::cached);
  /// Sends all `statements` before reading any result, so they take one round trip. Each is cached.
  std::vector<Result> run_pipeline(const std::vector<Statement>& statements);
  /// Runs any number of statements, as one transaction unless `sql` has transaction commands.
  void execute(const std::string& sql);
  /// Streams the one-column query `select` through COPY, and calls `on_value` for each non-NULL
  /// value.
  void copy_values(const std::string& select,
                   const std::function<void(std::string_view)>& on_value);

  /// Subscribes to `channel`. Any later call may invoke `on_notification` with a payload.
  void listen(const std::string& channel, std::function<void(std::string_view)> on_notification);
  void await_notifications(Duration duration);

  /// Whether the last call committed locally, but stopped waiting for the standby's confirmation.
  [[nodiscard]] bool is_commit_unconfirmed() const { return is_commit_unconfirmed_; }

 private:
  const char* prepare_statement(const std::string& sql, Plan plan);
  int send_prepared(const char* statement, const std::vector<Parameter>& parameters);
  void flush_output(int was_sent);
  pg_result* read_next_result();
  /// Stores a failed `result` in `error`. Returns true if the server closes the session after it.
  bool record_error(const pg_result* result, std::optional<Error>& error) const;
  Result read_last_result(int was_sent);
  bool poll_socket(short events, Duration duration);
  void wait_and_receive(short events);
  void consume_input();
  [[noreturn]] void throw_connection_error() const;

  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
  const Duration timeout_;
  const std::stop_token stop_;
  std::map<std::string, std::string> prepared_statements_;
  std::function<void(std::string_view)> on_notification_;
  bool is_commit_unconfirmed_ = false;
};

}  // namespace bloomsrv::postgres
