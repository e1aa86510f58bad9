#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "http/request_context.hpp"
#include "http/routes.hpp"
#include "metrics/request_meter.hpp"
#include "net/session.hpp"
#include "pipeline/pipeline.hpp"

namespace bloomsrv::http {

/// The HTTP/1.1 state of one connection. Parses requests in the input buffer without copying them,
/// calls their handlers, and runs all requests that arrived together as one batch.
class Session final : public net::Session {
 public:
  Session(const ApiContext& api, std::function<void()> wake)
      : api_(api), pipeline_(api.store, std::move(wake)) {}

  void set_peer_address(const std::string& address) override { pipeline_.set_address(address); }
  net::NextAction process_input(net::InputBuffer& input, std::string& output) override;
  [[nodiscard]] bool is_mid_request() const override { return body_reader_ || !has_served_; }
  [[nodiscard]] bool is_authenticated() const override {
    return grant_->has_permission(net::Permission::authenticated);
  }
  [[nodiscard]] bool is_reply_unframed() const override {
    return state_ == State::download_body && framing_ == Framing::until_close;
  }
  void write_violation_error(net::Violation violation, std::string_view reason,
                             std::string& output) override;

 private:
  /// What the session does after its queued operations have run.
  enum class State {
    /// Reads the head of the next request.
    head,
    /// Waits for the complete body. The head stays at the front of the input meanwhile.
    body,
    /// Discards the body of a rejected request.
    skipped_body,
    /// Calls the Upload once before "100 Continue" is sent, so that it can reject the request.
    upload_start,
    upload_body,
    /// Sends the response of an Upload that has consumed its entire body.
    upload_end,

    // The states from here on read no input.

    /// Sends the head and the first chunk of a Download.
    download_start,
    download_body,
    /// Starts `deferred_task_`.
    deferred_start,
    /// Sends `deferred_response_`.
    deferred_end,
    closed,
  };

  /// How the end of a Download's body is marked.
  enum class Framing { length, chunked, until_close };

  /// Calls the parsing function for `state_`, and turns an Error into a response. Like every
  /// function up to end_request(), returns true if parsing can continue immediately.
  bool parse_input(net::InputBuffer& input);
  bool start_request(net::InputBuffer& input);
  bool continue_request(net::InputBuffer& input);
  bool skip_body(net::InputBuffer& input);
  bool continue_upload(net::InputBuffer& input);
  /// Calls the handler of a completely received request, and ends the request.
  bool serve_request(const RequestHead& head, const RequestTarget& target, const RouteMatch& match,
                     std::string_view body);
  /// Serves the following requests that match `pattern`. They differ only in their queries, which
  /// validate_and_route() does not read, so `match` applies to them too.
  bool serve_repeated_requests(net::InputBuffer& input, const HeadPattern& pattern,
                               const RequestHead& head, RequestTarget target,
                               const RouteMatch& match);
  /// Resets the per-request state, and selects the next `state_`.
  bool end_request();

  [[nodiscard]] State get_state_after_response() const {
    return writer_.keep_alive ? State::head : State::closed;
  }
  /// Runs the checks that need no body: token, origin, route, size and headers. Throws Error.
  RouteMatch validate_and_route(const RequestHead& head, const RequestTarget& target);
  /// Consumes the request and returns its body, or returns std::nullopt if the body is incomplete.
  std::optional<std::string_view> read_complete_body(net::InputBuffer& input);
  void call_handler(const RequestHead& head, const RequestTarget& target, const RouteMatch& match,
                    std::string_view body);
  /// Queues "100 Continue" if the client expects it and it has not been sent.
  void queue_continue();
  void queue_error(const Error& error);
  /// Appends the next chunk of `download_` to `output`, preceded by the head if it is the first.
  net::NextAction continue_download(std::string& output);
  net::NextAction end_download();

  const ApiContext& api_;
  engine::Pipeline pipeline_;
  metrics::RequestMeter meter_{metrics::http, get_route_counters()};
  State state_ = State::head;
  bool has_served_ = false;

  // The state of the current request.
  ResponseWriter writer_;
  const net::Grant* grant_ = &api_.tokens.get_grant(std::nullopt);
  bool is_counted_ = false;
  bool is_continue_pending_ = false;
  std::optional<BodyReader> body_reader_;
  const Route* route_ = nullptr;
  std::size_t head_size_ = 0;

  // The request's handler may set one of the next three members.
  std::unique_ptr<Upload> upload_;
  std::unique_ptr<Download> download_;
  DeferredTask deferred_task_;
  Framing framing_ = Framing::length;
  std::string deferred_response_;
};

}  // namespace bloomsrv::http
