#pragma once

#include <deque>

#include "lookup/source_filter.hpp"

namespace bloomsrv::lookup {

/// Inserts `row` unless its value in a source column is taken, and adds the stored values to
/// `filters`. On success the result's text has the primary key and `response_columns` as JSON.
/// Throws postgres::Error.
DatabaseResult register_row(postgres::Connection& connection, std::deque<SourceFilter>& filters,
                            const Row& row, const std::vector<std::string>& response_columns);

}  // namespace bloomsrv::lookup
