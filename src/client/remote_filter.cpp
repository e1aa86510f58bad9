#include "client/remote_filter.hpp"

#include <boost/algorithm/hex.hpp>
#include <cassert>
#include <thread>

#include "core/filter_internals.hpp"
#include "items/text.hpp"
#include "util/text.hpp"

namespace bloomsrv::client {
namespace {

using namespace std::chrono_literals;
using Json = nlohmann::ordered_json;

// The backoff doubles with each attempt, and totals 12.75 s, which covers a server restart.
constexpr auto initial_backoff = 50ms;
constexpr int max_attempts = 9;

/// Encodes `items` as lines, which is fastest, or as a JSON array of hex strings if a line cannot
/// represent some item.
Request make_batch_request(const std::string& target, std::span<const std::string_view> items,
                           ItemType item_type) {
  Request request{"POST", target, "text/plain"};
  std::string& body = request.body;
  std::size_t size = 0;
  bool has_empty_item = false;
  for (const std::string_view item : items) {
    size += item.size() + 1;
    has_empty_item |= item.empty();
  }
  body.resize(size);
  char* next = body.data();
  for (const std::string_view item : items) {
    next += item.copy(next, item.size());
    *next++ = '\n';
  }
  if (!has_empty_item && items::is_utf8_text(body) && !body.contains('\r') &&
      strip_bom(body).size() == size && items::count_byte('\n', body) == items.size()) {
    return request;
  }
  if (item_type == ItemType::hex) {
    // encoding=hex would turn any item into a valid digest, so each invalid one gets a placeholder.
    body.clear();
    for (const std::string_view item : items)
      body.append(describe_item_error(item_type, item) ? "-" : item) += '\n';
    return request;
  }
  request = {"POST", target + (target.contains('?') ? "&" : "?") + "encoding=hex",
             "application/json", "["};
  for (const std::string_view item : items) {
    body += body.size() == 1 ? "\"" : ",\"";
    boost::algorithm::hex(item.begin(), item.end(), std::back_inserter(body));
    body += '"';
  }
  body += ']';
  return request;
}

/// Returns the error of `response` without the server's count of processed items, which covers only
/// one batch.
std::string format_batch_error(const Response& response) {
  std::string message = response.format_error();
  if (message.ends_with(" went in") || message.ends_with(" processed"))
    message.resize(std::min(message.size(), message.rfind("; ")));
  return message;
}

[[noreturn]] void throw_batch_error(const Response& response) {
  const Json body = Json::parse(response.body, nullptr, false);
  for (const char* field : {"added", "removed"}) {
    if (body.contains(field)) throw BatchRejected(format_batch_error(response), body[field]);
  }
  // Any other server error leaves the outcome unknown.
  if (response.status / 100 == 4 || response.status == 507)
    throw BatchRejected(format_batch_error(response), Json::array());
  throw std::runtime_error(format_batch_error(response));
}

}  // namespace

BatchRejected::BatchRejected(const std::string& message, const Json& answers)
    : std::runtime_error(message),
      processed_count(answers.size()),
      has_changed_filter(std::find(answers.begin(), answers.end(), Json(true)) != answers.end()) {}

ItemType get_item_type(const Json& filter) {
  const std::string name = filter.value("item_type", "bytes");
  const std::optional type = find_item_type(name);
  if (!type) throw std::runtime_error("this version does not support the item type " + name);
  return *type;
}

RemoteFilter::RemoteFilter(const Address& address)
    : server_(address.server), path_(address.get_filter_path()) {
  if (address.name.empty()) {
    throw std::invalid_argument(
        "a filter's URL must be http://HOST:PORT/filters/NAME, or the same with https");
  }
}

std::optional<Json> RemoteFilter::describe_filter() {
  Response response = send_request({"GET", path_});
  etag_.reset();
  has_expiry_ = false;
  if (response.status == 404 && response.format_error().ends_with("not found")) return std::nullopt;
  etag_ = response.etag;
  Json filter = Json::parse(std::move(response).require_success().body, nullptr, false);
  if (!filter.contains("item_count"))
    throw std::runtime_error("the server's reply does not describe a filter");
  item_type_ = get_item_type(filter);
  has_expiry_ = !filter.value("ttl_seconds", Json()).is_null();
  return filter;
}

void RemoteFilter::create_filter(const Json& settings) {
  send_request({"PUT", path_, "application/json", settings.dump()}).require_success();
  item_type_ = get_item_type(settings);
}

void RemoteFilter::watch_filter() {
  Response response = send_request({"PUT", path_ + "/watch"});
  // `import_filter` reports both causes of a 404: a deleted filter, and a server before 3.0.0.
  if (response.status != 404) std::move(response).require_success();
}

void RemoteFilter::import_filter(const ChunkProducer& produce_chunk, bool requires_unchanged) {
  // Servers before 3.0.0 send no ETag, and reject both If-Match and keep_ttl.
  const bool lacks_etag = etag_ && etag_->empty();
  if (lacks_etag && requires_unchanged) {
    throw std::runtime_error(
        "the server sent no ETag, so concurrent changes to the filter cannot be detected; upgrade "
        "the server, or give --force");
  }
  Request request{"PUT", path_ + "/import", "application/octet-stream"};
  if (etag_ || !requires_unchanged) request.target += "?replace=true";
  if (etag_ && (!lacks_etag || has_expiry_)) request.target += "&keep_ttl=true";
  if (requires_unchanged) {
    request.if_match = etag_.value_or("");
  } else if (has_expiry_ && !lacks_etag) {
    // If the filter is missing, keep_ttl has no expiry to keep, and the import would be permanent.
    request.if_match = "*";
  }
  bool has_uploaded = false;
  bool is_retry = false;
  request.produce_body = [&](std::string& chunk, bool is_first) {
    server_.check_interrupted();
    is_retry = has_uploaded;
    const bool has_more = produce_chunk(chunk, is_first);
    has_uploaded |= !has_more;
    return has_more;
  };
  Response response = send_request(std::move(request));
  const bool is_conflict =
      response.status == 412 || (response.status == 409 && response.body.contains("exists"));
  if (is_conflict && has_expiry_ &&
      (!requires_unchanged || send_request({"GET", path_}).status == 404)) {
    throw std::runtime_error(
        "the filter expired (or was deleted) while the command ran, so it was not replaced; "
        "running the command again creates a filter with no expiry");
  }
  if (is_conflict && is_retry) {
    throw std::runtime_error(
        "the upload was retried after a connection failure, and the filter had changed by then; "
        "the first attempt may have succeeded, and running the command again is safe");
  }
  if (is_conflict) {
    throw FilterChanged(etag_ ? "another client changed or deleted the filter while the command ran"
                              : "another client created the filter while the command ran");
  }
  std::move(response).require_success();
}

void RemoteFilter::send_batch(ItemOperation operation, std::span<const std::string_view> items,
                              bool is_idempotent) {
  const char* const check_suffix =
      item_type_ == ItemType::bytes ? "/check" : "/check?skip_invalid=true";
  const char* const path_suffix = operation == ItemOperation::check ? check_suffix
                                  : operation == ItemOperation::add ? "/add"
                                                                    : "/remove";
  pending_.push_back({make_items_request(path_suffix, items), is_idempotent});
  // `receive_answers` connects if necessary, and handles any failure.
  if (connection_ && (sent_count_ != 0 || !connection_->is_stale())) send_pending();
}

void RemoteFilter::receive_answers(std::span<Answer> answers) {
  const Response response = receive_response();
  if (response.status / 100 != 2) throw_batch_error(response);
  // The body is one array. "true," and "null," have 5 bytes, and "false," has 6.
  std::size_t offset = response.body.find('[');
  for (Answer& answer : answers) {
    if (offset >= response.body.size() - 1) break;
    const char initial = response.body[offset + 1];
    answer = initial == 't' ? 1 : initial == 'n' ? invalid_answer : 0;
    offset += initial == 'f' ? 6 : 5;
  }
  if (offset >= response.body.size() || std::string_view(response.body).substr(offset) != "]}")
    throw std::runtime_error("the server's reply does not have an answer for each item");
}

Request RemoteFilter::make_items_request(const std::string& path_suffix,
                                         std::span<const std::string_view> items) const {
  return make_batch_request(path_ + path_suffix, items, item_type_);
}

Response RemoteFilter::send_request(Request request) {
  if (!pending_.empty()) close_connection();
  pending_.clear();
  pending_.push_back({std::move(request), true});
  return receive_response();
}

void RemoteFilter::send_pending() try {
  while (connection_ && !is_broken_ && sent_count_ < pending_.size())
    connection_->send(pending_[sent_count_++].request);
} catch (const ConnectionError&) {
  // The server may have sent an error response before it closed the connection.
  is_broken_ = true;
}

void RemoteFilter::close_connection() {
  connection_.reset();
  sent_count_ = 0;
}

Response RemoteFilter::receive_response() {
  assert(!pending_.empty() && sent_count_ <= pending_.size());
  for (int attempt = 1;; ++attempt) {
    std::string failure;
    try {
      if (!connection_ || (sent_count_ == 0 && (is_broken_ || connection_->is_stale()))) {
        is_broken_ = false;
        connection_.emplace(server_);
      }
      send_pending();
      Response response = connection_->receive();
      has_answered_ = true;
      // A proxy gives 502 or 504 where its own connection was dropped.
      if (response.status < 502 || response.status > 504) {
        pending_.pop_front();
        --sent_count_;
        // The requests that were pipelined behind this one were not processed.
        if (response.closes_connection) close_connection();
        return response;
      }
      failure = format_batch_error(response);
    } catch (const ConnectionError& error) {
      failure = error.what();
    }
    server_.check_interrupted();
    if (!std::all_of(pending_.begin(), pending_.begin() + static_cast<std::ptrdiff_t>(sent_count_),
                     [](const PendingRequest& pending) { return pending.is_idempotent; })) {
      throw std::runtime_error(failure +
                               "; the request was not retried, since that could change the result");
    }
    // If the server has never responded, the address is probably wrong.
    if (attempt == (has_answered_ ? max_attempts : 3)) throw std::runtime_error(failure);
    close_connection();
    std::this_thread::sleep_for(initial_backoff * (1 << (attempt - 1)));
  }
}

}  // namespace bloomsrv::client
