#include <algorithm>
#include <cassert>
#include <utility>

#include "http/batch_item_source.hpp"
#include "http/batch_reply.hpp"
#include "http/handlers.hpp"

namespace bloomsrv::http {
namespace {

using engine::OperationResult;
using items::ItemEncoding;

// Consecutive single-item requests with the same group and filter are coalesced into one operation.
enum CoalescingGroup : std::uint8_t { no_group, lookup_group, add_group, remove_group };
// Added to the group of a request whose item was decoded.
constexpr std::uint8_t decoded_group_flag = 4;

/// Decodes the item in ?item= or in the body, and appends it to the pipeline's item list.
void push_single_item(RequestContext& context, const ItemEncoding& encoding) {
  const std::optional parameter = context.query["item"];
  if (parameter && !context.body.empty()) {
    throw make_bad_request_error("Give the item as the body or as ?item=, not both");
  }
  if (!parameter && !context.head.has_body_headers()) {
    throw make_bad_request_error(
        "No item: give it as ?item= or as the body, which a proxy may have dropped");
  }
  const std::string_view text = parameter.value_or(context.body);
  if (!encoding.try_append_item(text, context.pipeline.get_items()))
    encoding.throw_item_error("The item", text);
}

/// Returns a reply callback that writes one response per item. `respond` receives the writer, the
/// output, the JSON-escaped item and filter name, and the item's answer.
template <typename Respond>
engine::Reply make_per_item_reply(const ResponseWriter& writer, Respond respond) {
  return [writer, respond](const OperationResult& result, std::string& out) {
    std::string name_scratch;
    std::string item_scratch;
    const std::string_view name = escape_json(result.name, name_scratch);
    for (std::size_t i = 0; i < result.items.size(); ++i) {
      if (result.answers[i] == engine::rejected_answer) {
        writer.write_error(out, to_http_error(result));
      } else if (result.answers[i] == invalid_answer) {
        writer.write_error(
            out, make_item_error(engine::format_item_error(result.item_type, result.items[i])));
      } else {
        respond(writer, out, escape_json(result.items[i], item_scratch), name,
                result.answers[i] != 0);
      }
    }
  };
}

/// Queues the request's item. Extends the previous operation if that has the same `group` and
/// filter.
template <typename Request, typename Respond>
void queue_single_item(RequestContext& context, CoalescingGroup group, Request request,
                       Respond respond) {
  const ItemEncoding encoding(context.query["encoding"]);
  push_single_item(context, encoding);
  // An invalid item must not stop those of the requests that are coalesced with it.
  request.options = {.skips_invalid = true, .are_decoded = !encoding.is_plain()};
  const std::uint8_t series =
      context.writer.is_plain() ? group + (encoding.is_plain() ? 0 : decoded_group_flag) : no_group;
  if (context.pipeline.try_extend(series, context.filter_name)) return;
  context.pipeline.queue(request, make_per_item_reply(context.writer, respond), series);
}

/// Returns the size of a body that has `prefix`, the answers and the closing brackets.
std::size_t get_body_size(std::string_view prefix, std::size_t answer_count,
                          std::size_t false_count) {
  return prefix.size() + std::max<std::size_t>(1, get_answer_list_size(answer_count, false_count)) +
         1;
}

void write_batch_response(const BatchReplyFormat& format, const ResponseWriter& writer,
                          const OperationResult& result, std::string& out) {
  if (result.is_ok()) {
    writer.write_head(out, 200,
                      get_body_size(format.prefix, result.answers.size(),
                                    engine::count_answers(0, result.answers)));
    return format.append_object(out, result);
  }
  const Error error = format.make_error(result);
  std::string body;
  format.append_error_object(body, {{"error", error.message}}, result);
  writer.write_json(out, error.status, {body}, error.format_headers());
}

/// Streams the response to a batch that has a BatchItemSource. The JSON is many times larger than
/// the packed answers, so it is formatted in chunks.
class LongBatchDownload final : public Download {
 public:
  LongBatchDownload(const BatchReplyFormat& reply_format,
                    std::shared_ptr<BatchItemSource> item_source)
      : format_(reply_format), prefix_(reply_format.prefix), item_source_(std::move(item_source)) {}

  /// Records the operation's error, if any. Must be called before produce_chunk().
  void set_result(const OperationResult& result) {
    if (result.is_ok() || item_source_->failure) return;
    const Error error = format_.make_error(result);
    if (!format_.reports_progress(result)) item_source_->failure = error;
    status_ = error.status;
    headers_ = error.format_headers();
    prefix_ = format_.format_prefix({{"error", error.message}});
  }

