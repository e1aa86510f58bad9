#pragma once

#include <cmath>

#include "operations/identity.hpp"
#include "resp/command_context.hpp"
#include "util/text.hpp"

// Helpers for both the BF.* and the CF.* commands.
namespace bloomsrv::resp {

/// Consecutive single-item commands with the same group and filter run as one operation.
enum CoalescingGroup : std::uint8_t {
  lookups = 1,
  bloom_adds,
  cuckoo_adds,
  cuckoo_adds_if_absent,
  removes
};

inline double parse_error_rate(std::string_view text) {
  const double rate = try_parse_number<double>(text).value_or(NAN);
  if (std::isnan(rate)) throw Error{"ERR bad error rate"};
  if (rate < min_false_positive_rate || rate >= 1) {
    throw Error{"ERR error rate must be in the range [1e-15, 1)"};
  }
  return rate;
}

/// The options of an operation that coalesces commands, where an invalid item fails only its own.
inline constexpr engine::ItemOptions coalesced_item_options{.skips_invalid = true};

/// Writes the error for item `index` of `result`, whose answer is `invalid_answer`.
inline void write_item_error(const Writer& writer, const engine::OperationResult& result,
                             std::size_t index) {
  writer.write_error("ERR " + engine::format_item_error(result.item_type, result.items[index]));
}

inline ItemType parse_item_type(std::string_view text) {
  const std::optional type = find_item_type(items::to_lower_case(text.substr(0, 16)));
  if (!type) throw Error{"ERR ITEMTYPE must be bytes, text, hex, hostname, domain or ip"};
  return *type;
}

/// Returns `settings` in RedisBloom's layout if the server is configured for that and RedisBloom
/// has an equivalent. It has none for windows, for item types, or for cuckoo filters with a custom
/// rate.
inline Settings apply_configured_layout(const CommandContext& call, const Settings& settings) {
  const bool has_redisbloom_equivalent =
      settings.window_seconds == 0 && settings.item_type == ItemType::bytes &&
      (settings.kind != Kind::cuckoo || settings.false_positive_rate == set_false_positive_rate);
  return call.server.uses_redisbloom_layout && has_redisbloom_equivalent
             ? settings.in_redisbloom_layout()
             : settings;
}

/// Returns an add that creates the filter `key` with `settings` if it is missing.
inline engine::ItemMutation make_add_mutation(const CommandContext& call, std::string_view key,
                                              const Settings& settings) {
  return {.name = require_valid_name(key),
          .if_missing = engine::FilterSpec{engine::make_sequential_id(),
                                           apply_configured_layout(call, settings)},
          .family = engine::get_family(settings.kind)};
}

/// Returns the Reply for an operation that creates a filter: OK, WRONGTYPE if a filter outside
/// `family` has the name, or the operation's error.
inline engine::Reply make_create_reply(const CommandContext& call, engine::Family family) {
  return call.make_reply([family](const Writer& writer, const engine::OperationResult& result) {
    if (result.is_ok()) return writer.write_status("OK");
    const bool is_other_family =
        result.status == engine::Status::name_in_use &&
        engine::get_family(result.get_filter_info().settings.kind) != family;
    writer.write_error(is_other_family ? wrong_type_message : to_error(result).text);
  });
}

/// Queues the Create operation of BF.RESERVE or CF.RESERVE.
inline void queue_create(CommandContext& call, const Settings& settings) {
  if (const double min_rate = get_min_false_positive_rate(settings.item_type);
      settings.false_positive_rate < min_rate) {
    throw Error{std::format("ERR error rate must be at least {} with ITEMTYPE {}", min_rate,
                            name_of(settings.item_type))};
  }
  call.queue_operation(
      engine::Create{require_valid_name(call.arguments[1]), engine::make_sequential_id(),
                     apply_configured_layout(call, settings)},
      make_create_reply(call, engine::get_family(settings.kind)));
}

}  // namespace bloomsrv::resp
