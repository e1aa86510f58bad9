#include <format>

#include "http/filter_json.hpp"
#include "http/handlers.hpp"
#include "operations/identity.hpp"

namespace bloomsrv::http {
namespace {

using engine::OperationResult;
using engine::Status;

/// Reads the filter name in `fields[field]`. The returned view is valid until the batch has run.
std::string_view read_and_store_name(const RequestContext& context, const Json& fields,
                                     const char* field) {
  return context.pipeline.get_items().store_copy(read_name(fields, field));
}

engine::Create read_create_mutation(const RequestContext& context, const Json& fields) {
  const engine::FilterSpec spec =
      read_filter_spec(fields, context.api.store.get_catalog().get_default_scheme().seed, true);
  return {read_and_store_name(context, fields, "name"), engine::make_random_id(), spec.settings,
          spec.ttl};
}

void write_message(const ResponseWriter& writer, std::string& out, const std::string& message) {
  writer.write_json(out, 200, {format_json({{"message", message}})});
}

/// Returns a reply callback whose success message is "Filter 'NAME' has been {action}".
engine::Reply make_confirmation(const RequestContext& context, std::string action) {
  return make_reply_callback(context.writer, [action = std::move(action)](
                                                 const ResponseWriter& writer,
                                                 const OperationResult& result, std::string& out) {
    write_message(writer, out, std::format("Filter '{}' has been {}", result.name, action));
  });
}

/// Converts the parameters in `query` to the JSON fields that read_settings() expects.
Json parse_query_fields(const Query& query) {
  Json fields = Json::object();
  for (const std::string_view name : query.get_names()) {
    if (const auto value = query[name]) fields[std::string(name)] = parse_field_value(*value);
  }
  return fields;
}

/// The rate that release 2.0.0 chose for the create request `fields`, which resolves to `settings`.
/// It differs for a set that takes the default rate.
double get_legacy_rate(const Json& fields, const Settings& settings) {
  const bool is_default = settings.kind == Kind::cuckoo &&
                          settings.false_positive_rate == min_false_positive_rate &&
                          fields.value("false_positive_rate", 0.0) != min_false_positive_rate;
  return is_default ? set_false_positive_rate : settings.false_positive_rate;
}

}  // namespace

void handle_create(RequestContext& context) {
  context.pipeline.queue(
      read_create_mutation(context, parse_json_object(context.body)),
      [writer = context.writer, uses_compat_replies = context.api.compat_replies](
          const OperationResult& result, std::string& out) {
        if (result.is_ok()) {
          const std::string message = uses_compat_replies
                                          ? std::format("Filter '{}' created", result.name)
                                          : "Filter created";
          return writer.write_json(
              out, uses_compat_replies ? 201 : 200,
              {format_creation_reply(result.get_filter_info().id, result.name, message)});
        }
        Error error = to_http_error(result);
        if (result.status == Status::name_in_use && !uses_compat_replies) error.status = 400;
        writer.write_error(out, error);
      });
}

void handle_ensure(RequestContext& context) {
  Json fields = parse_json_object(context.body);
  if (fields.emplace("name", context.filter_name).first.value() != context.filter_name) {
    throw make_bad_request_error("name differs from the name in the path");
  }
  const engine::Create create = read_create_mutation(context, fields);
  context.pipeline.queue(create, [writer = context.writer, requested = create.settings,
                                  legacy_rate = get_legacy_rate(fields, create.settings),
                                  ignores_seed = !fields.contains("seed")](
                                     const OperationResult& result, std::string& out) {
    if (result.is_ok()) {
      return writer.write_json(
          out, 201,
          {format_creation_reply(result.get_filter_info().id, result.name, "Filter created")});
    }
    if (result.status != Status::name_in_use) return writer.write_error(out, to_http_error(result));
    Settings existing = result.get_filter_info().settings;
    if (ignores_seed) existing.seed = requested.seed;
    if (existing.false_positive_rate == legacy_rate)
      existing.false_positive_rate = requested.false_positive_rate;
    if (existing == requested) {
      return writer.write_json(out, 200,
                               {format_creation_reply(result.get_filter_info().id, result.name,
                                                      "Filter already exists")});
    }
    writer.write_error(out, {409,
                             std::format("Filter '{}' exists with other settings", result.name),
                             {},
                             "name_in_use"});
  });
}

void handle_describe(RequestContext& context) {
  context.pipeline.queue(
      engine::Describe{context.filter_name, engine::Describe::stats},
      make_reply_callback(context.writer, [](const ResponseWriter& writer,
                                             const OperationResult& result, std::string& out) {
        writer.write_json(out, 200,
                          {format_json(describe_filter(result.name, result.get_filter_info()))},
                          std::format("ETag: \"{:016x}\"\r\n", result.get_filter_info().version));
      }));
}

void handle_clear(RequestContext& context) {
  context.pipeline.queue(engine::Clear{context.filter_name}, make_confirmation(context, "cleared"));
}

void handle_watch(RequestContext& context) {
  context.pipeline.queue(engine::Watch{context.filter_name},
                         make_confirmation(context, "marked as watched"));
}

void handle_delete(RequestContext& context) {
  context.pipeline.queue(engine::Delete{context.filter_name, engine::parse_id(context.filter_name)},
                         make_confirmation(context, "deleted"));
}

void handle_delete_many(RequestContext& context) {
  const std::optional prefix = context.query["prefix"];
  if (context.query.get_boolean("all") == prefix.has_value())
    throw make_bad_request_error("Give either prefix or all=true");
  if (prefix && prefix->empty())
    throw make_bad_request_error("prefix is empty; all=true deletes every filter");
  context.pipeline.queue(
      engine::DeleteAll{prefix.value_or("")},
      make_reply_callback(context.writer, [](const ResponseWriter& writer,
                                             const OperationResult& result, std::string& out) {
        writer.write_json(out, 200, {format_json({{"deleted", result.details->filter_count}})});
      }));
}

void handle_set_ttl(RequestContext& context) {
  const Json fields = parse_json_object(context.body, true);
  require_known_fields(fields, {"ttl_seconds"});
  if (fields.contains("ttl_seconds") && fields["ttl_seconds"].is_null()) {
    return context.pipeline.queue(engine::Expire{context.filter_name, engine::NoExpiry{}},
                                  make_confirmation(context, "set never to expire"));
  }
  const std::chrono::seconds ttl = read_ttl(fields);
  context.pipeline.queue(
      engine::Expire{context.filter_name, ttl},
      make_confirmation(context, std::format("set to expire in {} s", ttl.count())));
}

void handle_rename(RequestContext& context) {
  const Json fields = parse_json_object(context.body);
  require_known_fields(fields, {"to", "replace"});
  const bool replace = read_boolean(fields, "replace", false);
  context.pipeline.queue(
      engine::Rename{context.filter_name, read_and_store_name(context, fields, "to"), replace},
      [writer = context.writer, from = context.filter_name](const OperationResult& result,
                                                            std::string& out) {
        if (result.is_ok()) {
          return write_message(
              writer, out, std::format("Filter '{}' has been renamed to '{}'", from, result.name));
        }
        writer.write_error(out, result.status == Status::name_in_use
                                    ? make_already_exists_error(result.name, R"("replace":true)")
                                    : to_http_error(result));
      });
}

void handle_merge(RequestContext& context) {
  const Json fields = parse_json_object(context.body);
  require_known_fields(fields, {"from"});
  const std::string_view from = read_and_store_name(context, fields, "from");
  context.pipeline.queue(engine::Merge{context.filter_name, from},
                         make_confirmation(context, std::format("merged with '{}'", from)));
}

void handle_plan(RequestContext& context) {
  std::string response;
  context.writer.write_json(
      response, 200,
      {format_json(describe_plan(read_settings(parse_query_fields(context.query), 0)))});
  context.pipeline.queue_text_reply(std::move(response));
}

}  // namespace bloomsrv::http
