#include <algorithm>
#include <format>

#include "resp/commands.hpp"
#include "resp/filter_command_helpers.hpp"

namespace bloomsrv::resp {
namespace {

using engine::Family;
using engine::OperationResult;

Settings get_bloom_defaults(const CommandContext& call) {
  Settings settings = call.server.bloom_defaults;
  settings.seed = call.server.store.get_catalog().get_default_scheme().seed;
  return settings;
}

std::uint64_t parse_bounded_integer(std::string_view text, const char* argument_name,
                                    std::int64_t min, std::int64_t max) {
  const std::optional value = parse_integer(text);
  if (!value) throw Error{std::format("ERR bad {}", argument_name)};
  if (*value < min || *value > max) {
    throw Error{std::format("ERR {} must be in the range [{}, {}]", argument_name, min, max)};
  }
  return *value;
}

std::uint64_t parse_bloom_capacity(std::string_view text) {
  return parse_bounded_integer(text, "capacity", 1, max_item_count);
}
std::uint32_t parse_expansion(std::string_view text) {
  return parse_bounded_integer(text, "expansion", 0, max_expansion);
}

/// Writes one reply for each item: a boolean, or an error if the item was rejected.
void write_add_results(const Writer& writer, const OperationResult& result) {
  const std::size_t plain_count = result.has_invalid_items ? 0 : result.processed_item_count;
  writer.write_booleans(result.answers.first(plain_count));
  for (std::size_t i = plain_count; i < result.answers.size(); ++i) {
    if (result.answers[i] == engine::rejected_answer) {
      writer.write_error(to_error(result).text);
    } else if (result.answers[i] == invalid_answer) {
      write_item_error(writer, result, i);
    } else {
      writer.write_booleans(result.answers.subspan(i, 1));
    }
  }
}

void write_lookup_results(const Writer& writer, const OperationResult& result) {
  result.is_ok_or_not_found() && !result.has_invalid_items ? writer.write_booleans(result.answers)
                                                           : write_add_results(writer, result);
}

struct InfoField {
  std::string_view argument;
  std::string_view label;
  /// Null for the expansion, which comes from Settings instead of FilterStats.
  std::uint64_t FilterStats::* member;
};

constexpr InfoField info_fields[] = {
    {"capacity", "Capacity", &FilterStats::capacity},
    {"size", "Size", &FilterStats::size_bytes},
    {"filters", "Number of filters", &FilterStats::layers},
    {"items", "Number of items inserted", &FilterStats::inserted},
    {"expansion", "Expansion rate", nullptr},
};

void write_info(const Writer& writer, const engine::FilterInfo& filter,
                std::span<const InfoField> fields) {
  const bool has_labels = writer.resp3 || fields.size() > 1;
  has_labels ? writer.write_map_header(fields.size()) : writer.write_array_header(1);
  for (const InfoField& field : fields) {
    if (has_labels) writer.write_status(field.label);
    if (field.member != nullptr) {
      writer.write_integer(filter.stats.*field.member);
    } else {
      filter.settings.expansion == 0 ? writer.write_null()
                                     : writer.write_integer(filter.settings.expansion);
    }
  }
}

}  // namespace

void handle_bf_reserve(CommandContext& call) {
  const std::span arguments = call.arguments;
  if (arguments.size() > 12) throw make_arity_error("bf.reserve");
  Settings settings = get_bloom_defaults(call);
  settings.false_positive_rate = parse_error_rate(arguments[2]);
  settings.item_count = parse_bloom_capacity(arguments[3]);
  std::optional<std::uint32_t> expansion;
  bool is_fixed = false;
  for (std::size_t i = 4; i < arguments.size(); ++i) {
    if (equals_ignore_case(arguments[i], "nonscaling")) {
      is_fixed = true;
    } else if (equals_ignore_case(arguments[i], "norenew")) {
      settings.renew = false;
    } else if (equals_ignore_case(arguments[i], "window") && i + 1 < arguments.size()) {
      settings.window_seconds = parse_bounded_integer(arguments[++i], "window", 1, max_seconds);
    } else if (equals_ignore_case(arguments[i], "itemtype") && i + 1 < arguments.size()) {
      settings.item_type = parse_item_type(arguments[++i]);
    } else if (!equals_ignore_case(arguments[i], "expansion")) {
      throw Error{"ERR syntax error"};
    } else if (++i == arguments.size()) {
      throw Error{"ERR no expansion"};
    } else {
      expansion = parse_expansion(arguments[i]);
    }
  }
  if (is_fixed && expansion > 0U) throw Error{"Nonscaling filters cannot expand"};
  settings.expansion = is_fixed ? 0 : expansion.value_or(settings.expansion);
  if (settings.expansion == 0 && settings.window_seconds != 0) {
    throw Error{"ERR a filter with a window has to grow through bursts, and cannot be NONSCALING"};
  }
  if (!settings.renew && settings.window_seconds == 0) throw Error{"ERR NORENEW goes with WINDOW"};
  queue_create(call, settings);
}

void handle_bf_add(CommandContext& call) {
  const std::string_view key = call.arguments[1];
  call.claim_items_from(2);
  if (call.pipeline.try_extend(bloom_adds, key)) return;
  engine::ItemMutation mutation = make_add_mutation(call, key, get_bloom_defaults(call));
  mutation.options = coalesced_item_options;
  call.pipeline.queue(mutation, call.make_reply(write_add_results), bloom_adds);
}

void handle_bf_madd(CommandContext& call) {
  call.queue_array_operation(make_add_mutation(call, call.arguments[1], get_bloom_defaults(call)),
                             2, ArrayStyle::bloom_adds);
}

void handle_bf_insert(CommandContext& call) {
  const std::span arguments = call.arguments;
  Settings settings = get_bloom_defaults(call);
  bool may_create = true;
  bool has_sizing_option = false;
  bool is_fixed = false;
  std::size_t next_index = 2;
  const auto take_option = [&] { return take_option_argument(arguments, next_index, "bf.insert"); };
  for (std::string_view option = take_option(); !equals_ignore_case(option, "items");
       option = take_option()) {
    if (equals_ignore_case(option, "capacity")) {
      settings.item_count = parse_bloom_capacity(take_option());
      has_sizing_option = true;
    } else if (equals_ignore_case(option, "error")) {
      settings.false_positive_rate = parse_error_rate(take_option());
      has_sizing_option = true;
    } else if (equals_ignore_case(option, "expansion")) {
      settings.expansion = parse_expansion(take_option());
    } else if (equals_ignore_case(option, "nocreate")) {
      may_create = false;
    } else if (equals_ignore_case(option, "nonscaling")) {
      is_fixed = true;
    } else {
      throw Error{"Unknown argument received"};
    }
  }
  if (!may_create && has_sizing_option)
    throw Error{"ERR NOCREATE cannot be combined with CAPACITY or ERROR"};
  if (is_fixed) settings.expansion = 0;
  call.queue_array_operation(
      may_create ? make_add_mutation(call, arguments[1], settings)
                 : engine::ItemMutation{.name = arguments[1], .family = Family::bloom},
      next_index, ArrayStyle::bloom_adds);
}

void handle_bf_exists(CommandContext& call) {
  const std::string_view key = call.arguments[1];
  call.claim_items_from(2);
  if (call.pipeline.try_extend(lookups, key)) return;
  call.pipeline.queue(engine::Lookup{key, coalesced_item_options},
                      call.make_reply(write_lookup_results), lookups);
}

void handle_bf_mexists(CommandContext& call) {
  call.queue_array_operation(engine::Lookup{call.arguments[1]}, 2, ArrayStyle::lookups);
}

void handle_bf_card(CommandContext& call) {
  call.queue_read(
      engine::Describe{call.arguments[1], engine::Describe::stats, Family::bloom},
      [](const Writer& writer, const OperationResult& result) {
        writer.write_integer(result.is_ok() ? result.get_filter_info().stats.inserted : 0);
      });
}

void handle_bf_info(CommandContext& call) {
  if (call.arguments.size() > 3) throw make_arity_error("bf.info");
  std::span<const InfoField> fields = info_fields;
  if (call.arguments.size() == 3) {
    const auto field = std::find_if(fields.begin(), fields.end(), [&](const InfoField& candidate) {
      return equals_ignore_case(call.arguments[2], candidate.argument);
    });
    fields = {field, field == fields.end() ? 0U : 1U};
  }
  call.queue_read(engine::Describe{call.arguments[1], engine::Describe::stats, Family::bloom},
                  [fields](const Writer& writer, const OperationResult& result) {
                    if (!result.is_ok()) return writer.write_error(to_error(result).text);
                    if (fields.empty()) return writer.write_error("Invalid information value");
                    write_info(writer, result.get_filter_info(), fields);
                  });
}

}  // namespace bloomsrv::resp
