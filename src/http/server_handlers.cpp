#include "http/handlers.hpp"
#include "http/json.hpp"

namespace bloomsrv::http {
namespace {

/// Produces the /metrics page. prepare() selects the filters to report, one page of names per call.
class MetricsDownload final : public Download {
 public:
  explicit MetricsDownload(const RequestContext& context)
      : page_(context.api.metrics), filters_(context.api.store, context.pipeline.get_scope()) {}

  Readiness prepare() override {
    return filters_.scan_next_page() ? Readiness::pending : Readiness::ready;
  }
  bool produce_chunk(std::string& body) override {
    body = page_.render(filters_);
    return false;
  }
  [[nodiscard]] std::string_view get_content_type() const override {
    return "text/plain; version=0.0.4; charset=utf-8";
  }

 private:
  const metrics::MetricsPage& page_;
  metrics::FilterSelector filters_;
};

}  // namespace

void handle_health(RequestContext& context) {
  context.pipeline.queue_reply(
      [writer = context.writer](const engine::OperationResult&, std::string& out) {
        writer.write_json(out, 200, {R"({"status":"ok"})"});
      });
}

void handle_readiness(RequestContext& context) {
  if (context.api.status.is_stopping) throw Error{503, "The server is stopping"};
  if (const std::optional unavailable_reason = context.api.store.get_unavailable_reason()) {
    throw Error{503, context.grant.has_permission(net::Permission::authenticated)
                         ? *unavailable_reason
                         : "The server is not ready; ask with a token to see why"};
  }
  handle_health(context);
}

void handle_metrics(RequestContext& context) {
  context.download = std::make_unique<MetricsDownload>(context);
}

void handle_access(RequestContext& context) {
  const net::Grant& grant = context.grant;
  Json rights = Json::array();
  for (const auto& [name, permission] : net::right_names) {
    if (grant.has_permission(permission)) rights.push_back(name);
  }
  std::string response;
  context.writer.write_json(
      response, 200,
      {format_json({{"name", grant.name.empty() ? Json() : Json(grant.name)},
                    {"prefix", grant.prefix},
                    {"rights", rights},
                    {"tokens_required", context.api.tokens.is_auth_required()}})});
  context.pipeline.queue_text_reply(std::move(response));
}

void handle_preflight(RequestContext& context) {
  context.pipeline.queue_reply(
      [writer = context.writer](const engine::OperationResult&, std::string& out) {
        writer.write_json(out, 200, {"{}"},
                          "Access-Control-Allow-Methods: GET, HEAD, POST, PUT, PATCH, DELETE\r\n"
                          "Access-Control-Allow-Headers: Authorization, Content-Type, "
                          "Content-Encoding, If-None-Match, If-Match\r\n"
                          "Access-Control-Max-Age: 600\r\n");
      });
}

}  // namespace bloomsrv::http
