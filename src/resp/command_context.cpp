#include "resp/command_context.hpp"

#include <algorithm>
#include <boost/beast/core/string.hpp>
#include <cassert>
#include <format>

#include "operations/names.hpp"
#include "resp/argument_source.hpp"
#include "util/text.hpp"

namespace bloomsrv::resp {
namespace {

using engine::OperationResult;

/// Writes the array header, unless the reply is only an error. Returns the number of answers that
/// the caller must write, and the error to write after them, if any.
std::pair<std::size_t, std::optional<Error>> write_array_header(const Writer& writer,
                                                                const OperationResult& result,
                                                                ArrayStyle style,
                                                                std::size_t item_count) {
  const bool is_lookup = style == ArrayStyle::lookups;
  if (result.is_ok() || (is_lookup && result.is_ok_or_not_found()) ||
      (style > ArrayStyle::bloom_adds && result.has_reached_filter &&
       result.status != engine::Status::invalid_item)) {
    writer.write_array_header(item_count);
    return {item_count, std::nullopt};
  }
  if (is_lookup || (result.processed_item_count == 0 && !result.has_reached_filter))
    return {0, to_error(result)};
  writer.write_array_header(result.processed_item_count + 1);
  return {result.processed_item_count, to_error(result)};
}

void write_answers(const Writer& writer, std::span<const Answer> answers, ArrayStyle style) {
  if (style <= ArrayStyle::bloom_adds) return writer.write_booleans(answers);
  // CF.INSERTNX has three possible answers, so it replies with integers in RESP3 too.
  const bool is_if_absent = style == ArrayStyle::cuckoo_adds_if_absent;
  const Writer answer_writer{writer.out, writer.resp3 && !is_if_absent};
  while (!answers.empty()) {
    const auto size = static_cast<std::size_t>(std::ranges::find(answers, engine::rejected_answer) -
                                               answers.begin());
    is_if_absent ? answer_writer.write_booleans(answers.first(size))
                 : answer_writer.write_booleans(std::vector<Answer>(size, 1));
    if (size == answers.size()) break;
    writer.out += answer_writer.resp3 ? "#f\r\n" : ":-1\r\n";
    answers = answers.subspan(size + 1);
  }
}

/// Returns a stream that writes `count` answers from `source` in chunks, and then `error`, if any.
ReplyStream make_answer_stream(std::shared_ptr<ArgumentSource> source, std::size_t count,
                               std::optional<Error> error, ArrayStyle style, bool resp3) {
  return [source = std::move(source), count, error = std::move(error), style, resp3,
          sent_count = std::size_t{0}](std::string& out) mutable {
    const std::size_t size = std::min(count - sent_count, ArgumentSource::typical_item_count);
    // Items after the last answer were rejected, because the filter was missing or full.
    std::vector<Answer> chunk = source->answers.unpack(sent_count, size);
    chunk.resize(size, engine::rejected_answer);
    const Writer writer{out, resp3};
    write_answers(writer, chunk, style);
    sent_count += size;
    if (sent_count == count && error) writer.write_error(error->text);
    return sent_count != count ? StreamState::more : StreamState::finished;
  };
}

}  // namespace

Error make_arity_error(std::string_view command) {
  return {std::format("ERR wrong number of arguments for '{}' command", command)};
}

Error to_error(const engine::OperationResult& result) {
  switch (result.status) {
    case engine::Status::not_found:
      return {"ERR not found"};
    case engine::Status::name_in_use:
      return {"ERR item exists"};
    case engine::Status::full:
      return {"ERR non scaling filter is full"};
    case engine::Status::forbidden:
      return {"NOPERM " + format_error(result)};
    case engine::Status::wrong_family:
      return {wrong_type_message};
    case engine::Status::invalid_file:
      return {"ERR cannot load the dump: " + result.details->text};
    default:
      return {"ERR " + format_error(result)};
  }
}

std::string_view require_valid_name(std::string_view name) {
  if (name.empty()) throw Error{"ERR a key must be 1 to 1024 bytes"};
  return name;
}

bool equals_ignore_case(std::string_view argument, std::string_view keyword) {
  return boost::beast::iequals(argument, keyword);
}

std::string_view take_option_argument(std::span<const std::string_view> arguments,
                                      std::size_t& next_index, std::string_view command) {
  if (next_index + 1 >= arguments.size()) throw make_arity_error(command);
  return arguments[next_index++];
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  return try_parse_number<std::int64_t>(text);
}

void CommandContext::convert_keys_to_names(std::size_t first, std::size_t end) {
  assert(first <= end && end <= arguments.size());
  items::ItemList& items = pipeline.get_items();
  for (std::string_view& key :
       std::span(items.get_all()).last(arguments.size()).subspan(first, end - first)) {
    if (key.size() > engine::max_key_bytes) key = "";
    if (!engine::is_verbatim_key(key)) key = items.store_copy(engine::key_to_name(key));
  }
}

void CommandContext::claim_items_from(std::size_t first) {
  assert(first <= arguments.size());
  if (parser.max_argument_size > items::max_item_bytes)
    throw Error{"ERR an item exceeds the limit of 2 MiB"};
  std::vector<std::string_view>& all_items = pipeline.get_items().get_all();
  const auto start = all_items.end() - arguments.size();
  all_items.erase(start, start + first);
}

void CommandContext::queue_array_operation(engine::Operation::Request request, std::size_t first,
                                           ArrayStyle style) {
  claim_items_from(first);
  if (parser.tail.argument_count == 0) {
    return pipeline.queue(std::move(request),
                          make_reply([style](const Writer& writer, const OperationResult& result) {
                            const auto [count, error] =
                                write_array_header(writer, result, style, result.answers.size());
                            write_answers(writer, result.answers.first(count), style);
                            if (error) writer.write_error(error->text);
                          }));
  }
  const auto source =
      std::make_shared<ArgumentSource>(pipeline.get_items().get_unclaimed(), parser.tail);
  pipeline.get_items().drop_unclaimed();
  pipeline.queue_streamed(
      std::move(request), source,
      make_reply([source, style, &reply_stream = stream](const Writer& writer,
                                                         const OperationResult& result) {
        auto [count, error] = write_array_header(writer, result, style, source->item_count);
        reply_stream = make_answer_stream(source, count, std::move(error), style, writer.resp3);
      }));
}

engine::Reply CommandContext::make_status_reply() const {
  return make_reply([](const Writer& writer, const engine::OperationResult& result) {
    result.is_ok() ? writer.write_status("OK") : writer.write_error(to_error(result).text);
  });
}

}  // namespace bloomsrv::resp
