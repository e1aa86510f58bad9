// POST /batch: checks, adds and removes on any number of filters.
#include "http/batch_reply.hpp"
#include "http/filter_json.hpp"
#include "http/handlers.hpp"
#include "http/multi_filter_body.hpp"
#include "operations/identity.hpp"
#include "operations/names.hpp"

namespace bloomsrv::http {
namespace {

using engine::OperationResult;
using engine::Status;

constexpr std::size_t max_operation_count = 10'000;

struct OperationType {
  std::string_view name;
  net::Permission permission;
  const BatchReplyFormat& format;
};

constexpr OperationType check_type{"check", net::Permission::read, check_format};
constexpr OperationType add_type{"add", net::Permission::write, add_format};
constexpr OperationType remove_type{"remove", net::Permission::write, remove_format};

struct ParsedOperation {
  const OperationType* type = nullptr;
  std::string_view filter_name;
  std::size_t item_count = 0;
};

struct MultiOperationBody {
  std::vector<ParsedOperation> operations;
  std::optional<engine::FilterSpec> defaults;
};

const OperationType* find_operation_type(std::string_view name) {
  for (const OperationType* type : {&check_type, &add_type, &remove_type}) {
    if (type->name == name) return type;
  }
  throw items::Error("op must be check, add or remove");
}

ParsedOperation read_operation(ondemand::value& object, items::JsonValueReader& reader) {
  static constexpr std::string_view field_names[] = {"op", "filter", "items"};
  enum Field : std::uint8_t { op, filter, items };
  ParsedOperation operation;
  const std::size_t previous_count = reader.item_count;
  const unsigned fields =
      read_fields(object, field_names, [&](std::size_t field, ondemand::value& value) {
        if (field == op) operation.type = find_operation_type(require_string(reader, value, "op"));
        if (field == filter) operation.filter_name = require_string(reader, value, "filter");
        if (field == items) reader.read_items(require_array(value, "items"));
      });
  if (const std::size_t missing = std::countr_one(fields); missing != std::size(field_names))
    throw items::Error(std::format("{} is missing", field_names[missing]));
  operation.item_count = reader.item_count - previous_count;
  return operation;
}

engine::FilterSpec read_defaults(const RequestContext& context, ondemand::value& value) {
  if (value.type() != ondemand::json_type::object)
    throw make_bad_request_error("defaults must be an object");
  const std::string_view text = value.get_object().value().raw_json();
  if (text.size() > 64 << 10) throw make_bad_request_error("defaults exceeds the limit of 64 KiB");
  try {
    return read_filter_spec(parse_json_object(text),
                            context.api.store.get_catalog().get_default_scheme().seed);
  } catch (const Error& error) {
    throw make_bad_request_error("In defaults: " + error.message);
  }
}

/// Parses the body, and appends the items of all its operations to those of `reader`.
MultiOperationBody read_multi_operation_body(const RequestContext& context,
                                             items::JsonValueReader& reader) {
  enum Field : std::uint8_t { operations, defaults };
  MultiOperationBody body;
  const auto read_field = [&](std::size_t field, ondemand::value& value) {
    if (field == defaults) {
      body.defaults = read_defaults(context, value);
      return;
    }
    for (ondemand::value object : require_array(value, "operations")) {
      if (body.operations.size() == max_operation_count)
        throw make_bad_request_error("The body exceeds the limit of 10,000 operations");
      try {
        body.operations.push_back(read_operation(object, reader));
      } catch (const items::Error& cause) {
        Error error = to_http_error(cause);
        error.message = std::format("Operation {}: {}", body.operations.size() + 1, error.message);
        throw Error(error);
      }
    }
  };
  items::read_json_body(context.body, [&](ondemand::document& document) {
    if ((read_fields(document, {"operations", "defaults"}, read_field) & 1U << operations) == 0)
      throw make_bad_request_error("operations is missing");
  });
  return body;
}

/// Collects the results of the operations as they complete.
class ResultList {
 public:
  /// With `default_settings`, a missing filter counts as an empty one that has those.
  ResultList(const Settings* default_settings, engine::ItemOptions options) : options_(options) {
    if (default_settings != nullptr)
      default_item_type_ = options.adapt_scheme(default_settings->key_scheme()).item_type;
  }

