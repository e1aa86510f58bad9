#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "http/origin_policy.hpp"
#include "http/parser.hpp"
#include "http/response.hpp"
#include "http/target.hpp"
#include "metrics/metrics_page.hpp"
#include "net/tokens.hpp"
#include "pipeline/pipeline.hpp"

namespace bloomsrv::http {

/// The state that all requests of a server share.
struct ApiContext {
  engine::Store& store;
  const net::Tokens& tokens;
  const net::ServerStatus& status;
  const metrics::MetricsPage& metrics;
  /// Null without --source-url.
  lookup::Source* source = nullptr;
  OriginPolicy origins{};
  bool compat_replies = false;
};

/// Consumes a request body of any size in chunks. The operations that one call queues have run
/// before the next call. Any call may throw Error.
class Upload {
 public:
  virtual ~Upload() = default;

  /// Returns the number of bytes consumed from `body`; the remainder is passed again with more
  /// input. `body` may be empty in the first call, so that the request can be rejected before the
  /// client sends its body.
  virtual std::size_t consume_body(std::string_view body, bool is_last,
                                   engine::Pipeline& pipeline) = 0;

  /// Returns true if enough work was done since the last true result to give other clients a turn.
  virtual bool should_yield() { return false; }

  /// Returns the error that ended the upload, if any.
  [[nodiscard]] virtual const std::optional<Error>& get_error() const = 0;

  /// Returns `error` with a description of the upload's partial effects.
  [[nodiscard]] virtual Error annotate_error(const Error& error) const = 0;

  /// Appends the response to `out`, after the entire body has been consumed.
  virtual void write_response(const ResponseWriter& writer, std::string& out) const = 0;
};

/// Produces a response body of any size in chunks, at the rate at which the client reads.
class Download {
 public:
  virtual ~Download() = default;

  enum class Readiness { ready, pending, not_modified };
  /// Called before the first chunk, and again after other clients' turns while it returns
  /// `pending`.
  virtual Readiness prepare() { return Readiness::ready; }
  /// Appends the next chunk to `body`, and returns false if that was the final one. An Error thrown
  /// after the first chunk closes the connection.
  virtual bool produce_chunk(std::string& body) = 0;

  /// Returns the size of the entire body, if that is known after the first chunk.
  [[nodiscard]] virtual std::optional<std::uint64_t> get_content_length() const {
    return std::nullopt;
  }
  /// Returns true if chunks may be produced before the client has read the earlier ones, within the
  /// limit on unread replies. Needed for a client that sends all its requests before it reads.
  [[nodiscard]] virtual bool can_run_ahead() const { return false; }

  [[nodiscard]] virtual unsigned get_status() const { return 200; }
  [[nodiscard]] virtual std::string_view get_content_type() const { return json_content_type; }
  [[nodiscard]] virtual std::string_view get_headers() const { return {}; }
};

/// Starts work on another thread, which passes the complete response to `finish`. The session calls
/// the task after earlier requests have their responses, and later requests wait for `finish`.
using DeferredTask = std::function<void(std::function<void(std::string response)> finish)>;

/// A Download with a single chunk, which `make_body` produces when the response is due. A
/// pipelining client therefore cannot make the server buffer many bodies before it reads one.
class BufferedDownload final : public Download {
 public:
  /// REQUIRES: `content_type` and `headers` have static storage duration.
  BufferedDownload(std::string_view content_type, std::function<std::string()> make_body,
                   std::string_view headers = {})
      : content_type_(content_type), headers_(headers), make_body_(std::move(make_body)) {}

  bool produce_chunk(std::string& body) override {
    body = make_body_();
    return false;
  }
  [[nodiscard]] std::string_view get_content_type() const override { return content_type_; }
  [[nodiscard]] std::string_view get_headers() const override { return headers_; }

 private:
  const std::string_view content_type_;
  const std::string_view headers_;
  const std::function<std::string()> make_body_;
};

/// The arguments of a handler. A handler queues operations with reply callbacks, or sets one of
/// `upload`, `download` and `deferred_task`, or throws Error.
struct RequestContext {
  const ApiContext& api;
  const RequestHead& head;
  const net::Grant& grant;
  /// The filter named in the path.
  std::string_view filter_name;
  const Query& query;
  /// The undecoded query, for a route whose handler parses it.
  std::string_view raw_query;
  std::string_view body;
  ResponseWriter writer;
  engine::Pipeline& pipeline;
  std::unique_ptr<Upload>& upload;
  std::unique_ptr<Download>& download;
  DeferredTask& deferred_task;
  /// The path segment that matched "{id}", still percent-encoded.
  std::string_view raw_id;
};

/// Returns a reply callback that writes the error of a failed operation, and otherwise calls
/// `respond(writer, result, out)`.
template <typename Respond>
engine::Reply make_reply_callback(const ResponseWriter& writer, Respond respond) {
  return [writer, respond = std::move(respond)](const engine::OperationResult& result,
                                                std::string& out) {
    if (!result.is_ok()) return writer.write_error(out, to_http_error(result));
    respond(writer, result, out);
  };
}

}  // namespace bloomsrv::http
