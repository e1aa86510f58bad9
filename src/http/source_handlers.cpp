#include <fmt/format.h>
#include <fmt/ranges.h>
#include <simdjson.h>

#include <boost/algorithm/string/trim.hpp>

#include <format>

#include "http/handlers.hpp"
#include "http/json.hpp"
#include "items/text.hpp"
#include "util/text.hpp"

namespace bloomsrv::http {
namespace {

using engine::get_uptime;
using engine::Instant;
using lookup::DatabaseResult;

constexpr const char* taken_message = "Username is already taken";

/// Throws a 403 if the token's prefix excludes "source:", and a 404 without --source-url.
lookup::Source& get_source(const RequestContext& context) {
  if (!context.pipeline.get_scope().contains("source:"))
    throw to_http_error({engine::Status::forbidden, "source:"});
  if (context.api.source != nullptr) return *context.api.source;
  throw Error{404, "The two-tier lookup is not configured; start the server with --source-url"};
}

Error make_database_error(const DatabaseResult& result) {
  if (result.kind == DatabaseResult::taken)
    return {409, result.text.empty() ? taken_message : result.text};
  return result.kind == DatabaseResult::invalid
             ? make_bad_request_error("The database rejected a value: " + result.text)
             : Error{503, "The database query failed: " + result.text};
}

std::string format_milliseconds(Instant duration) {
  return std::format("{}.{:06}", duration.count() / 1'000'000, duration.count() % 1'000'000);
}

/// The state that the response to /check needs after the filter lookup.
struct CheckResponse {
  /// `tier` names what decided `is_available`: "bloom" or "database".
  void write_response(std::string& out, std::string_view value, bool is_available,
                      std::string_view tier) const {
    const std::string total_latency = format_milliseconds(get_uptime() - start_time);
    std::string scratch;
    writer.write_json(
        out, 200,
        {is_available ? R"({"available":true,"message":")" : R"({"available":false,"message":")",
         is_available ? "Username is available" : taken_message, R"(","source":")", tier,
         R"(","username":")", escape_json(value, scratch), R"(","bloom_latency_ms":)",
         format_milliseconds(filter_latency), R"(,"total_latency_ms":)", total_latency, "}"},
        "X-Response-Time: " + total_latency + "ms\r\n");
  }

  ResponseWriter writer;
  Instant start_time;
  Instant filter_latency;
};

struct CheckRequest {
  std::size_t column_index;
  std::string_view value;
};

/// Parses the query of /check, which must give a value for exactly one of `columns`.
CheckRequest parse_check_request(RequestContext& context,
                                 const std::vector<lookup::SourceColumn>& columns) {
  static_assert(lookup::max_columns <= std::tuple_size_v<Query::Names>);
  Query::Names names;
  std::ranges::transform(columns, names.begin(), [](const auto& column_index) {
    return std::string_view(column_index.name);
  });
  const Query query(context.raw_query, names, context.pipeline.get_items());
  CheckRequest request{};
  int value_count = 0;
  for (std::size_t column_index = 0; column_index < columns.size(); ++column_index) {
    if (const std::optional value = query[names[column_index]]) {
      request = {column_index, *value};
      ++value_count;
    }
  }
  if (value_count != 1 || request.value.empty()) {
    throw make_bad_request_error(
        fmt::format("Give {} value to check as ?{}=", value_count > 1 ? "only one" : "the",
                    fmt::join(names.begin(), names.begin() + columns.size(), "= or ?")));
  }
  if (!items::is_utf8_text(request.value)) {
    throw make_bad_request_error(columns[request.column_index].name +
                                 " must be UTF-8, with no NUL");
  }
  return request;
}

/// Converts `body` to column values. Strings are unescaped, and other values keep their original
/// JSON text, since a double would lose digits. `fields` is the parsed `body`.
lookup::Row read_row(std::string_view body, const Json& fields) {
  lookup::Row row;
  const simdjson::padded_string padded(strip_bom(body));
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document document = parser.iterate(padded);
  for (auto field : document.get_object()) {
    const std::string name(field.unescaped_key().value());
    if (!fields.contains(name)) continue;
    row[name] =
        fields[name].is_string()
            ? fields[name].get<std::string>()
            : boost::trim_copy(std::string(simdjson::to_json_string(field.value()).value()));
  }
  return row;
}

}  // namespace

void handle_source_check(RequestContext& context) {
  const Instant start_time = get_uptime();
  lookup::Source& source = get_source(context);
  const CheckRequest request = parse_check_request(context, source.get_options().columns);
  const std::size_t column_index = request.column_index;
  const std::string_view value = request.value;

  const lookup::FilterAnswer screening = source.check_filter(column_index, value);
  const CheckResponse response{context.writer, start_time, get_uptime() - start_time};
  if (screening == lookup::FilterAnswer::absent) {
    return context.pipeline.queue_reply(
        [response, value](const engine::OperationResult&, std::string& out) {
          response.write_response(out, value, true, "bloom");
        });
  }
  context.deferred_task = [&source, column_index, screening, response,
                           value = std::string(value)](const auto& finish) {
    source.check_database(column_index, value, screening, [=](const DatabaseResult& result) {
      std::string out;
      if (result.kind == DatabaseResult::available || result.kind == DatabaseResult::taken) {
        response.write_response(out, value, result.kind == DatabaseResult::available, "database");
      } else {
        response.writer.write_error(out, make_database_error(result));
      }
      finish(std::move(out));
    });
  };
}

void handle_source_register(RequestContext& context) {
  lookup::Source& source = get_source(context);
  const Json fields = parse_json_object(context.body);
  require_known_fields(fields, source.get_options().register_columns);
  lookup::Row row = read_row(context.body, fields);
  for (std::size_t i = 0; i < source.get_options().columns.size(); ++i) {
    if (source.is_generated(i)) continue;
    const std::string& column = source.get_options().columns[i].name;
    if (row[column].empty()) throw make_bad_request_error(column + " is missing or empty");
    if (fields[column].is_structured())
      throw make_bad_request_error(column + " must be a string or a number");
  }

  context.deferred_task = [&source, row, writer = context.writer](const auto& finish) {
    source.insert_row(row, [=](const DatabaseResult& result) {
      std::string out;
      result.kind == DatabaseResult::inserted
          ? writer.write_json(out, 201, {result.text})
          : writer.write_error(out, make_database_error(result));
      finish(std::move(out));
    });
  };
}

}  // namespace bloomsrv::http
