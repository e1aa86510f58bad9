#include "support/database.hpp"

#include <fmt/format.h>

#include <csignal>

namespace bloomsrv::testing {
namespace {

std::vector<std::string> build_postgres_command(const TempDir& directory,
                                                std::vector<std::string> words) {
  words.insert(words.begin(), {BLOOMSRV_SOURCE_DIR "/scripts/lib/pg", directory / ""});
  return words;
}

/// Returns the path of a data directory that no server has used. Copying it takes a tenth of the
/// time of initdb, which runs once in each process.
std::string get_template_data_directory() {
  static const TempDir directory;
  [[maybe_unused]] static const std::string initdb_output = run_program(
      build_postgres_command(directory, {"initdb", "-D", "data", "-U", "admin", "-A", "trust", "-E",
                                         "UTF8", "--no-locale", "--no-sync"}));
  return directory / "data";
}

}  // namespace

Database::Database(std::vector<std::string> settings, const Database* primary, std::uint16_t port)
    : port_(port), settings_(std::move(settings)) {
  run_program(primary == nullptr
                  ? build_command({"cp", "-a", get_template_data_directory(), "data"})
                  : build_command({"pg_basebackup", "-D", "data", "-d", primary->get_url(),
                                   "--checkpoint=fast", "--write-recovery-conf", "--no-sync"}));
  start();
}

Database::~Database() {
  if (server_) kill(server_->get_pid(), SIGCONT);
  if (server_ && kill(server_->get_pid(), SIGQUIT) == 0) server_->reap();
}

void Database::start() {
  std::vector<std::string> words{
      "postgres", "-D", "data", "-h", "127.0.0.1", "-k", "", "-p", std::to_string(port_)};
  for (const std::string& setting : settings_) words.push_back("--" + setting);
  server_ = std::make_unique<Process>(build_command(words));
  const auto is_ready = [&] {
    return Process(build_command({"pg_isready", "-h", "127.0.0.1", "-p", std::to_string(port_),
                                  "-U", "admin", "-d", "postgres"}))
               .wait() == 0;
  };
  if (!wait_until(is_ready))
    throw std::runtime_error("PostgreSQL did not start: " + server_->read_stderr());
}

void Database::stop() {
  server_->wait(SIGQUIT);
  server_.reset();
}

void Database::require_standby() const {
  execute("ALTER SYSTEM SET synchronous_standby_names = '*'");
  execute("SELECT pg_reload_conf()");
  wait_until_or_throw([&] {
    return query_value("SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'") == "1";
  });
}

std::string Database::get_url(const std::string& user) const {
  return fmt::format("postgresql://{}@127.0.0.1:{}/postgres", user, port_);
}

std::string Database::get_application_url() const {
  if (query_value("to_regrole('app') IS NULL") == "true")
    execute("CREATE ROLE app LOGIN; GRANT CREATE ON DATABASE postgres TO app");
  return get_url("app");
}

std::unique_ptr<postgres::Connection> Database::connect() const {
  return std::make_unique<postgres::Connection>(
      get_url() + "?target_session_attrs=any&application_name=test", std::chrono::minutes(5));
}

std::string Database::query_value(const std::string& sql) const {
  return connect()->query("SELECT (" + sql + ")::text").get_text(0);
}

std::vector<std::string> Database::build_command(std::vector<std::string> words) const {
  return build_postgres_command(directory_, std::move(words));
}

}  // namespace bloomsrv::testing
