#include "http/batch_reply.hpp"
#include "http/handlers.hpp"
#include "http/multi_filter_body.hpp"
#include "operations/query_matches.hpp"

namespace bloomsrv::http {
namespace {

struct QueryBody {
  /// Sorted, with no repeats.
  std::vector<std::string_view> names;
  std::string_view prefix;
};

/// Parses the body, and appends its items to those of `reader`.
QueryBody read_query_body(std::string_view text, items::JsonValueReader& reader) {
  enum Field : std::uint8_t { filters, prefix, items };
  QueryBody body;
  const auto read_field = [&](std::size_t field, ondemand::value& value) {
    if (field == items) return reader.read_items(require_array(value, "items"));
    if (field == prefix) {
      body.prefix = require_string(reader, value, "prefix");
      return;
    }
    for (ondemand::value name : require_array(value, "filters")) {
      if (body.names.size() == engine::max_query_filter_count)
        throw to_http_error({engine::Status::query_too_large});
      body.names.push_back(require_string(reader, name, "Each of filters"));
    }
    if (body.names.empty()) throw make_bad_request_error("filters is empty");
  };
  items::read_json_body(text, [&](ondemand::document& document) {
    const unsigned fields = read_fields(document, {"filters", "prefix", "items"}, read_field);
    if ((fields & 1U << items) == 0) throw make_bad_request_error("items is missing");
    if (std::popcount(fields) != 2) throw make_bad_request_error("Give either filters or prefix");
  });
  std::ranges::sort(body.names);
  body.names.erase(std::ranges::unique(body.names).begin(), body.names.end());
  return body;
}

/// Streams the reply, which can have a name for each pair of an item and a filter.
class QueryDownload final : public Download {
 public:
  QueryDownload(QueryBody body, std::size_t item_count)
      : body_(std::move(body)), matches_(item_count) {}

  engine::Query make_query(engine::ItemOptions options) {
    return {body_.names, body_.prefix, options, &matches_};
  }

  /// Must be called before produce_chunk().
  void set_result(const engine::OperationResult& result) {
    // A slow client must not keep deleted filters in memory.
    const std::vector filters = std::move(matches_.filters);
    if (!result.is_ok()) {
      error_ = to_http_error(result);
      return;
    }
    if (result.has_invalid_items) answers_.assign_range(result.answers);
    std::string scratch;
    for (const auto& [name, entry] : filters) {
      quoted_names_.push_back(std::format("\"{}\",", escape_json(name, scratch)));
      combined_stats_.include_rate(entry->filter.settings().target_rate());
    }
  }

  bool produce_chunk(std::string& body) override {
    constexpr std::size_t chunk_bytes = 256 << 10;
    if (error_) throw Error(*error_);
    if (sent_count_ == 0) body += R"({"matches":[)";
    for (; sent_count_ < matches_.item_count; ++sent_count_) {
      if (body.size() >= chunk_bytes) return true;
      append_item_matches(sent_count_, body);
    }
    if (body.back() == ',') body.pop_back();
    body += std::format(R"(],"filter_count":{},"false_positive_rate":{}}})", quoted_names_.size(),
                        format_json(combined_stats_.current_false_positive_rate));
    return false;
  }

  [[nodiscard]] bool can_run_ahead() const override { return true; }

 private:
  void append_item_matches(std::size_t item_index, std::string& body) const {
    if (!answers_.empty() && answers_[item_index] == invalid_answer) {
      body += "null,";
      return;
    }
    body += '[';
    matches_.for_each_match(item_index, [&](std::size_t index) { body += quoted_names_[index]; });
    if (body.back() == ',') body.pop_back();
    body += "],";
  }

  const QueryBody body_;
  engine::QueryMatches matches_;
  std::optional<Error> error_;
  // Empty if all the items are valid.
  std::vector<Answer> answers_;
  // Each ends in a comma.
  std::vector<std::string> quoted_names_;
  FilterStats combined_stats_;
  std::size_t sent_count_ = 0;
};

}  // namespace

void handle_query(RequestContext& context) {
  const ItemParameters parameters(context, true);
  items::JsonValueReader reader = make_value_reader(context, parameters);
  QueryBody body = read_query_body(context.body, reader);
  parameters.decode_last_items(reader.items, reader.item_count);
  auto reply = std::make_unique<QueryDownload>(std::move(body), reader.item_count);
  context.pipeline.queue(reply->make_query(parameters.options),
                         [&download = *reply](const engine::OperationResult& result, std::string&) {
                           download.set_result(result);
                         });
  context.download = std::move(reply);
}

}  // namespace bloomsrv::http
