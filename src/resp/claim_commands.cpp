#include <format>

#include "operations/claims.hpp"
#include "resp/commands.hpp"

namespace bloomsrv::resp {
namespace {

std::string_view require_valid_claim_id(std::string_view id) {
  if (!engine::is_valid_claim_id(id))
    throw Error{std::format("ERR a claim id must be 1 to {} bytes", engine::max_claim_id_bytes)};
  return id;
}

std::uint32_t parse_lease_ms(std::string_view text) {
  const std::int64_t lease_ms = parse_integer(text).value_or(0);
  if (lease_ms < 1 || lease_ms > engine::max_lease_ms) {
    throw Error{
        std::format("ERR lease_ms must be an integer in the range [1, {}]", engine::max_lease_ms)};
  }
  return static_cast<std::uint32_t>(lease_ms);
}

void write_claim_reply(const Writer& writer, const engine::OperationResult& result) {
  if (result.status == engine::Status::not_found) {
    return writer.write_error(
        "ERR not found; create the filter with BF.RESERVE and a low error rate. BF.CLAIM creates "
        "none, because each false positive drops an item");
  }
  if (!result.is_ok()) return writer.write_error(to_error(result).text);
  writer.write_array_header(result.answers.size());
  for (const Answer answer : result.answers)
    writer.write_status(engine::get_claim_answer_name(answer));
}

}  // namespace

void handle_bf_claim(CommandContext& call) {
  constexpr std::size_t first_item_index = 4;
  const engine::ItemMutation mutation{.name = call.arguments[1],
                                      .action = engine::ItemMutation::Action::claim,
                                      .lease_ms = parse_lease_ms(call.arguments[3]),
                                      .claim_id = require_valid_claim_id(call.arguments[2])};
  ArgumentTail tail = call.parser.tail;
  if (call.arguments.size() - first_item_index + tail.argument_count > engine::max_items_per_claim)
    throw to_error({engine::Status::claim_too_large});
  call.claim_items_from(first_item_index);
  // A claim cannot run in chunks, so it gets all its items at once.
  tail.take_arguments(SIZE_MAX, call.pipeline.get_items());
  call.pipeline.queue(mutation, call.make_reply(write_claim_reply));
}

void handle_bf_release(CommandContext& call) {
  call.queue_operation(
      engine::ReleaseClaim{call.arguments[1], require_valid_claim_id(call.arguments[2])},
      call.make_reply([](const Writer& writer, const engine::OperationResult& result) {
        result.is_ok() ? writer.write_integer(result.processed_item_count)
                       : writer.write_error(to_error(result).text);
      }));
}

}  // namespace bloomsrv::resp
