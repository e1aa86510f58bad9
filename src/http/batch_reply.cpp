#include "http/batch_reply.hpp"

#include <algorithm>
#include <cassert>
#include <cstring>

#include "core/filter_internals.hpp"

namespace bloomsrv::http {

using engine::OperationResult;
using engine::Status;

void append_answers(std::string& out, std::span<const Answer> answers) {
  assert(std::ranges::all_of(
      answers, [](Answer answer) { return answer <= 1 || answer == invalid_answer; }));
  // Each copy writes 8 bytes and overwrites the previous copy's padding, which avoids a branch.
  static constexpr char literals[invalid_answer + 1][8] = {"false,", "true,", "", "null,"};
  const std::size_t start = out.size();
  const std::size_t max_size = get_answer_list_size(answers.size(), answers.size());
  out.resize_and_overwrite(start + max_size + sizeof literals[0], [&](char* bytes, std::size_t) {
    char* next = bytes + start;
    for (const Answer answer : answers) {
      std::memcpy(next, literals[answer], sizeof literals[0]);
      next += 6 - (answer & 1);
    }
    return next - bytes;
  });
}

void close_json_list(std::string& out) {
  if (out.back() == ',') out.pop_back();
  out += "]}";
}

void BatchReplyFormat::append_object(std::string& out, const OperationResult& result) const {
  out += prefix;
  append_answers(out, result.answers);
  close_json_list(out);
}

bool BatchReplyFormat::reports_progress(const OperationResult& result) const {
  return !progress_phrase.empty() &&
         (result.processed_item_count != 0 || result.has_reached_filter);
}

Error BatchReplyFormat::make_error(const OperationResult& result) const {
  const bool is_unsupported =
      result.status == Status::cannot_remove || result.status == Status::frozen;
  return progress_phrase.empty() || (is_unsupported && result.processed_item_count == 0)
             ? to_http_error(result)
             : append_progress(to_http_error(result), result.processed_item_count, progress_phrase);
}

void BatchReplyFormat::append_error_object(std::string& out, const Json& fields,
                                           const OperationResult& result) const {
  if (!reports_progress(result)) {
    out += format_json(fields);
    return;
  }
  out += format_prefix(fields);
  append_answers(out, result.answers.first(result.processed_item_count));
  close_json_list(out);
}

std::string BatchReplyFormat::format_prefix(const Json& fields) const {
  std::string text = format_json(fields);
  text.back() = ',';
  return text.append(prefix.substr(1));
}

}  // namespace bloomsrv::http
