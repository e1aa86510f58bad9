#include "http/session.hpp"

#include <cassert>
#include <format>
#include <utility>

#include "http/handlers.hpp"

namespace bloomsrv::http {
namespace {

/// Returns the grant of the request's bearer token, or the anonymous grant.
const net::Grant& find_grant(const RequestHead& head, const net::Tokens& tokens) {
  constexpr std::string_view scheme = "Bearer ";
  const std::string_view value = head.authorization.value_or("");
  if (!equals_ignoring_case(value.substr(0, scheme.size()), scheme))
    return tokens.get_grant(std::nullopt);
  return tokens.get_grant(
      net::compute_sha256(value.substr(value.find_first_not_of(' ', scheme.size()))));
}

}  // namespace

net::NextAction Session::process_input(net::InputBuffer& input, std::string& output) {
  using Progress = engine::Pipeline::Progress;
  // Each iteration runs the operations that the previous one queued, and then acts on `state_`.
  for (;;) {
    const bool was_full = pipeline_.is_full();
    const Progress progress = pipeline_.run(output);
    if (progress != Progress::finished)
      return progress == Progress::wait ? net::NextAction::wait_for_wake
                                        : net::NextAction::run_next_slice;
    meter_.count_items(pipeline_.take_item_count());
    switch (state_) {
      case State::deferred_start:
        state_ = State::deferred_end;
        std::exchange(deferred_task_, {})([this](std::string response) {
          deferred_response_ = std::move(response);
          pipeline_.wake();
        });
        return net::NextAction::wait_for_wake;
      case State::deferred_end:
        output += std::exchange(deferred_response_, {});
        state_ = get_state_after_response();
        continue;
      case State::download_start:
      case State::download_body:
        return continue_download(output);
      case State::closed:
        meter_.record_latency();
        return net::NextAction::close;
      default:
        if (!upload_) meter_.record_latency();
    }
    if (was_full || (upload_ && upload_->should_yield())) return net::NextAction::yield;
    if (!pipeline_.may_parse(input.size())) return net::NextAction::wait_for_wake;
    while (parse_input(input) && !pipeline_.is_full()) {
    }
    if (!pipeline_.has_work() && state_ < State::download_start) return net::NextAction::read_input;
  }
}

bool Session::parse_input(net::InputBuffer& input) {
  try {
    switch (state_) {
      case State::head:
        return start_request(input);
      case State::body:
        return continue_request(input);
      case State::skipped_body:
        return skip_body(input);
      default:
        return continue_upload(input);
    }
  } catch (const Error& error) {
    // Close the connection: the next request's offset is unknown, or too far ahead to skip to.
    writer_.keep_alive = false;
    queue_error(upload_ ? upload_->annotate_error(error) : error);
    return end_request();
  }
}

bool Session::start_request(net::InputBuffer& input) {
  while (input.get_view().starts_with("\r\n")) input.consume(2);
  if (input.size() == 0 || input.get_view() == "\r") return false;
  writer_ = {.is_head_request = input.get_view().starts_with("HEAD ")};
  RequestHead head;
  if (!parse_head(input.get_view(), head)) return false;
  writer_ = {nullptr, head.method == "HEAD", head.is_http11, head.keep_alive};
  body_reader_.emplace(head);
  head_size_ = head.size;
  is_continue_pending_ = head.expects_continue;

  const RequestTarget target(head.target);
  RouteMatch match{};
  try {
    match = validate_and_route(head, target);
    if (match.route->body_limit.is_streamed()) call_handler(head, target, match, {});
  } catch (const Error& error) {
    const bool can_skip_body = !head.is_chunked && !head.expects_continue &&
                               head.content_length <= engine::max_request_bytes;
    if (!can_skip_body) throw;
    queue_error(error);
    match = {};
  }
  if (upload_ || match.route == nullptr) {
    state_ = upload_ ? State::upload_start : State::skipped_body;
    input.consume(head.size);
    return true;
  }
  state_ = State::body;
  route_ = match.route;
  const std::string_view head_text = input.get_view().substr(0, head.size);
  const std::optional body = read_complete_body(input);
  if (!body || !serve_request(head, target, match, *body)) return false;
  const bool can_repeat = !target.query.empty() && body->empty() && !head.is_chunked;
  return !can_repeat ||
         serve_repeated_requests(input, {head_text, target.query}, head, target, match);
}

bool Session::serve_repeated_requests(net::InputBuffer& input, const HeadPattern& pattern,
                                      const RequestHead& head, RequestTarget target,
                                      const RouteMatch& match) {
  while (!pipeline_.is_full()) {
    const std::optional query = pattern.match_query(input.get_view());
    if (!query) break;
    input.consume(pattern.size() + query->size());
    target.query = *query;
    if (!serve_request(head, target, match, {})) return false;
  }
  return true;
}

bool Session::continue_request(net::InputBuffer& input) {
  // The input may have moved since the head was first parsed.
  const std::string_view request = input.get_view();
  const std::optional body = read_complete_body(input);
  if (!body) return false;
  RequestHead head;
  parse_head(request, head);
  const RequestTarget target(head.target);
  return serve_request(head, target, validate_and_route(head, target), *body);
}

RouteMatch Session::validate_and_route(const RequestHead& head, const RequestTarget& target) {
  if (api_.status.is_stopping) writer_.keep_alive = false;
  grant_ = &find_grant(head, api_.tokens);
  pipeline_.set_principal(grant_->name, grant_->prefix);
  writer_.cors_origin = api_.origins.check_origin(
      head, target.authority.empty() ? head.host.value_or("") : target.authority);
  const RouteMatch match =
      find_route(head.method, target.path, *grant_, writer_.cors_origin != nullptr);
  if (head.content_length > match.route->body_limit.max_bytes) {
    throw Error{413, std::string(match.route->body_limit.error_message)};
  }
  if ((head.if_match && match.route->handler != handle_import) ||
      (head.if_none_match == "*" && match.route->method != "GET")) {
    throw Error{
        412,
        "The only supported conditions are If-None-Match on an export and If-Match on an import"};
  }
  // A load detects gzip by its magic bytes.
  if (head.content_encoding && !equals_ignoring_case(*head.content_encoding, "identity") &&
      (match.route->handler != handle_load ||
       !equals_ignoring_case(*head.content_encoding, "gzip"))) {
    throw Error{415,
                std::format("Content-Encoding {} is not supported; decompress the body first, or "
                            "send a file with: bloomsrv load URL FILE",
                            *head.content_encoding)};
  }
  return match;
}

std::optional<std::string_view> Session::read_complete_body(net::InputBuffer& input) {
  assert(state_ == State::body && route_ != nullptr);
  const std::string_view body = body_reader_->read(input, head_size_);
  if (body.size() > route_->body_limit.max_bytes)
    throw Error{413, std::string(route_->body_limit.error_message)};
  if (!body_reader_->is_complete()) {
    queue_continue();
    return std::nullopt;
  }
  input.consume(head_size_ + body.size());
  return body;
}

bool Session::serve_request(const RequestHead& head, const RequestTarget& target,
                            const RouteMatch& match, std::string_view body) {
  try {
    call_handler(head, target, match, body);
  } catch (const Error& error) {
    queue_error(error);
  }
  return end_request();
}

void Session::call_handler(const RequestHead& head, const RequestTarget& target,
                           const RouteMatch& match, std::string_view body) {
  match.index ? meter_.count_request(*match.index) : meter_.count_unmatched_request();
  is_counted_ = true;
  items::ItemList& items = pipeline_.get_items();
  const Query::Names& names = match.route->parameters;
  const Query query(names[0] == "*" ? "" : target.query, names, items);
  RequestContext context{api_,      head,         *grant_,   decode_path_segment(match.name, items),
                         query,     target.query, body,      writer_,
                         pipeline_, upload_,      download_, deferred_task_,
                         match.id};
  try {
    match.route->handler(context);
  } catch (const items::Error& error) {
    throw to_http_error(error);
  }
}

bool Session::continue_upload(net::InputBuffer& input) {
  assert(upload_ && body_reader_);
  if (pipeline_.has_work()) return false;
  if (upload_->get_error()) throw Error(*upload_->get_error());
  if (state_ == State::upload_end) {
    std::string response;
    upload_->write_response(writer_, response);
    pipeline_.queue_text_reply(std::move(response));
    return end_request();
  }
  if (state_ == State::upload_body) queue_continue();
  const std::string_view body = body_reader_->read(input, 0);
  if (body_reader_->is_complete()) meter_.restart_timer();
  const std::size_t consumed_bytes =
      upload_->consume_body(body, body_reader_->is_complete(), pipeline_);
  state_ = body_reader_->is_complete() && consumed_bytes == body.size() ? State::upload_end
                                                                        : State::upload_body;
  input.consume(consumed_bytes);
  body_reader_->mark_consumed(consumed_bytes);
  return state_ == State::upload_end || is_continue_pending_;
}

bool Session::skip_body(net::InputBuffer& input) {
  const std::size_t size = body_reader_->read(input, 0).size();
  input.consume(size);
  body_reader_->mark_consumed(size);
  return body_reader_->is_complete() && end_request();
}

bool Session::end_request() {
  assert(!download_ || !deferred_task_);
  body_reader_.reset();
  route_ = nullptr;
  upload_.reset();
  is_counted_ = false;
  has_served_ = true;
  state_ = download_        ? State::download_start
           : deferred_task_ ? State::deferred_start
                            : get_state_after_response();
  return state_ == State::head;
}

void Session::queue_continue() {
  if (std::exchange(is_continue_pending_, false))
    pipeline_.queue_text_reply("HTTP/1.1 100 Continue\r\n\r\n");
}

void Session::queue_error(const Error& error) {
  if (!std::exchange(is_counted_, true)) meter_.count_unmatched_request();
  std::string response;
  writer_.write_error(response, error);
  pipeline_.get_items().drop_unclaimed();
  pipeline_.queue_text_reply(std::move(response));
}

net::NextAction Session::continue_download(std::string& output) {
  assert(download_);
  std::string chunk;
  bool has_more = false;
  try {
    using Readiness = Download::Readiness;
    const auto readiness =
        state_ == State::download_start ? download_->prepare() : Readiness::ready;
    if (readiness == Readiness::pending) return net::NextAction::yield;
    if (readiness == Readiness::not_modified) {
      writer_.write_head(output, 304, std::nullopt, download_->get_content_type(),
                         download_->get_headers());
      return end_download();
    }
    has_more = download_->produce_chunk(chunk);
    if (state_ == State::download_start) {
      const std::optional size = has_more ? download_->get_content_length() : chunk.size();
      framing_ = size                ? Framing::length
                 : writer_.is_http11 ? Framing::chunked
                                     : Framing::until_close;
      if (framing_ == Framing::until_close) writer_.keep_alive = false;
      writer_.write_head(output, download_->get_status(), size, download_->get_content_type(),
                         download_->get_headers());
      state_ = State::download_body;
    }
    if (writer_.is_head_request) {
      has_more = false;
    } else if (framing_ != Framing::chunked) {
      output += chunk;
    } else {
      if (!chunk.empty())
        output.append(std::format("{:x}\r\n", chunk.size())).append(chunk) += "\r\n";
      if (!has_more) output += "0\r\n\r\n";
    }
  } catch (const Error& error) {
    if (state_ == State::download_body) throw std::runtime_error(error.message);
    writer_.write_error(output, error);
  }
  if (!has_more) return end_download();
  meter_.record_latency();
  return download_->can_run_ahead() || chunk.empty() ? net::NextAction::yield
                                                     : net::NextAction::drain_output;
}

net::NextAction Session::end_download() {
  meter_.record_latency();
  download_.reset();
  state_ = get_state_after_response();
  return net::NextAction::yield;
}

void Session::write_violation_error(net::Violation violation, std::string_view reason,
                                    std::string& output) {
  // In these states all or part of the response has already been written.
  if (state_ == State::skipped_body || state_ == State::download_body) return;
  const unsigned status = violation == net::Violation::stalled_request  ? 408
                          : violation == net::Violation::unread_replies ? 429
                                                                        : 400;
  const Error error{status, std::string(reason)};
  writer_.keep_alive = false;
  writer_.is_head_request &= body_reader_.has_value();
  writer_.write_error(output, upload_ ? upload_->annotate_error(error) : error);
}

}  // namespace bloomsrv::http
