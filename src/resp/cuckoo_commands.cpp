#include <format>

#include "resp/commands.hpp"
#include "resp/filter_command_helpers.hpp"

namespace bloomsrv::resp {
namespace {

using engine::Family;
using engine::ItemMutation;
using engine::OperationResult;
using engine::Status;

// RedisBloom's defaults and limits.
constexpr std::int64_t default_capacity = 1024;
constexpr std::int64_t default_bucket_size = 2;
constexpr std::int64_t default_iterations = 20;
constexpr std::int64_t max_bucket_size = 255;
constexpr std::int64_t max_iterations = 65535;
// The bucket size that CF.INFO reports, regardless of the requested BUCKETSIZE.
constexpr std::uint64_t slots_per_bucket = 4;

Settings get_cuckoo_defaults(const CommandContext& call) {
  return {.item_count = default_capacity,
          .false_positive_rate = set_false_positive_rate,
          .seed = call.server.store.get_catalog().get_default_scheme().seed,
          .kind = Kind::cuckoo,
          .counting = true};
}

std::int64_t parse_cuckoo_option(std::string_view text, std::string_view name, std::int64_t min,
                                 std::int64_t max) {
  const std::optional value = parse_integer(text);
  if (!value) throw Error{std::format("Couldn't parse {}", name)};
  if (*value < min || *value > max)
    throw Error{std::format("{}: value must be in the range [{}, {}]", name, min, max)};
  return *value;
}

std::uint64_t parse_cuckoo_capacity(std::string_view text, std::int64_t bucket_size) {
  const std::optional capacity = parse_integer(text);
  if (!capacity) throw Error{"Bad capacity"};
  if (*capacity < 2 * bucket_size || static_cast<std::uint64_t>(*capacity) > max_item_count) {
    throw Error{std::format("Capacity must be in the range [2 * BUCKETSIZE, {}]", max_item_count)};
  }
  return *capacity;
}

/// Writes one reply for each item of coalesced single-item commands.
void write_cuckoo_results(const Writer& writer, const OperationResult& result,
                          ItemMutation::Action action) {
  constexpr Answer yes = 1;
  for (const Answer& answer : result.answers) {
    if (answer == invalid_answer) {
      write_item_error(writer, result, &answer - result.answers.data());
    } else if (answer != engine::rejected_answer) {
      writer.write_booleans({action == ItemMutation::Action::add ? &yes : &answer, 1});
    } else if (action == ItemMutation::Action::remove &&
               (result.status == Status::not_found || result.status == Status::wrong_family)) {
      writer.write_error("Not found");
    } else {
      writer.write_error(result.status == Status::full ? "Filter is full" : to_error(result).text);
    }
  }
}

void queue_single_item_mutation(CommandContext& call, ItemMutation::Action action,
                                CoalescingGroup coalescing_group) {
  const std::string_view key = call.arguments[1];
  call.claim_items_from(2);
  if (call.pipeline.try_extend(coalescing_group, key)) return;
  ItemMutation mutation = action == ItemMutation::Action::remove
                              ? ItemMutation{.name = key, .family = Family::cuckoo}
                              : make_add_mutation(call, key, get_cuckoo_defaults(call));
  mutation.action = action;
  mutation.options = coalesced_item_options;
  call.pipeline.queue(
      mutation, call.make_reply([action](const Writer& writer, const OperationResult& result) {
        write_cuckoo_results(writer, result, action);
      }),
      coalescing_group);
}

void queue_cuckoo_insert(CommandContext& call, std::string_view command,
                         ItemMutation::Action action, ArrayStyle style) {
  const std::span arguments = call.arguments;
  Settings settings = get_cuckoo_defaults(call);
  bool may_create = true;
  std::size_t next_index = 2;
  for (std::string_view option; !equals_ignore_case(
           option = take_option_argument(arguments, next_index, command), "items");) {
    if (equals_ignore_case(option, "capacity")) {
      settings.item_count = parse_cuckoo_capacity(
          take_option_argument(arguments, next_index, command), default_bucket_size);
    } else if (equals_ignore_case(option, "nocreate")) {
      may_create = false;
    } else {
      throw Error{"Unknown argument received"};
    }
  }
  ItemMutation mutation = may_create ? make_add_mutation(call, arguments[1], settings)
                                     : ItemMutation{.name = arguments[1], .family = Family::cuckoo};
  mutation.action = action;
  call.queue_array_operation(mutation, next_index, style);
}

}  // namespace

void handle_cf_reserve(CommandContext& call) {
  const std::span arguments = call.arguments;
  if (arguments.size() % 2 == 0) throw make_arity_error("cf.reserve");
  Settings settings = get_cuckoo_defaults(call);
  std::int64_t bucket_size = default_bucket_size;
  for (std::size_t i = 3; i < arguments.size(); i += 2) {
    if (equals_ignore_case(arguments[i], "bucketsize")) {
      bucket_size = parse_cuckoo_option(arguments[i + 1], "BUCKETSIZE", 1, max_bucket_size);
    } else if (equals_ignore_case(arguments[i], "maxiterations")) {
      parse_cuckoo_option(arguments[i + 1], "MAXITERATIONS", 1, max_iterations);
    } else if (equals_ignore_case(arguments[i], "expansion")) {
      settings.expansion = parse_cuckoo_option(arguments[i + 1], "EXPANSION", 0, max_expansion);
    } else if (equals_ignore_case(arguments[i], "error")) {
      settings.false_positive_rate = parse_error_rate(arguments[i + 1]);
    } else if (equals_ignore_case(arguments[i], "itemtype")) {
      settings.item_type = parse_item_type(arguments[i + 1]);
    } else {
      throw Error{"ERR syntax error"};
    }
  }
  settings.item_count = parse_cuckoo_capacity(arguments[2], bucket_size);
  queue_create(call, settings);
}

void handle_cf_add(CommandContext& call) {
  queue_single_item_mutation(call, ItemMutation::Action::add, cuckoo_adds);
}
void handle_cf_addnx(CommandContext& call) {
  queue_single_item_mutation(call, ItemMutation::Action::add_if_absent, cuckoo_adds_if_absent);
}
void handle_cf_del(CommandContext& call) {
  queue_single_item_mutation(call, ItemMutation::Action::remove, removes);
}

void handle_cf_insert(CommandContext& call) {
  queue_cuckoo_insert(call, "cf.insert", ItemMutation::Action::add, ArrayStyle::cuckoo_adds);
}
void handle_cf_insertnx(CommandContext& call) {
  queue_cuckoo_insert(call, "cf.insertnx", ItemMutation::Action::add_if_absent,
                      ArrayStyle::cuckoo_adds_if_absent);
}

void handle_cf_count(CommandContext& call) {
  const std::string_view key = call.arguments[1];
  call.claim_items_from(2);
  call.pipeline.queue(engine::CountCopies{key},
                      call.make_reply([](const Writer& writer, const OperationResult& result) {
                        result.is_ok_or_not_found() ? writer.write_integer(result.copy_count)
                                                    : writer.write_error(to_error(result).text);
                      }));
}

/// Only checks that the filter exists, because removes already free memory.
void handle_cf_compact(CommandContext& call) {
  call.queue_read(engine::Describe{call.arguments[1]},
                  [](const Writer& writer, const OperationResult& result) {
                    result.is_ok() && result.get_filter_info().settings.kind == Kind::cuckoo
                        ? writer.write_status("OK")
                        : writer.write_error("Cuckoo filter was not found");
                  });
}

void handle_cf_info(CommandContext& call) {
  call.queue_read(
      engine::Describe{call.arguments[1], engine::Describe::layers, Family::cuckoo},
      [](const Writer& writer, const OperationResult& result) {
        if (!result.is_ok()) return writer.write_error(to_error(result).text);
        const engine::FilterInfo& filter = result.get_filter_info();
        const std::pair<std::string_view, std::uint64_t> fields[] = {
            {"Size", filter.stats.size_bytes},
            {"Number of buckets",
             (filter.layers.front().first.capacity + slots_per_bucket - 1) / slots_per_bucket},
            {"Number of filters", filter.stats.layers},
            {"Number of items inserted", filter.stats.inserted},
            {"Number of items deleted", filter.stats.removed},
            {"Bucket size", slots_per_bucket},
            {"Expansion rate", filter.settings.expansion},
            {"Max iterations", default_iterations},
        };
        writer.write_map_header(std::size(fields));
        for (const auto& [label, value] : fields) {
          writer.write_status(label);
          writer.write_integer(value);
        }
      });
}

}  // namespace bloomsrv::resp
