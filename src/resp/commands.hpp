#pragma once

#include <span>
#include <string_view>

#include "metrics/counters.hpp"
#include "resp/command_context.hpp"

namespace bloomsrv::resp {

/// A row of the command table.
struct Command {
  enum Flags : unsigned {
    has_key = 2,
    /// The reply may be large or slow, so the batch runs before more input is parsed.
    ends_batch = 4,
    not_in_transaction = 8,
    /// Every argument is a key, with its own operation.
    has_keys = 16,
    /// The command ends in any number of items.
    has_items = 128,
    has_second_key = 256,
  };

  std::string_view name;
  /// As in Redis: the argument count including the name or, if negative, the negated minimum.
  int arity;
  net::Permission permission;
  unsigned flags;
  /// Null for the commands that the session itself runs.
  void (*handler)(CommandContext&);

  /// Returns the number of keys, which directly follow the command's name.
  [[nodiscard]] std::size_t get_key_count(std::size_t argument_count) const {
    if ((flags & has_keys) != 0) return argument_count - 1;
    return ((flags & has_key) != 0 ? 1 : 0) + ((flags & has_second_key) != 0 ? 1 : 0);
  }
};

std::span<const Command> get_commands();
metrics::CallCounters& get_command_counters();

/// Returns the command named by `arguments[0]`. Throws Error if it is unknown, or if the argument
/// count does not match its arity.
const Command& find_command(std::span<const std::string_view> arguments);

// bloom_commands.cpp
void handle_bf_reserve(CommandContext& call);
void handle_bf_add(CommandContext& call);
void handle_bf_madd(CommandContext& call);
void handle_bf_insert(CommandContext& call);
/// These two also handle CF.EXISTS and CF.MEXISTS. They accept every kind of filter, so that a
/// command of the wrong family never causes a false negative.
void handle_bf_exists(CommandContext& call);
void handle_bf_mexists(CommandContext& call);
void handle_bf_card(CommandContext& call);
void handle_bf_info(CommandContext& call);

// claim_commands.cpp
void handle_bf_claim(CommandContext& call);
void handle_bf_release(CommandContext& call);

// cuckoo_commands.cpp
void handle_cf_reserve(CommandContext& call);
void handle_cf_add(CommandContext& call);
void handle_cf_addnx(CommandContext& call);
void handle_cf_insert(CommandContext& call);
void handle_cf_insertnx(CommandContext& call);
void handle_cf_del(CommandContext& call);
void handle_cf_count(CommandContext& call);
void handle_cf_compact(CommandContext& call);
void handle_cf_info(CommandContext& call);

// dump_commands.cpp
void handle_cf_scandump(CommandContext& call);
void handle_bf_scandump(CommandContext& call);
void handle_bf_loadchunk(CommandContext& call);
void handle_cf_loadchunk(CommandContext& call);
void handle_bf_debug(CommandContext& call);

// lifetime_commands.cpp
void handle_expire(CommandContext& call);
void handle_pexpire(CommandContext& call);
void handle_expireat(CommandContext& call);
void handle_pexpireat(CommandContext& call);
void handle_expiretime(CommandContext& call);
void handle_pexpiretime(CommandContext& call);
void handle_ttl(CommandContext& call);
void handle_pttl(CommandContext& call);
void handle_persist(CommandContext& call);
void handle_rename(CommandContext& call);
void handle_renamenx(CommandContext& call);

// key_commands.cpp
void handle_del(CommandContext& call);
void handle_exists(CommandContext& call);
void handle_type(CommandContext& call);
void handle_keys(CommandContext& call);
void handle_scan(CommandContext& call);
void handle_dbsize(CommandContext& call);
void handle_flush(CommandContext& call);
void handle_memory(CommandContext& call);

// connection_commands.cpp
void handle_ping(CommandContext& call);
void handle_echo(CommandContext& call);
void handle_hello(CommandContext& call);
void handle_auth(CommandContext& call);
void handle_select(CommandContext& call);
void handle_client(CommandContext& call);
void handle_unwatch(CommandContext& call);

// server_commands.cpp
void handle_command(CommandContext& call);
void handle_info(CommandContext& call);
void handle_config(CommandContext& call);
void handle_save(CommandContext& call);
void handle_time(CommandContext& call);
void handle_role(CommandContext& call);
void handle_module(CommandContext& call);
/// Writes the reply to MODULE LIST.
void write_modules(const Writer& writer);

/// The Redis version that the server reports. Clients enable features based on it.
inline constexpr std::string_view redis_version = "7.0.0";

Error make_unknown_subcommand_error(std::string_view subcommand);

}  // namespace bloomsrv::resp
