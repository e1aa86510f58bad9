#include "resp/session.hpp"

#include <cassert>

namespace bloomsrv::resp {
namespace {

using net::NextAction;

// The maximum size of an incomplete command from an unauthenticated client.
constexpr std::size_t max_anonymous_bytes = 16 << 10;
// The number of a transaction's arguments after which `continue_exec` yields.
constexpr std::size_t max_arguments_per_turn = 32 << 10;
constexpr const char* no_auth_message = "NOAUTH Authentication required.";

void require_permission(const Command& command, const net::Grant& grant) {
  if (grant.has_permission(command.permission)) return;
  if (!grant.has_permission(net::Permission::authenticated)) throw Error{no_auth_message};
  throw Error{"NOPERM the " + grant.format_denial(command.permission) + ", which '" +
              std::string(command.name) + "' needs"};
}

}  // namespace

NextAction Session::process_input(net::InputBuffer& input, std::string& output) {
  const bool had_work = pipeline_.has_work() || stream_;
  if (const std::optional next = run_batch(output)) return *next;
  if (is_closing_) return NextAction::close;
  if (had_work) return input.size() != 0 ? NextAction::yield : NextAction::read_input;
  if (!pipeline_.may_parse(input.size())) return NextAction::wait_for_wake;
  const bool has_more = parse_commands(input);
  if (const std::optional next = run_batch(output)) return *next;
  if (is_closing_) return NextAction::close;
  return has_more && input.size() != 0 ? NextAction::yield : NextAction::read_input;
}

std::optional<NextAction> Session::run_batch(std::string& output) {
  if (client_.is_in_exec && !continue_exec()) return NextAction::yield;
  if (client_.needs_listing_budget && !listing_reservation_.acquire_or_wait())
    return NextAction::wait_for_wake;
  const auto progress = pipeline_.run(output);
  if (progress == engine::Pipeline::Progress::wait) return NextAction::wait_for_wake;
  if (progress == engine::Pipeline::Progress::yield) return NextAction::run_next_slice;
  executing_transactions_.clear();
  client_.needs_listing_budget = false;
  listing_reservation_.resize(0);
  meter_.count_items(pipeline_.take_item_count());
  meter_.record_latency();
  if (const StreamState state = stream_ ? stream_(output) : StreamState::finished;
      state != StreamState::finished) {
    return state == StreamState::more ? NextAction::yield : NextAction::wait_for_wake;
  }
  stream_ = {};
  return std::nullopt;
}

bool Session::parse_commands(net::InputBuffer& input) {
  assert(!stream_ && !client_.is_in_exec);
  client_.grant = &server_.tokens.get_grant(client_.token);
  items::ItemList& items = pipeline_.get_items();
  try {
    while (input.size() != 0) {
      const std::size_t size = parser_.parse(input.get_view(), items);
      if (size == 0) break;
      input.consume(size);
      if (!items.get_unclaimed().empty() && !dispatch_command(parser_)) return true;
      if (pipeline_.is_full()) return true;
    }
    if (!is_authenticated() && input.size() > max_anonymous_bytes) {
      queue_error(no_auth_message);
      is_closing_ = true;
    }
  } catch (const ProtocolError& error) {
    if (!error.message.empty()) queue_error("ERR Protocol error: " + error.message);
    is_closing_ = true;
  }
  return false;
}

bool Session::dispatch_command(const Parser& parser) {
  CommandContext call(server_, client_, pipeline_, parser, stream_);
  const Command* command = nullptr;
  try {
    command = &find_command(call.arguments);
    if (!client_.is_in_exec) meter_.count_request(command - get_commands().data());
    require_permission(*command, *client_.grant);
    pipeline_.set_principal(client_.grant->name, client_.grant->prefix);
    if (parser.tail.argument_count != 0 && (command->flags & Command::has_items) == 0) {
      throw Error{"ERR a command may name at most 100,000 keys"};
    }
    if (command->handler == nullptr) return handle_session_command(*command, call);
    if (!transaction_) {
      call.convert_keys_to_names(1, 1 + command->get_key_count(call.arguments.size()));
      command->handler(call);
      return (command->flags & Command::ends_batch) == 0 && parser.tail.argument_count == 0;
    }
    if ((command->flags & Command::not_in_transaction) != 0) {
      throw Error{"ERR Command not allowed inside a transaction"};
    }
    transaction_->add_command(*command, call);
    call.queue_status_reply("QUEUED");
  } catch (const Error& error) {
    if (command == nullptr) meter_.count_unmatched_request();
    if (command == nullptr && transaction_ && equals_ignore_case(call.arguments[0], "exec")) {
      transaction_.reset();
      queue_error("EXECABORT Transaction discarded because of: " + error.text);
      return true;
    }
    if (transaction_ && (command == nullptr || command->name != "multi"))
      transaction_->mark_aborted();
    queue_error(error.text);
  }
  return true;
}

bool Session::handle_session_command(const Command& command, CommandContext& call) {
  if (command.name == "quit") {
    is_closing_ = true;
  } else if (command.name == "reset") {
    transaction_.reset();
    client_ = {.id = client_.id, .grant = &server_.tokens.get_grant(std::nullopt)};
    call.queue_status_reply("RESET");
    return true;
  } else if (command.name == "multi") {
    if (transaction_) throw Error{"ERR MULTI calls can not be nested"};
    transaction_ = std::make_unique<Transaction>(
        server_.transaction_bytes, server_.store.get_working_memory_limits().share_bytes);
  } else {
    const bool is_exec = command.name == "exec";
    std::unique_ptr<Transaction> ended_transaction = std::move(transaction_);
    if (!ended_transaction)
      throw Error{is_exec ? "ERR EXEC without MULTI" : "ERR DISCARD without MULTI"};
    if (is_exec) return begin_exec(std::move(ended_transaction), call);
  }
  call.queue_status_reply("OK");
  return !is_closing_;
}

bool Session::begin_exec(std::unique_ptr<Transaction> transaction, CommandContext& call) {
  if (transaction->is_aborted())
    throw Error{"EXECABORT Transaction discarded because of previous errors."};
  pipeline_.begin_transaction();
  // This operation makes even a single command a transaction, which is isolated and never split.
  call.queue_reply(
      [size = transaction->size()](const Writer& writer) { writer.write_array_header(size); });
  client_.is_in_exec = true;
  unqueued_commands_ = transaction->get_commands();
  const bool has_large_replies = transaction->has_large_replies();
  executing_transactions_.push_back(std::move(transaction));
  return continue_exec() && !has_large_replies;
}

bool Session::continue_exec() {
  assert(client_.is_in_exec);
  items::ItemList& items = pipeline_.get_items();
  for (std::size_t argument_count = 0; !unqueued_commands_.empty();) {
    if (argument_count >= max_arguments_per_turn) return false;
    Parser parser;
    unqueued_commands_.remove_prefix(parser.parse(unqueued_commands_, items));
    // An operation in a transaction cannot run in slices, so it gets all its items at once.
    parser.tail.take_arguments(SIZE_MAX, items);
    argument_count += items.get_unclaimed().size();
    dispatch_command(parser);
  }
  client_.is_in_exec = false;
  pipeline_.end_transaction();
  return true;
}

void Session::queue_error(std::string_view text) {
  std::string reply;
  Writer{reply, false}.write_error(text);
  pipeline_.get_items().drop_unclaimed();
  pipeline_.queue_text_reply(std::move(reply));
}

void Session::write_violation_error(net::Violation, std::string_view reason, std::string& output) {
  // An error in the middle of a reply would be parsed as part of that reply.
  if (!stream_ && !pipeline_.has_work())
    Writer{output, false}.write_error("ERR " + std::string(reason));
}

}  // namespace bloomsrv::resp
