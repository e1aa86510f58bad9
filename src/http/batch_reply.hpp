#pragma once

#include "http/error.hpp"
#include "http/json.hpp"
#include "operations/operation_result.hpp"

// The JSON of the answers to a check, an add or a remove of many items.
namespace bloomsrv::http {

/// Returns the size of a list of answers with a comma after each. `false_count` of them are false.
inline std::size_t get_answer_list_size(std::size_t answer_count, std::size_t false_count) {
  return 5 * answer_count + false_count;
}

/// Appends "true,", "false," or "null," to `out` for each of `answers`.
void append_answers(std::string& out, std::span<const Answer> answers);

/// Removes any trailing comma from `out`, and closes the array and its enclosing object.
void close_json_list(std::string& out);

/// The reply format of one batch call: check, add or remove.
struct BatchReplyFormat {
  /// Appends the JSON object for `result`, which succeeded.
  void append_object(std::string& out, const engine::OperationResult& result) const;

  /// Returns whether the failed `result` must report the items before the failure.
  [[nodiscard]] bool reports_progress(const engine::OperationResult& result) const;
  /// REQUIRES: `result` failed.
  [[nodiscard]] Error make_error(const engine::OperationResult& result) const;
  /// Appends `fields` as a JSON object, with the answers before the failure if `reports_progress`.
  void append_error_object(std::string& out, const Json& fields,
                           const engine::OperationResult& result) const;
  /// Returns `fields` as a JSON object that goes on with the start of the list of answers.
  [[nodiscard]] std::string format_prefix(const Json& fields) const;

  /// The start of a successful reply, up to and including the array's opening bracket.
  std::string_view prefix;
  /// The `verb_phrase` for append_progress(). Empty if the batch does not mutate the filter.
  std::string_view progress_phrase;
};

inline constexpr BatchReplyFormat check_format{R"({"contains":[)", ""};
inline constexpr BatchReplyFormat add_format{R"({"added":[)", "went in"};
inline constexpr BatchReplyFormat remove_format{R"({"removed":[)", "processed"};

}  // namespace bloomsrv::http
