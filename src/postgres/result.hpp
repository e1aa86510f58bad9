#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

struct pg_result;

namespace bloomsrv::postgres {

/// A failed call, with its SQLSTATE. The message may quote a parameter, but never the URL's
/// password.
struct Error : std::runtime_error {
  static constexpr const char* connection_failed = "08006";
  static constexpr const char* rejected = "08004";
  static constexpr const char* timed_out = "57014";

  Error(std::string sqlstate, const std::string& text)
      : std::runtime_error(text), state(std::move(sqlstate)) {}

  /// Whether the statement's values caused the error, in which case the connection is still usable.
  [[nodiscard]] bool is_data_error() const {
    return state.starts_with("22") || state.starts_with("23") || state.starts_with("P0") ||
           state == "54000" || state == "428C9";
  }

  /// Returns a message that is safe for clients. libpq's own has the database's host, port and
  /// role.
  [[nodiscard]] std::string get_public_message() const {
    return state == connection_failed ? "there is no connection to the database" : what();
  }

  std::string state;
};

/// Rows in PostgreSQL's binary format, in which text and bytea are just their bytes.
class Result {
 public:
  explicit Result(pg_result* result = nullptr);

  [[nodiscard]] int get_row_count() const;
  /// Returns an empty view for NULL. Throws Error if `row` does not exist.
  [[nodiscard]] std::string_view get_bytes(int column, int row = 0) const;
  [[nodiscard]] std::string get_text(int column, int row = 0) const {
    return std::string(get_bytes(column, row));
  }
  /// Decodes a bigint, a boolean, or a smaller non-negative integer. Returns 0 for NULL.
  [[nodiscard]] std::int64_t get_integer(int column, int row = 0) const;

  /// Whether both results have the same dimensions and the same bytes in every field.
  bool operator==(const Result& other) const;

 private:
  std::unique_ptr<pg_result, void (*)(pg_result*)> result_;
};

}  // namespace bloomsrv::postgres
