#include "postgres/connection.hpp"

#include <libpq-fe.h>
#include <poll.h>
#include <spdlog/spdlog.h>

#include <boost/algorithm/string.hpp>
#include <boost/endian/conversion.hpp>
#include <optional>
#include <utility>

namespace bloomsrv::postgres {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::size_t max_prepared_statement_count = 100;
constexpr int binary_format = 1;

template <typename T>
using LibpqPointer = std::unique_ptr<T, decltype(&PQfreemem)>;

std::string join_lines(std::string text) {
  boost::trim(text);
  boost::replace_all(text, "\n\t", " ");
  boost::replace_all(text, "\n", "; ");
  return text;
}

std::string get_error_field(const PGresult* result, int code) {
  const char* const text = PQresultErrorField(result, code);
  return text != nullptr ? text : "";
}

/// The message may be localized and its SQLSTATE is generic, so the warning is identified by the
/// PostgreSQL source file that raised it.
bool is_sync_replication_warning(const PGresult* warning) {
  return get_error_field(warning, PG_DIAG_SOURCE_FILE) == "syncrep.c" ||
         get_error_field(warning, PG_DIAG_MESSAGE_PRIMARY).find("synchronous replication") !=
             std::string::npos;
}

/// A warning may accompany every commit, so each kind is logged at most once a minute.
void log_warning(const PGresult* warning) {
  static std::mutex mutex;
  static std::map<std::string, Clock::time_point> next_log_times;
  const std::lock_guard lock(mutex);
  Clock::time_point& next_log_time =
      next_log_times[get_error_field(warning, PG_DIAG_SOURCE_FUNCTION) +
                     get_error_field(warning, PG_DIAG_SQLSTATE)];
  if (Clock::now() < next_log_time) return;
  next_log_time = Clock::now() + 1min;
  spdlog::warn("the database warns: {}",
               join_lines(get_error_field(warning, PG_DIAG_MESSAGE_PRIMARY)));
}

void require_no_nul(const std::vector<Parameter>& parameters) {
  for (const Parameter& parameter : parameters) {
    if (parameter.text.contains('\0')) throw Error("22021", "text in PostgreSQL cannot hold a NUL");
  }
}

/// Blocks. libpq's asynchronous connect would still block on DNS, and would never move on from an
/// unresponsive host.
PGconn* connect_to_primary(const std::string& url) {
  // Parameters in `url`, which is passed as `dbname`, override the keys before `dbname`.
  const char* const keys[] = {"connect_timeout",           "target_session_attrs",
                              "fallback_application_name", "keepalives_idle",
                              "tcp_user_timeout",          "dbname",
                              "client_encoding",           nullptr};
  const char* const values[] = {"2",     "primary",   "bloomsrv", "10",
                                "15000", url.c_str(), "UTF8",     nullptr};
  return PQconnectdbParams(keys, values, 1);
}

}  // namespace

void require_valid_url(const std::string& url) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  // An unescaped @ in a password would turn the rest of the password into a host name, which
  // appears in error messages.
  bool is_valid = options != nullptr;
  for (const auto* option = options.get(); is_valid && option->keyword != nullptr; ++option) {
    const std::string_view key = option->keyword;
    const std::string_view value = option->val != nullptr ? option->val : "";
    if (key == "host") is_valid = value.find('@', 1) == std::string_view::npos;
    if (key == "port") is_valid = value.find_first_not_of("0123456789,") == std::string_view::npos;
  }
  if (!is_valid) {
    throw std::invalid_argument(
        "expected a URL such as postgresql://user:password@host/database, with any of @ / : % in "
        "the password percent-encoded");
  }
}

std::string quote_identifier(std::string_view name) {
  return '"' + boost::replace_all_copy(std::string(name), "\"", "\"\"") + '"';
}

std::string quote_literal(std::string_view text) {
  const std::string escaped = boost::replace_all_copy(std::string(text), "\\", "\\\\");
  return (escaped == text ? "'" : "E'") + boost::replace_all_copy(escaped, "'", "''") + "'";
}