  void append_result(const BatchReplyFormat& format, const OperationResult& result) {
    if (result.is_ok()) {
      format.append_object(text_, result);
    } else if (result.status == Status::not_found && default_item_type_) {
      return append_empty_filter_result(format, result);
    } else {
      format.append_error_object(text_, to_fields(format.make_error(result)), result);
    }
    text_ += ',';
  }

  void append_error(const Error& error) { text_.append(format_json(to_fields(error))) += ','; }

  void write_response(const ResponseWriter& writer, std::string& out) {
    close_json_list(text_);
    writer.write_json(out, 200, {text_});
  }

 private:
  static Json to_fields(const Error& error) {
    return {{"error", error.message}, {"code", error.get_code()}};
  }

  void append_empty_filter_result(const BatchReplyFormat& format, const OperationResult& result) {
    const ItemType type = default_item_type_.value();
    std::vector<Answer> answers(result.items.size());
    for (std::size_t i = 0; i < answers.size(); ++i) {
      const std::string_view item = result.items[i];
      if (item.data() != engine::undecodable_item && !describe_item_error(type, item)) continue;
      if (!options_.skips_invalid || &format != &check_format)
        return append_error(make_item_error(engine::format_item_error(type, item, i)));
      answers[i] = invalid_answer;
    }
    append_result(format, {.answers = answers});
  }

  const engine::ItemOptions options_;
  std::optional<ItemType> default_item_type_;
  std::string text_ = R"({"results":[)";
};

/// Returns the error that rejects `operation` before it reaches the store, if any.
std::optional<Error> validate_operation(const RequestContext& context,
                                        const ParsedOperation& operation, bool has_defaults) {
  const net::Permission permission = operation.type->permission;
  if (!context.grant.has_permission(permission))
    return Error{403, "The " + context.grant.format_denial(permission)};
  if (operation.type == &add_type && has_defaults && !engine::is_valid_name(operation.filter_name))
    return make_bad_request_error(std::format("filter {}", engine::name_rule));
  if (operation.type == &check_type) return std::nullopt;
  const auto is_undecodable = [](auto item) { return item.data() == engine::undecodable_item; };
  if (std::ranges::any_of(context.pipeline.get_items().get_unclaimed(), is_undecodable))
    return make_item_error("An item is not valid in the given encoding");
  return std::nullopt;
}

engine::Operation::Request make_request(const ParsedOperation& operation,
                                        const std::optional<engine::FilterSpec>& defaults,
                                        engine::ItemOptions options) {
  if (operation.type == &check_type) return engine::Lookup{operation.filter_name, options};
  engine::ItemMutation mutation{.name = operation.filter_name,
                                .options = {.are_decoded = options.are_decoded}};
  if (operation.type == &remove_type) {
    mutation.action = engine::ItemMutation::Action::remove;
  } else if (defaults) {
    mutation.if_missing = {engine::make_sequential_id(), defaults->settings, defaults->ttl};
  }
  return mutation;
}

}  // namespace

void handle_multi_operation(RequestContext& context) {
  const ItemParameters parameters(context, true);
  items::JsonValueReader reader = make_value_reader(context, parameters);
  const auto [operations, defaults] = read_multi_operation_body(context, reader);
  parameters.decode_last_items(reader.items, reader.item_count);

  // An operation takes all the unclaimed items, so they are put back one operation at a time.
  const auto all_items = reader.items.get_unclaimed() | std::ranges::to<std::vector>();
  reader.items.drop_unclaimed();
  std::span remaining_items = all_items;
  const auto results =
      std::make_shared<ResultList>(defaults ? &defaults->settings : nullptr, parameters.options);
  for (const ParsedOperation& operation : operations) {
    reader.items.get_all().append_range(remaining_items.first(operation.item_count));
    remaining_items = remaining_items.subspan(operation.item_count);
    if (std::optional error = validate_operation(context, operation, defaults.has_value())) {
      reader.items.drop_unclaimed();
      context.pipeline.queue_reply(
          [results, error = std::move(*error)](const OperationResult&, std::string&) {
            results->append_error(error);
          });
      continue;
    }
    context.pipeline.queue(
        make_request(operation, defaults, parameters.options),
        [&list = *results, &format = operation.type->format](
            const OperationResult& result, std::string&) { list.append_result(format, result); });
  }
  context.pipeline.queue_reply(
      [results, writer = context.writer](const OperationResult&, std::string& out) {
        results->write_response(writer, out);
      });
}

}  // namespace bloomsrv::http
