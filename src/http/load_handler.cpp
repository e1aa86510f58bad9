#include <algorithm>
#include <utility>

#include "http/filter_json.hpp"
#include "http/handlers.hpp"
#include "items/file_reader.hpp"

namespace bloomsrv::http {
namespace {

using items::Format;

/// Parses a streamed file, and adds its items to one filter.
class LoadUpload final : public Upload {
 public:
  LoadUpload(std::string_view name, items::ReadOptions options)
      : name_(name), reader_(std::move(options)) {}

  std::size_t consume_body(std::string_view body, bool is_last,
                           engine::Pipeline& pipeline) override {
    if (!std::exchange(has_started_, true)) {
      queue_describe(is_last && body.empty(), pipeline);
      return 0;
    }
    std::size_t consumed_bytes = 0;
    try {
      consumed_bytes = reader_.read(
          body, is_last ? items::InputState::end : items::InputState::more, {pipeline.get_items()});
    } catch (const items::Error& error) {
      error_ = to_http_error(error);
    }
    if (consumed_bytes != 0 || !pipeline.get_items().get_unclaimed().empty() || error_)
      queue_add(pipeline);
    return consumed_bytes;
  }

  /// Counts decompressed bytes, since a compressed file can take much work for few bytes and items.
  bool should_yield() override {
    constexpr std::uint64_t bytes_per_turn = 64 << 10;
    if (reader_.get_work_bytes() < work_bytes_at_yield_ + bytes_per_turn) return false;
    work_bytes_at_yield_ = reader_.get_work_bytes();
    return true;
  }

  [[nodiscard]] const std::optional<Error>& get_error() const override { return error_; }

  [[nodiscard]] Error annotate_error(const Error& error) const override {
    return is_frozen_ && item_count_ == 0 ? error : append_progress(error, item_count_, "went in");
  }

  void write_response(const ResponseWriter& writer, std::string& out) const override {
    writer.write_json(out, 200,
                      {format_json(describe_transfer(item_count_, "added", added_count_,
                                                     reader_.get_skip_counts(), first_item_))});
  }

 private:
  /// Learns the item type, which the parser needs. No call of `consume_body` follows an empty body.
  void queue_describe(bool is_body_empty, engine::Pipeline& pipeline) {
    pipeline.queue(engine::Describe{name_},
                   [this, is_body_empty](const engine::OperationResult& result, std::string&) {
                     if (!result.is_ok()) {
                       error_ = to_http_error(result);
                       return;
                     }
                     try {
                       reader_.set_item_type(result.get_filter_info().settings.item_type);
                       items::ItemList no_items;
                       if (is_body_empty) reader_.read("", items::InputState::end, {no_items});
                     } catch (const items::Error& error) {
                       error_ = to_http_error(error);
                     }
                   });
    // An add of no items checks that the filter accepts adds, before the client sends its body.
    queue_add(pipeline);
  }

  void queue_add(engine::Pipeline& pipeline) {
    pipeline.queue(engine::ItemMutation{name_}, [this](const engine::OperationResult& result,
                                                       std::string&) {
      if (item_count_ == 0 && result.processed_item_count != 0) first_item_ = result.items.front();
      item_count_ += result.processed_item_count;
      added_count_ += engine::count_true_answers(result.answers.first(result.processed_item_count));
      if (!result.is_ok()) error_ = to_http_error(result);
      is_frozen_ = result.status == engine::Status::frozen;
    });
  }

  const std::string name_;
  items::FileReader reader_;
  bool has_started_ = false;
  bool is_frozen_ = false;
  std::uint64_t item_count_ = 0;
  std::uint64_t added_count_ = 0;
  std::string first_item_;
  std::uint64_t work_bytes_at_yield_ = 0;
  std::optional<Error> error_;
};

/// Returns the file format that a Content-Type implies, or std::nullopt if the format must be
/// detected. Throws a 415 for an unsupported type.
std::optional<Format> parse_content_type(std::string_view type) {
  const auto is_any = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::any_of(
        names, [&](std::string_view name) { return equals_ignoring_case(type, name); });
  };
  if (is_any({"text/csv", "text/tab-separated-values"})) return Format::csv;
  if (is_any({json_content_type})) return Format::json;
  if (is_any({"application/jsonl", "application/jsonlines", "application/x-jsonlines",
              "application/x-ndjson"}))
    return Format::jsonl;
  if (is_any(
          {"", "text/plain", "application/octet-stream", "application/gzip", "application/x-gzip"}))
    return std::nullopt;
  throw make_unsupported_type_error(
      type, "Send a file with: curl -T FILE URL, or with: bloomsrv load URL FILE");
}

}  // namespace

void handle_load(RequestContext& context) {
  items::ReadOptions options{.format = parse_content_type(context.head.get_media_type())};
  if (equals_ignoring_case(context.head.get_media_type(), "text/tab-separated-values") &&
      !context.query["format"])
    options.delimiter = '\t';
  for (const std::string_view name : items::ReadOptions::names) {
    if (const std::optional value = context.query[name]) options.set_option(name, *value);
  }
  context.upload = std::make_unique<LoadUpload>(context.filter_name, std::move(options));
}

}  // namespace bloomsrv::http
