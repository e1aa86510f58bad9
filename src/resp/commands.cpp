#include "resp/commands.hpp"

#include <format>

namespace bloomsrv::resp {
namespace {

using enum Command::Flags;
using net::Permission;

// Searched linearly, so the most frequent commands come first.
constexpr Command command_table[] = {
    {"bf.exists", 3, Permission::read, has_key, handle_bf_exists},
    {"bf.add", 3, Permission::write, has_key, handle_bf_add},
    {"bf.mexists", -3, Permission::read, has_key | has_items, handle_bf_mexists},
    {"bf.madd", -3, Permission::write, has_key | has_items, handle_bf_madd},
    {"cf.exists", 3, Permission::read, has_key, handle_bf_exists},
    {"cf.add", 3, Permission::write, has_key, handle_cf_add},
    {"cf.del", 3, Permission::write, has_key, handle_cf_del},
    {"cf.addnx", 3, Permission::write, has_key, handle_cf_addnx},
    {"cf.mexists", -3, Permission::read, has_key | has_items, handle_bf_mexists},
    {"cf.insert", -4, Permission::write, has_key | has_items, handle_cf_insert},
    {"cf.insertnx", -4, Permission::write, has_key | has_items, handle_cf_insertnx},
    {"cf.count", 3, Permission::read, has_key, handle_cf_count},
    {"bf.insert", -4, Permission::write, has_key | has_items, handle_bf_insert},
    {"bf.claim", -5, Permission::write, has_key | has_items, handle_bf_claim},
    {"bf.release", 3, Permission::write, has_key, handle_bf_release},
    {"bf.reserve", -4, Permission::manage, has_key, handle_bf_reserve},
    {"bf.card", 2, Permission::read, has_key, handle_bf_card},
    {"bf.info", -2, Permission::read, has_key, handle_bf_info},
    {"multi", 1, Permission::authenticated, 0, nullptr},
    {"exec", 1, Permission::authenticated, 0, nullptr},
    {"discard", 1, Permission::authenticated, 0, nullptr},
    {"del", -2, Permission::manage, has_key | has_keys, handle_del},
    {"unlink", -2, Permission::manage, has_key | has_keys, handle_del},
    {"bf.scandump", 3, Permission::exports, has_key | ends_batch | not_in_transaction,
     handle_bf_scandump},
    {"bf.loadchunk", 4, Permission::manage, has_key | ends_batch | not_in_transaction,
     handle_bf_loadchunk},
    {"cf.reserve", -3, Permission::manage, has_key, handle_cf_reserve},
    {"cf.info", 2, Permission::read, has_key, handle_cf_info},
    {"cf.compact", 2, Permission::write, has_key, handle_cf_compact},
    {"cf.scandump", 3, Permission::exports, has_key | ends_batch | not_in_transaction,
     handle_cf_scandump},
    {"cf.loadchunk", 4, Permission::manage, has_key | ends_batch | not_in_transaction,
     handle_cf_loadchunk},
    {"bf.debug", 2, Permission::read, has_key | ends_batch | not_in_transaction, handle_bf_debug},
    {"expire", -3, Permission::manage, has_key, handle_expire},
    {"pexpire", -3, Permission::manage, has_key, handle_pexpire},
    {"expireat", -3, Permission::manage, has_key, handle_expireat},
    {"pexpireat", -3, Permission::manage, has_key, handle_pexpireat},
    {"expiretime", 2, Permission::read, has_key, handle_expiretime},
    {"pexpiretime", 2, Permission::read, has_key, handle_pexpiretime},
    {"ttl", 2, Permission::read, has_key, handle_ttl},
    {"pttl", 2, Permission::read, has_key, handle_pttl},
    {"persist", 2, Permission::manage, has_key, handle_persist},
    {"rename", 3, Permission::manage, has_key | has_second_key, handle_rename},
    {"renamenx", 3, Permission::manage, has_key | has_second_key, handle_renamenx},
    {"exists", -2, Permission::read, has_key | has_keys, handle_exists},
    {"type", 2, Permission::read, has_key, handle_type},
    {"keys", 2, Permission::read, ends_batch, handle_keys},
    {"scan", -2, Permission::read, ends_batch, handle_scan},
    {"dbsize", 1, Permission::read, 0, handle_dbsize},
    {"flushdb", -1, Permission::manage, 0, handle_flush},
    {"flushall", -1, Permission::manage, 0, handle_flush},
    {"memory", -2, Permission::read, 0, handle_memory},
    {"ping", -1, Permission::authenticated, 0, handle_ping},
    {"echo", 2, Permission::authenticated, 0, handle_echo},
    {"quit", -1, Permission::none, 0, nullptr},
    {"reset", 1, Permission::none, 0, nullptr},
    {"unwatch", 1, Permission::authenticated, 0, handle_unwatch},
    {"hello", -1, Permission::none, ends_batch | not_in_transaction, handle_hello},
    {"auth", -2, Permission::none, not_in_transaction, handle_auth},
    {"select", 2, Permission::authenticated, 0, handle_select},
    {"client", -2, Permission::authenticated, 0, handle_client},
    {"command", -1, Permission::authenticated, ends_batch, handle_command},
    {"info", -1, Permission::authenticated, ends_batch, handle_info},
    {"config", -2, Permission::authenticated, 0, handle_config},
    {"time", 1, Permission::authenticated, 0, handle_time},
    {"role", 1, Permission::authenticated, 0, handle_role},
    {"module", -2, Permission::authenticated, 0, handle_module},
    {"save", 1, Permission::manage, ends_batch | not_in_transaction, handle_save},
};

constexpr std::size_t max_quoted_bytes = 128;

Error make_unknown_command_error(std::span<const std::string_view> arguments) {
  std::string quoted;
  for (const std::string_view argument : arguments.subspan(1)) {
    if (quoted.size() >= max_quoted_bytes) break;
    quoted += std::format("'{}' ", argument.substr(0, max_quoted_bytes - quoted.size()));
  }
  return {std::format("ERR unknown command '{}', with args beginning with: {}",
                      arguments[0].substr(0, max_quoted_bytes), quoted)};
}

}  // namespace

std::span<const Command> get_commands() { return command_table; }

metrics::CallCounters& get_command_counters() {
  static metrics::CallCounters counters([] {
    std::vector<std::string> names;
    for (const Command& command : command_table) names.emplace_back(command.name);
    return names;
  }());
  return counters;
}

const Command& find_command(std::span<const std::string_view> arguments) {
  // Caches the last match, because clients mostly repeat one command in the same letter case.
  thread_local const Command* last_command = nullptr;
  thread_local std::string last_spelling;
  if (last_command == nullptr || arguments[0] != last_spelling) {
    const Command* const found = std::ranges::find_if(command_table, [&](const Command& command) {
      return command.name.size() == arguments[0].size() &&
             equals_ignore_case(arguments[0], command.name);
    });
    if (found == std::end(command_table)) throw make_unknown_command_error(arguments);
    last_spelling = arguments[0];
    last_command = found;
  }
  const auto argument_count = static_cast<int>(arguments.size());
  if (last_command->arity < 0 ? argument_count < -last_command->arity
                              : argument_count != last_command->arity)
    throw make_arity_error(last_command->name);
  return *last_command;
}

Error make_unknown_subcommand_error(std::string_view subcommand) {
  return {std::format("ERR unknown subcommand '{}'", subcommand.substr(0, max_quoted_bytes))};
}

}  // namespace bloomsrv::resp