  bool produce_chunk(std::string& body) override {
    if (item_source_->failure) throw Error(*item_source_->failure);
    if (sent_count_ == 0) body += prefix_;
    const std::vector<Answer> chunk =
        item_source_->answers.unpack(sent_count_, engine::ItemSource::typical_item_count);
    append_answers(body, chunk);
    sent_count_ += chunk.size();
    if (sent_count_ < item_source_->answers.size()) return true;
    close_json_list(body);
    return false;
  }

  [[nodiscard]] std::optional<std::uint64_t> get_content_length() const override {
    return get_body_size(prefix_, item_source_->answers.size(),
                         item_source_->answers.get_false_count());
  }
  [[nodiscard]] bool can_run_ahead() const override { return true; }
  [[nodiscard]] unsigned get_status() const override { return status_; }
  [[nodiscard]] std::string_view get_headers() const override { return headers_; }

 private:
  const BatchReplyFormat& format_;
  unsigned status_ = 200;
  std::string headers_;
  std::string prefix_;
  const std::shared_ptr<BatchItemSource> item_source_;
  std::size_t sent_count_ = 0;
};

/// Queues one operation on all the items in the request body.
template <typename Request>
void queue_batch(RequestContext& context, Request request, const BatchReplyFormat& reply_format) {
  const BatchBody body{context.body, has_json_body(context.head),
                       ItemParameters(context, std::is_same_v<Request, engine::Lookup>)};
  request.options = body.parameters.options;
  if (!body.needs_item_source()) {
    body.read_all_items(context.pipeline.get_items());
    return context.pipeline.queue(request, [writer = context.writer, &reply_format](
                                               const OperationResult& result, std::string& out) {
      write_batch_response(reply_format, writer, result, out);
    });
  }
  // A mutation validates the entire body first, so that an invalid body changes nothing.
  const auto item_source =
      std::make_shared<BatchItemSource>(body, !reply_format.progress_phrase.empty());
  auto reply = std::make_unique<LongBatchDownload>(reply_format, item_source);
  context.pipeline.queue_streamed(
      request, item_source, [&download = *reply](const OperationResult& result, std::string&) {
        download.set_result(result);
      });
  context.download = std::move(reply);
}

engine::ItemMutation make_remove_mutation(std::string_view name) {
  return {.name = name, .action = engine::ItemMutation::Action::remove};
}

}  // namespace

void handle_check_item(RequestContext& context) {
  const auto respond = [](const ResponseWriter& writer, std::string& out, std::string_view item,
                          std::string_view name, bool found) {
    using namespace std::string_view_literals;
    writer.write_json(
        out, 200,
        {found ? R"({"contains":true,"message":"Item ')"sv
               : R"({"contains":false,"message":"Item ')"sv,
         item,
         found ? "' may have been seen by filter '"sv : "' cannot have been seen by filter '"sv,
         name, R"('"})"});
  };
  queue_single_item(context, lookup_group, engine::Lookup{context.filter_name}, respond);
}

void handle_add_item(RequestContext& context) {
  const auto respond = [uses_compat_replies = context.api.compat_replies](
                           const ResponseWriter& writer, std::string& out, std::string_view item,
                           std::string_view name, bool added) {
    writer.write_json(
        out, 200,
        {uses_compat_replies ? R"({"response":"Item ')" : R"({"message":"Item ')", item,
         "' inserted into filter '", name, added ? R"('","added":true})" : R"('","added":false})"});
  };
  queue_single_item(context, add_group, engine::ItemMutation{context.filter_name}, respond);
}

void handle_remove_item(RequestContext& context) {
  const auto respond = [](const ResponseWriter& writer, std::string& out, std::string_view item,
                          std::string_view name, bool removed) {
    using namespace std::string_view_literals;
    writer.write_json(
        out, 200,
        {removed ? R"({"removed":true,"message":"Item ')"sv
                 : R"({"removed":false,"message":"Item ')"sv,
         item, removed ? "' removed from filter '"sv : "' was not in filter '"sv, name, R"('"})"});
  };
  queue_single_item(context, remove_group, make_remove_mutation(context.filter_name), respond);
}

void handle_check_batch(RequestContext& context) {
  queue_batch(context, engine::Lookup{context.filter_name}, check_format);
}
void handle_add_batch(RequestContext& context) {
  queue_batch(context, engine::ItemMutation{context.filter_name}, add_format);
}
void handle_remove_batch(RequestContext& context) {
  queue_batch(context, make_remove_mutation(context.filter_name), remove_format);
}

}  // namespace bloomsrv::http
