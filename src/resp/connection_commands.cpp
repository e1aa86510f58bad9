#include <algorithm>
#include <format>

#include "resp/commands.hpp"

namespace bloomsrv::resp {
namespace {

std::string parse_client_name(std::string_view name) {
  if (name.size() > 256 ||
      std::ranges::any_of(name, [](char byte) { return byte < '!' || byte > '~'; })) {
    throw Error{"ERR a client name must be at most 256 printable characters, with no spaces"};
  }
  return std::string(name);
}

/// Sets the token and grant of `client`, or throws Error. On a server without tokens, the default
/// user is accepted with any password, as in Redis.
void authenticate(const ServerContext& server, ClientState& client, std::string_view user,
                  std::string_view password) {
  const net::Sha256 token = net::compute_sha256(password);
  const net::Grant& grant = server.tokens.get_grant(token);
  if (!grant.has_permission(net::Permission::authenticated) ||
      (user != "default" && (user.empty() || user != grant.name))) {
    throw Error{"WRONGPASS invalid username-password pair or user is disabled."};
  }
  client.token = token;
  client.grant = &grant;
}

void write_hello_reply(const Writer& writer, std::uint64_t id) {
  writer.write_map_header(7);
  for (const auto& [name, value] : {std::pair<const char*, std::string_view>{"server", "bloomsrv"},
                                    {"version", redis_version}}) {
    writer.write_bulk(name);
    writer.write_bulk(value);
  }
  writer.write_bulk("proto");
  writer.write_integer(writer.resp3 ? 3 : 2);
  writer.write_bulk("id");
  writer.write_integer(id);
  for (const char* field : {"mode", "standalone", "role", "master", "modules"})
    writer.write_bulk(field);
  write_modules(writer);
}

}  // namespace

void handle_ping(CommandContext& call) {
  if (call.arguments.size() > 2) throw make_arity_error("ping");
  call.arguments.size() == 2 ? handle_echo(call) : call.queue_status_reply("PONG");
}

void handle_echo(CommandContext& call) {
  call.queue_reply([text = call.arguments[1]](const Writer& writer) { writer.write_bulk(text); });
}

void handle_hello(CommandContext& call) {
  const std::span arguments = call.arguments;
  ClientState new_state = call.client;
  if (arguments.size() > 1) {
    const std::optional version = parse_integer(arguments[1]);
    if (!version) throw Error{"ERR Protocol version is not an integer or out of range"};
    if (*version < 2 || *version > 3) throw Error{"NOPROTO unsupported protocol version"};
    new_state.resp3 = version == 3;
  }
  for (std::size_t i = 2; i < arguments.size();) {
    if (equals_ignore_case(arguments[i], "auth") && i + 2 < arguments.size()) {
      authenticate(call.server, new_state, arguments[i + 1], arguments[i + 2]);
      i += 3;
    } else if (equals_ignore_case(arguments[i], "setname") && i + 1 < arguments.size()) {
      new_state.name = parse_client_name(arguments[i + 1]);
      i += 2;
    } else {
      throw Error{"ERR Syntax error in HELLO option"};
    }
  }
  if (!new_state.grant->has_permission(net::Permission::authenticated))
    throw Error{"NOAUTH Use AUTH first, or HELLO with its AUTH option"};
  call.client = new_state;
  call.queue_reply([id = new_state.id](const Writer& writer) { write_hello_reply(writer, id); });
}

void handle_auth(CommandContext& call) {
  if (call.arguments.size() > 3) throw Error{"ERR syntax error"};
  // Clients recognise this exact text, and continue without authentication.
  if (call.arguments.size() == 2 && !call.server.tokens.is_auth_required()) {
    throw Error{"ERR AUTH <password> called without any password configured for the default user."};
  }
  authenticate(call.server, call.client, call.arguments.size() == 3 ? call.arguments[1] : "default",
               call.arguments.back());
  call.queue_status_reply("OK");
}

/// Does nothing, because WATCH is not supported. Some connection pools send UNWATCH regardless.
void handle_unwatch(CommandContext& call) { call.queue_status_reply("OK"); }

void handle_select(CommandContext& call) {
  if (parse_integer(call.arguments[1]) != 0) throw Error{"ERR DB index is out of range"};
  call.queue_status_reply("OK");
}

void handle_client(CommandContext& call) {
  const std::span arguments = call.arguments;
  const auto is_subcommand = [&](std::string_view subcommand, std::size_t argument_count) {
    if (!equals_ignore_case(arguments[1], subcommand)) return false;
    if (arguments.size() != argument_count)
      throw make_arity_error(std::format("client|{}", subcommand));
    return true;
  };
  if (is_subcommand("setname", 3)) {
    call.client.name = parse_client_name(arguments[2]);
    call.queue_status_reply("OK");
  } else if (is_subcommand("setinfo", 4) || is_subcommand("no-evict", 3) ||
             is_subcommand("no-touch", 3)) {
    call.queue_status_reply("OK");
  } else if (is_subcommand("getname", 2)) {
    call.queue_reply([name = call.client.name](const Writer& writer) {
      name.empty() ? writer.write_null() : writer.write_bulk(name);
    });
  } else if (is_subcommand("id", 2)) {
    call.queue_reply([id = call.client.id](const Writer& writer) { writer.write_integer(id); });
  } else if (is_subcommand("info", 2)) {
    call.queue_reply([state = call.client](const Writer& writer) {
      writer.write_verbatim(
          std::format("id={} name={} db=0 resp={}\n", state.id, state.name, state.resp3 ? 3 : 2));
    });
  } else {
    throw make_unknown_subcommand_error(arguments[1]);
  }
}

}  // namespace bloomsrv::resp
