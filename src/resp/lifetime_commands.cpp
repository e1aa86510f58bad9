#include <format>

#include "resp/commands.hpp"

namespace bloomsrv::resp {
namespace {

using engine::Expire;
using engine::FilterInfo;
using engine::OperationResult;
using engine::Status;

void write_changed_flag(const Writer& writer, const OperationResult& result) {
  if (result.status == Status::not_found || result.status == Status::unchanged)
    return writer.write_integer(0);
  result.is_ok() ? writer.write_integer(1) : writer.write_error(to_error(result).text);
}

std::uint8_t parse_expire_conditions(std::span<const std::string_view> arguments) {
  std::uint8_t conditions = 0;
  for (const std::string_view argument : arguments) {
    const int condition = (equals_ignore_case(argument, "nx") ? Expire::if_none : 0) |
                          (equals_ignore_case(argument, "xx") ? Expire::if_any : 0) |
                          (equals_ignore_case(argument, "gt") ? Expire::if_later : 0) |
                          (equals_ignore_case(argument, "lt") ? Expire::if_sooner : 0);
    if (condition == 0)
      throw Error{std::format("ERR Unsupported option {}", argument.substr(0, 128))};
    conditions |= condition;
  }
  const auto has_conditions = [&](int mask) { return (conditions & mask) == mask; };
  if ((has_conditions(Expire::if_none) && conditions != Expire::if_none) ||
      has_conditions(Expire::if_later | Expire::if_sooner)) {
    throw Error{"ERR these options are not compatible"};
  }
  return conditions;
}

/// `Expiry` is std::chrono::milliseconds for a time to live, or ExpiryDate.
template <typename Expiry = std::chrono::milliseconds>
void queue_expire(CommandContext& call, Time unit_ms) {
  const std::optional amount = parse_integer(call.arguments[2]);
  if (!amount) throw Error{"ERR value is not an integer or out of range"};
  if (*amount > never / 4 / unit_ms || *amount < INT64_MIN / unit_ms)
    throw Error{"ERR invalid expire time"};
  const std::chrono::milliseconds time(std::max<Time>(0, *amount) * unit_ms);
  Expire mutation{call.arguments[1], Expiry{time},
                  parse_expire_conditions(call.arguments.subspan(3))};
  call.queue_operation(mutation, call.make_reply(write_changed_flag));
}

void queue_expiry_read(CommandContext& call, Time unit_ms,
                       std::optional<Time> FilterInfo::* member) {
  call.queue_read(engine::Describe{call.arguments[1]},
                  [unit_ms, member](const Writer& writer, const OperationResult& result) {
                    const std::optional time_ms =
                        result.is_ok() ? result.get_filter_info().*member : std::nullopt;
                    time_ms ? writer.write_integer((*time_ms + unit_ms / 2) / unit_ms)
                            : writer.write_line(':', result.is_ok() ? "-1" : "-2");
                  });
}

void queue_rename(CommandContext& call, bool replace) {
  engine::Rename mutation{call.arguments[1], require_valid_name(call.arguments[2]), replace};
  call.queue_operation(
      mutation, call.make_reply([replace](const Writer& writer, const OperationResult& result) {
        if (result.status == Status::not_found) return writer.write_error("ERR no such key");
        if (result.status == Status::name_in_use) return writer.write_integer(0);
        if (replace && result.is_ok()) return writer.write_status("OK");
        write_changed_flag(writer, result);
      }));
}

}  // namespace

void handle_expire(CommandContext& call) { queue_expire(call, 1000); }
void handle_pexpire(CommandContext& call) { queue_expire(call, 1); }
void handle_expireat(CommandContext& call) { queue_expire<engine::ExpiryDate>(call, 1000); }
void handle_pexpireat(CommandContext& call) { queue_expire<engine::ExpiryDate>(call, 1); }
void handle_ttl(CommandContext& call) { queue_expiry_read(call, 1000, &FilterInfo::ttl_ms); }
void handle_pttl(CommandContext& call) { queue_expiry_read(call, 1, &FilterInfo::ttl_ms); }
void handle_expiretime(CommandContext& call) {
  queue_expiry_read(call, 1000, &FilterInfo::expiry_date);
}
void handle_pexpiretime(CommandContext& call) {
  queue_expiry_read(call, 1, &FilterInfo::expiry_date);
}
void handle_rename(CommandContext& call) { queue_rename(call, true); }
void handle_renamenx(CommandContext& call) { queue_rename(call, false); }

void handle_persist(CommandContext& call) {
  Expire mutation{call.arguments[1], engine::NoExpiry{}, Expire::if_any};
  call.queue_operation(mutation, call.make_reply(write_changed_flag));
}

}  // namespace bloomsrv::resp
