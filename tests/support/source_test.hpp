#pragma once

#include <boost/algorithm/hex.hpp>
#include <boost/algorithm/string/replace.hpp>

#include "server/database.hpp"
#include "server/flags.hpp"
#include "support/database.hpp"
#include "support/delay_proxy.hpp"
#include "support/resp_test.hpp"

namespace bloomsrv::testing {

inline std::string percent_encode(const std::string& text) {
  std::string encoded;
  for (const char byte : text) encoded += "%" + boost::algorithm::hex(std::string(1, byte));
  return encoded;
}

/// A fixture with a PostgreSQL table of user_1 to user_1000. Each test calls `start_serving` once
/// its table is ready. The daemon's role is not a superuser, and has timeouts of 300 ms.
class SourceTest : public RespTest {
 protected:
  void SetUp() override {
    database.execute(
        "CREATE TABLE users (id bigserial PRIMARY KEY, username text UNIQUE NOT NULL, name text);"
        "INSERT INTO users (username) SELECT 'user_' || generate_series(1, 1000);"
        "CREATE ROLE app LOGIN IN ROLE pg_read_all_data, pg_write_all_data");
    database.execute(database.query_value(
        "SELECT string_agg(format('ALTER ROLE app SET %I = 300', name), ';') FROM pg_settings "
        "WHERE name ~ '^(statement|lock|transaction|idle_.*session)_timeout$'"));
    options.source = {database.get_url("app"), "users", {{"username"}}, {"username", "name"}};
  }

  void set_source(const std::string& table, std::vector<lookup::SourceColumn> columns) {
    options.source = {database.get_url("app"), table, std::move(columns), {}};
  }
  void set_source(const std::string& table, const std::string& column) {
    set_source(table, std::vector<lookup::SourceColumn>{{column}});
  }

  void install_trigger() {
    cli::Options owner_options = options;
    boost::replace_first(owner_options.source.url, "//app@", "//admin@");
    cli::update_triggers(owner_options, true, false);
  }

  /// Makes the daemon connect to the database through `proxy`, from its next start.
  void route_through_proxy(const DelayProxy& proxy) {
    boost::replace_last(options.source.url, std::to_string(database.get_port()),
                        std::to_string(proxy.get_port()));
  }

  /// Installs the trigger, starts the daemon, and waits until its filters answer lookups.
  void start_serving() {
    install_trigger();
    RespTest::SetUp();
    wait_for_filters();
  }

  /// Waits until the filter of each source column answers a lookup of an absent value.
  void wait_for_filters() {
    for (const lookup::SourceColumn& column : options.source.columns) {
      ASSERT_TRUE(wait_until([&] {
        return describe_check(std::to_string(++last_probe_value_), column.name) == "free by bloom";
      }));
    }
  }

  /// Sends GET /check for `value` in `column`, which defaults to the first source column.
  Response check_value(const std::string& value, Client& http_client, std::string column = "") {
    if (column.empty()) column = options.source.columns[0].name;
    return http_client.send_request(
        "GET", "/check?" + percent_encode(column) + "=" + percent_encode(value));
  }
  Response check_value(const std::string& value) { return check_value(value, *client); }

  /// Returns the result of /check as text, such as "free by bloom", "taken by database" or "503".
  std::string describe_check(const std::string& value, const std::string& column = "") {
    const Response response = check_value(value, *client, column);
    if (response.status != 200) return std::to_string(response.status);
    const json reply = json::parse(response.body);
    return (reply["available"] ? "free by " : "taken by ") + reply["source"].get<std::string>();
  }

  /// Sleeps for the freshness bound. Afterwards lookups must see every earlier commit.
  void sleep_past_freshness() const {
    std::this_thread::sleep_for(options.source.freshness * 1.02);
  }

  Response register_row(const json& fields) {
    return send_request("POST", "/register", fields.dump());
  }

  Database database;

 private:
  int last_probe_value_ = 20'000;
};

}  // namespace bloomsrv::testing
