#include <cmath>
#include <cstring>
#include <format>

#include "http/batch_item_source.hpp"
#include "http/handlers.hpp"
#include "operations/claims.hpp"
#include "util/text.hpp"

namespace bloomsrv::http {
namespace {

constexpr std::uint32_t default_lease_ms = 30'000;

std::string_view read_claim_id(RequestContext& context) {
  const std::string_view id = decode_path_segment(context.raw_id, context.pipeline.get_items());
  if (!engine::is_valid_claim_id(id)) {
    throw make_bad_request_error(std::format("A claim id must be 1 to {} bytes, not {}",
                                             engine::max_claim_id_bytes, id.size()));
  }
  return id;
}

std::uint32_t read_lease_ms(const Query& query) {
  const std::optional text = query["lease_seconds"];
  if (!text) return default_lease_ms;
  const double lease_ms = 1000 * try_parse_number<double>(*text).value_or(0);
  if (std::isnan(lease_ms) || lease_ms < 1 || lease_ms > engine::max_lease_ms) {
    throw make_bad_request_error(std::format("lease_seconds must be a number from 0.001 to {}",
                                             engine::max_lease_ms / 1000));
  }
  return static_cast<std::uint32_t>(std::lround(lease_ms));
}

/// A status as an element of a JSON array, with its comma. It is padded to a fixed size, so that
/// copying it needs no branch.
struct StatusElement {
  std::array<char, 15> text{};
  std::uint8_t size = 0;
};

/// Indexed by ClaimAnswer.
constexpr auto status_elements = [] {
  std::array<StatusElement, engine::duplicate_answer + 1> elements;
  for (Answer answer = engine::seen_answer; answer <= engine::duplicate_answer; ++answer) {
    StatusElement& element = elements[answer];
    element.text[element.size++] = '"';
    for (const char letter : engine::get_claim_answer_name(answer))
      element.text[element.size++] = letter;
    element.text[element.size++] = '"';
    element.text[element.size++] = ',';
  }
  return elements;
}();

void write_claim_response(const ResponseWriter& writer, const engine::OperationResult& result,
                          std::string& out) {
  std::string list;
  list.resize_and_overwrite(
      result.answers.size() * sizeof(StatusElement), [&](char* bytes, std::size_t) {
        std::size_t size = 0;
        for (const Answer answer : result.answers) {
          std::memcpy(bytes + size, &status_elements[answer], sizeof(StatusElement));
          size += status_elements[answer].size;
        }
        return size;
      });
  if (!list.empty()) list.pop_back();
  writer.write_json(out, 200, {R"({"status":[)", list, "]}"});
}

}  // namespace

void handle_claim(RequestContext& context) {
  const BatchBody body{context.body, has_json_body(context.head), ItemParameters(context, false)};
  const engine::ItemMutation mutation{.name = context.filter_name,
                                      .action = engine::ItemMutation::Action::claim,
                                      .options = body.parameters.options,
                                      .lease_ms = read_lease_ms(context.query),
                                      .claim_id = read_claim_id(context)};
  if (!body.try_read_all_items(context.pipeline.get_items(), engine::max_items_per_claim)) {
    throw to_http_error(engine::OperationResult{engine::Status::claim_too_large});
  }
  context.pipeline.queue(mutation, make_reply_callback(context.writer, write_claim_response));
}

void handle_release(RequestContext& context) {
  context.pipeline.queue(
      engine::ReleaseClaim{context.filter_name, read_claim_id(context)},
      make_reply_callback(
          context.writer, [](const ResponseWriter& writer, const engine::OperationResult& result,
                             std::string& out) {
            writer.write_json(
                out, 200, {R"({"released":)", std::to_string(result.processed_item_count), "}"});
          }));
}

}  // namespace bloomsrv::http
