#include "postgres/result.hpp"

#include <libpq-fe.h>

namespace bloomsrv::postgres {

Result::Result(pg_result* result) : result_(result, PQclear) {}

int Result::get_row_count() const { return PQntuples(result_.get()); }

std::string_view Result::get_bytes(int column, int row) const {
  if (row >= get_row_count())
    throw Error("02000", "the query result has no row " + std::to_string(row));
  return {PQgetvalue(result_.get(), row, column),
          static_cast<std::size_t>(PQgetlength(result_.get(), row, column))};
}

std::int64_t Result::get_integer(int column, int row) const {
  std::uint64_t value = 0;
  for (const unsigned char byte : get_bytes(column, row)) value = value << 8 | byte;
  return static_cast<std::int64_t>(value);
}

bool Result::operator==(const Result& other) const {
  const int column_count = PQnfields(result_.get());
  if (get_row_count() != other.get_row_count() || column_count != PQnfields(other.result_.get()))
    return false;
  for (int row = 0; row < get_row_count(); ++row) {
    for (int column = 0; column < column_count; ++column) {
      if (get_bytes(column, row) != other.get_bytes(column, row)) return false;
    }
  }
  return true;
}

}  // namespace bloomsrv::postgres
