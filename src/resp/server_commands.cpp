#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <format>

#include <boost/algorithm/string/case_conv.hpp>

#include "resp/commands.hpp"
#include "resp/pattern.hpp"

namespace bloomsrv::resp {
namespace {

// Applications detect RedisBloom by name, and enable features by version. 20800 means 2.8.0.
constexpr const char* module_name = "bf";
constexpr int module_version = 20800;

void write_command_info(const Writer& writer, const Command& command) {
  const std::uint64_t first_key_index = (command.flags & Command::has_key) != 0 ? 1 : 0;
  writer.write_array_header(10);
  writer.write_bulk(command.name);
  writer.write_line(':', std::to_string(command.arity));
  writer.write_array_header(1);
  writer.write_status(command.permission == net::Permission::write ||
                              command.permission == net::Permission::manage
                          ? "write"
                          : "readonly");
  writer.write_integer(first_key_index);
  writer.write_line(':', (command.flags & Command::has_keys) != 0
                             ? "-1"
                             : std::to_string(command.get_key_count(0)));
  writer.write_integer(first_key_index);
  // ACL categories, tips, key specifications and subcommands.
  for (int i = 0; i < 4; ++i) writer.write_array_header(0);
}

using NamedValues = std::vector<std::pair<std::string_view, std::string>>;

NamedValues format_info_sections(const ServerContext& server, const engine::Scope& scope,
                                 bool may_count) {
  const engine::Catalog& catalog = server.store.get_catalog();
  const std::size_t filter_count = may_count ? scope.count(server.store) : 0;
  // Deadlines are counted only for the entire server, not for a prefix.
  const std::size_t expiring_count = scope.prefix.empty() ? catalog.count_deadlines() : 0;
  return {{"server", std::format("# Server\r\nredis_version:{}\r\nbloomsrv_version:{}\r\n"
                                 "redis_mode:standalone\r\narch_bits:{}\r\nprocess_id:{}\r\n",
                                 redis_version, BLOOMSRV_VERSION, 8 * sizeof(void*), getpid())},
          {"memory", std::format("# Memory\r\nused_memory:{}\r\nmaxmemory:{}\r\n"
                                 "maxmemory_policy:noeviction\r\n",
                                 catalog.get_used_bytes(), catalog.get_max_memory())},
          {"persistence", std::format("# Persistence\r\nloading:0\r\naof_enabled:{:d}\r\n"
                                      "aof_last_write_status:{}\r\n",
                                      !server.append_fsync.empty(),
                                      server.store.get_unavailable_reason() ? "err" : "ok")},
          {"replication", "# Replication\r\nrole:master\r\nconnected_slaves:0\r\n"},
          {"modules", std::format("# Modules\r\nmodule:name={},ver={},api=1,filters=0,usedby=[],"
                                  "using=[],options=[]\r\n",
                                  module_name, module_version)},
          {"cluster", "# Cluster\r\ncluster_enabled:0\r\n"},
          {"keyspace", filter_count == 0
                           ? "# Keyspace\r\n"
                           : std::format("# Keyspace\r\ndb0:keys={},expires={},avg_ttl=0\r\n",
                                         filter_count, expiring_count)}};
}

NamedValues get_config_values(const ServerContext& server) {
  return {{"appendonly", server.append_fsync.empty() ? "no" : "yes"},
          {"appendfsync", std::string(server.append_fsync.empty() ? "no" : server.append_fsync)},
          {"save", ""},
          {"databases", "1"},
          {"bf-initial-size", std::to_string(server.bloom_defaults.item_count)},
          {"bf-error-rate", fmt::to_string(server.bloom_defaults.false_positive_rate)},
          {"bf-expansion-factor", std::to_string(server.bloom_defaults.expansion)},
          {"maxmemory", std::to_string(server.store.get_catalog().get_max_memory())},
          {"maxmemory-policy", "noeviction"}};
}

}  // namespace

void handle_command(CommandContext& call) {
  const std::string_view subcommand = call.arguments.size() > 1 ? call.arguments[1] : "info";
  if (equals_ignore_case(subcommand, "count")) {
    return call.queue_reply(
        [](const Writer& writer) { writer.write_integer(get_commands().size()); });
  }
  if (equals_ignore_case(subcommand, "docs"))
    return call.queue_reply([](const Writer& writer) { writer.write_map_header(0); });
  if (!equals_ignore_case(subcommand, "info")) throw make_unknown_subcommand_error(subcommand);
  if (call.arguments.size() > 1000) throw make_arity_error("command|info");
  std::vector<const Command*> requested;
  for (std::size_t i = 2; i < call.arguments.size(); ++i) {
    const auto found = std::ranges::find_if(get_commands(), [&](const Command& candidate) {
      return equals_ignore_case(call.arguments[i], candidate.name);
    });
    requested.push_back(found == get_commands().end() ? nullptr : &*found);
  }
  if (requested.empty()) {
    for (const Command& candidate : get_commands()) requested.push_back(&candidate);
  }
  call.queue_reply([requested](const Writer& writer) {
    writer.write_array_header(requested.size());
    for (const Command* candidate : requested)
      candidate == nullptr ? writer.write_null() : write_command_info(writer, *candidate);
  });
}

void handle_info(CommandContext& call) {
  call.queue_reply([&server = call.server, scope = call.pipeline.get_scope(),
                    may_count = call.client.grant->has_permission(net::Permission::read),
                    requested_sections = std::vector(call.arguments.begin() + 1,
                                                     call.arguments.end())](const Writer& writer) {
    const auto is_requested = [&](std::string_view name) {
      return std::ranges::any_of(requested_sections, [&](std::string_view argument) {
        return equals_ignore_case(argument, name);
      });
    };
    const bool includes_all = requested_sections.empty() || is_requested("all") ||
                              is_requested("default") || is_requested("everything");
    std::string text;
    for (const auto& [name, section] : format_info_sections(server, scope, may_count)) {
      if (includes_all || is_requested(name)) text += (text.empty() ? "" : "\r\n") + section;
    }
    writer.write_verbatim(text);
  });
}

void handle_config(CommandContext& call) {
  // Bounds the time and memory of compiling the patterns.
  constexpr std::size_t max_config_patterns = 256;
  if (!equals_ignore_case(call.arguments[1], "get"))
    throw make_unknown_subcommand_error(call.arguments[1]);
  if (call.arguments.size() < 3) throw make_arity_error("config|get");
  if (call.arguments.size() - 2 > max_config_patterns)
    throw Error{std::format("ERR CONFIG GET takes at most {} patterns", max_config_patterns)};
  std::vector<engine::KeyPattern> patterns;
  for (const std::string_view argument : call.arguments.subspan(2))
    patterns.push_back(parse_pattern(boost::to_lower_copy(std::string(argument))));
  NamedValues matching_values = get_config_values(call.server);
  std::erase_if(matching_values, [&](const auto& setting) {
    return std::ranges::none_of(patterns, [&](const engine::KeyPattern& pattern) {
      return pattern.matches(setting.first);
    });
  });
  call.queue_reply([matching_values](const Writer& writer) {
    writer.write_map_header(matching_values.size());
    for (const auto& [name, value] : matching_values) {
      writer.write_bulk(name);
      writer.write_bulk(value);
    }
  });
}

/// Runs as a read, because a replica knows the time only after a response from its database.
void handle_time(CommandContext& call) {
  call.queue_read(
      engine::CountFilters{},
      [&store = call.server.store](const Writer& writer, const engine::OperationResult&) {
        const Time now = store.get_wall_time();
        writer.write_array_header(2);
        writer.write_bulk(std::to_string(now / 1000));
        writer.write_bulk(std::to_string(now % 1000 * 1000));
      });
}

void handle_role(CommandContext& call) {
  call.queue_reply([](const Writer& writer) {
    writer.write_array_header(3);
    writer.write_bulk("master");
    writer.write_integer(0);
    writer.write_array_header(0);
  });
}

void write_modules(const Writer& writer) {
  writer.write_array_header(1);
  writer.write_map_header(4);
  for (const char* argument : {"name", module_name, "ver"}) writer.write_bulk(argument);
  writer.write_integer(module_version);
  for (const char* argument : {"path", "", "args"}) writer.write_bulk(argument);
  writer.write_array_header(0);
}

void handle_module(CommandContext& call) {
  if (!equals_ignore_case(call.arguments[1], "list"))
    throw make_unknown_subcommand_error(call.arguments[1]);
  if (call.arguments.size() != 2) throw make_arity_error("module|list");
  call.queue_reply(&write_modules);
}

void handle_save(CommandContext& call) {
  call.queue_operation(engine::Save{}, call.make_status_reply());
}

}  // namespace bloomsrv::resp