Connection::Connection(const std::string& url, Duration timeout, std::stop_token stop)
    : connection_(connect_to_primary(url), PQfinish), timeout_(timeout), stop_(std::move(stop)) {
  if (PQstatus(connection_.get()) != CONNECTION_OK || PQsetnonblocking(connection_.get(), 1) != 0) {
    throw_connection_error();
  }
  PQsetNoticeReceiver(
      connection_.get(),
      [](void* is_unconfirmed, const PGresult* notice) {
        if (get_error_field(notice, PG_DIAG_SEVERITY_NONLOCALIZED) != "WARNING") return;
        *static_cast<bool*>(is_unconfirmed) |= is_sync_replication_warning(notice);
        log_warning(notice);
      },
      &is_commit_unconfirmed_);
  // Detects a pooler, which reports a process id of its own. This precedes any SET, which a pooler
  // would leak to its other clients.
  if (read_last_result(PQsendQuery(connection_.get(), "SELECT pg_backend_pid()")).get_text(0) !=
      std::to_string(PQbackendPID(connection_.get()))) {
    throw Error(Error::rejected,
                "a pooler is in the way, and could lose settings, locks and notifications; connect "
                "to PostgreSQL itself");
  }
  // The role's settings must not hide rows or warnings, or keep a statement from seeing commits.
  // Its timeouts must not abort a long load, so they are cleared as pg_dump clears them.
  // `tcp_user_timeout` ends a session that cannot send to a paused process, which would block
  // vacuum and notifications.
  execute(
      std::string("SET row_security = off; SET client_min_messages = warning; SET jit = off; "
                  "SET tcp_user_timeout = '1min'; "
                  "SET default_transaction_isolation = 'read committed'; "
                  "SET statement_timeout = 0; SET lock_timeout = 0; SET idle_session_timeout = 0; "
                  "SET idle_in_transaction_session_timeout = 0;") +
      (PQserverVersion(connection_.get()) >= 170000 ? "SET transaction_timeout = 0" : ""));
}

Result Connection::query(const std::string& sql, const std::vector<Parameter>& parameters,
                         Plan plan) {
  return read_last_result(send_prepared(prepare_statement(sql, plan), parameters));
}

std::vector<Result> Connection::run_pipeline(const std::vector<Statement>& statements) {
  std::vector<const char*> names;
  for (const Statement& statement : statements) {
    names.push_back(prepare_statement(statement.sql, Plan::cached));
    if (*names.back() == '\0') throw Error(Error::rejected, "the prepared statement cache is full");
    require_no_nul(statement.parameters);
  }
  PGconn* const connection = connection_.get();
  if (PQenterPipelineMode(connection) == 0) throw_connection_error();
  int pending_sync_count = 0;
  for (std::size_t i = 0; i < statements.size(); ++i) {
    if (send_prepared(names[i], statements[i].parameters) == 0) throw_connection_error();
    if (!statements[i].ends_transaction && i + 1 != statements.size()) continue;
    if (PQpipelineSync(connection) == 0) throw_connection_error();
    ++pending_sync_count;
  }
  flush_output(1);
  std::vector<Result> results;
  std::optional<Error> error;
  while (pending_sync_count != 0) {
    PGresult* const next = read_next_result();
    if (PQstatus(connection) != CONNECTION_OK && next == nullptr) throw_connection_error();
    if (next == nullptr) continue;
    Result result(next);
    if (record_error(next, error)) throw Error(*error);
    if (PQresultStatus(next) == PGRES_PIPELINE_SYNC) {
      --pending_sync_count;
    } else {
      results.push_back(std::move(result));
    }
  }
  if (PQexitPipelineMode(connection) == 0) throw_connection_error();
  if (error) throw Error(*error);
  if (on_notification_) consume_input();
  return results;
}

int Connection::send_prepared(const char* statement, const std::vector<Parameter>& parameters) {
  require_no_nul(parameters);
  std::vector<const char*> values;
  std::vector<int> sizes;
  std::vector<int> formats;
  for (const Parameter& parameter : parameters) {
    const bool is_binary = parameter.binary.data() != nullptr;
    values.push_back(is_binary ? parameter.binary.data() : parameter.text.c_str());
    sizes.push_back(static_cast<int>(parameter.binary.size()));
    formats.push_back(is_binary ? binary_format : 0);
  }
  return PQsendQueryPrepared(connection_.get(), statement, static_cast<int>(values.size()),
                             values.data(), sizes.data(), formats.data(), binary_format);
}

/// Returns the name of the prepared statement for `sql`. With Plan::uncached or a full cache, that
/// is the unnamed statement, which the next one replaces.
const char* Connection::prepare_statement(const std::string& sql, Plan plan) {
  if (const auto prepared = prepared_statements_.find(sql);
      prepared != prepared_statements_.end()) {
    return prepared->second.c_str();
  }
  const bool should_cache =
      plan == Plan::cached && prepared_statements_.size() < max_prepared_statement_count;
  const std::string name = should_cache ? std::to_string(prepared_statements_.size()) : "";
  read_last_result(PQsendPrepare(connection_.get(), name.c_str(), sql.c_str(), 0, nullptr));
  return should_cache ? (prepared_statements_[sql] = name).c_str() : "";
}

void Connection::execute(const std::string& sql) {
  read_last_result(PQsendQuery(connection_.get(), sql.c_str()));
}

void Connection::copy_values(const std::string& select,
                             const std::function<void(std::string_view)>& on_value) {
  execute("COPY (" + select + ") TO STDOUT (FORMAT binary)");
  // Each message is a row: a count of fields, a length and the value. The first has a header too.
  constexpr int header_size = 19;
  constexpr int prefix_size = 6;
  for (int skip = header_size;;) {
    char* data = nullptr;
    const int size = PQgetCopyData(connection_.get(), &data, 1);
    const LibpqPointer<char> row(data, PQfreemem);
    if (size == -1) break;
    if (size < 0) throw_connection_error();
    if (size == 0) {
      wait_and_receive(POLLIN);
      continue;
    }
    const int start = std::exchange(skip, 0) + prefix_size;
    if (size >= start &&
        boost::endian::load_big_s32(reinterpret_cast<unsigned char*>(data) + start - 4) >= 0) {
      on_value({data + start, static_cast<std::size_t>(size - start)});
    }
  }
  read_last_result(1);
}

void Connection::listen(const std::string& channel,
                        std::function<void(std::string_view)> on_notification) {
  on_notification_ = std::move(on_notification);
  execute("LISTEN " + quote_identifier(channel));
}

void Connection::await_notifications(Duration duration) {
  for (const auto end = Clock::now() + duration; poll_socket(POLLIN, end - Clock::now());)
    consume_input();
}

void Connection::flush_output(int was_sent) {
  if (was_sent == 0) throw_connection_error();
  is_commit_unconfirmed_ = false;
  for (int unsent = 0; (unsent = PQflush(connection_.get())) != 0;
       wait_and_receive(POLLIN | POLLOUT)) {
    if (unsent < 0) throw_connection_error();
  }
}

PGresult* Connection::read_next_result() {
  while (PQisBusy(connection_.get()) != 0) wait_and_receive(POLLIN);
  return PQgetResult(connection_.get());
}

bool Connection::record_error(const PGresult* result, std::optional<Error>& error) const {
  if (PQresultStatus(result) != PGRES_FATAL_ERROR) return false;
  if (get_error_field(result, PG_DIAG_SQLSTATE).empty()) throw_connection_error();
  error.emplace(get_error_field(result, PG_DIAG_SQLSTATE),
                get_error_field(result, PG_DIAG_MESSAGE_PRIMARY));
  return get_error_field(result, PG_DIAG_SEVERITY_NONLOCALIZED) != "ERROR";
}

/// Flushes the query, waits until the server is idle or has begun a COPY, and returns the last
/// result. `was_sent` is the return value of the PQsend function.
Result Connection::read_last_result(int was_sent) {
  flush_output(was_sent);
  Result last;
  std::optional<Error> error;
  while (PGresult* const result = read_next_result()) {
    last = Result(result);
    if (PQresultStatus(result) == PGRES_COPY_OUT || record_error(result, error)) break;
  }
  if (error) throw Error(*error);
  if (on_notification_) consume_input();
  return last;
}

/// Waits for `events` on the socket. Returns false once `duration` has passed.
bool Connection::poll_socket(short events, Duration duration) {
  for (const auto end = Clock::now() + duration; duration > 0s; duration = end - Clock::now()) {
    if (stop_.stop_requested()) throw Error(Error::timed_out, "the database call was cancelled");
    pollfd socket{PQsocket(connection_.get()), events, 0};
    const timespec poll_timeout{0, std::min<Duration>(duration, 50ms).count()};
    if (ppoll(&socket, 1, &poll_timeout, nullptr) > 0) return true;
  }
  return false;
}

/// Waits for `events` and reads the available input. Throws Error after `timeout_`.
void Connection::wait_and_receive(short events) {
  if (!poll_socket(events, timeout_))
    throw Error(Error::timed_out, "the database is not answering");
  consume_input();
}

/// Reads the available input, and passes any notifications to `on_notification_`.
void Connection::consume_input() {
  if (PQconsumeInput(connection_.get()) == 0) throw_connection_error();
  while (on_notification_) {
    const LibpqPointer<PGnotify> notification(PQnotifies(connection_.get()), PQfreemem);
    if (!notification) break;
    on_notification_(notification->extra);
  }
}

void Connection::throw_connection_error() const {
  throw Error(Error::connection_failed, join_lines(PQerrorMessage(connection_.get())));
}

}  // namespace bloomsrv::postgres
