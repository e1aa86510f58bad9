#pragma once

#include <memory>

#include "metrics/request_meter.hpp"
#include "net/session.hpp"
#include "resp/commands.hpp"
#include "resp/transaction.hpp"

namespace bloomsrv::resp {

/// The Redis protocol state of one client. All the commands that arrived together run as one batch.
class Session final : public net::Session {
 public:
  Session(ServerContext& server, std::function<void()> wake)
      : server_(server),
        pipeline_(server.store, std::move(wake)),
        client_{.id = ++server.last_client_id, .grant = &server.tokens.get_grant(std::nullopt)} {}

  void set_peer_address(const std::string& address) override { pipeline_.set_address(address); }
  net::NextAction process_input(net::InputBuffer& input, std::string& output) override;
  [[nodiscard]] bool is_mid_request() const override {
    return transaction_ && transaction_->is_large();
  }
  [[nodiscard]] bool is_authenticated() const override {
    return client_.grant->has_permission(net::Permission::authenticated);
  }
  void write_violation_error(net::Violation violation, std::string_view reason,
                             std::string& output) override;

 private:
  /// Runs the batch and then `stream_`. Returns std::nullopt when both have finished.
  std::optional<net::NextAction> run_batch(std::string& output);
  /// Queues the complete commands in `input`. Returns true if it stopped to let the batch run, and
  /// false if it needs more input or the connection must close.
  bool parse_commands(net::InputBuffer& input);
  /// Queues the command whose arguments are the pipeline's unclaimed items. Returns false if the
  /// batch must end, as do the next two functions.
  bool dispatch_command(const Parser& parser);
  /// Handles QUIT, RESET, MULTI, EXEC and DISCARD.
  bool handle_session_command(const Command& command, CommandContext& call);
  bool begin_exec(std::unique_ptr<Transaction> transaction, CommandContext& call);
  /// Queues the next chunk of the transaction's commands. Returns true when all are queued.
  bool continue_exec();
  void queue_error(std::string_view text);

  ServerContext& server_;
  engine::Pipeline pipeline_;
  metrics::RequestMeter meter_{metrics::resp, get_command_counters()};
  Parser parser_;
  ClientState client_;
  ReplyStream stream_;
  // Held while a batch with `needs_listing_budget` runs.
  ListingReservation listing_reservation_{server_.listing_budget, pipeline_};
  std::unique_ptr<Transaction> transaction_;
  // The transactions in the batch. They own the bytes that its operations refer to.
  std::vector<std::unique_ptr<Transaction>> executing_transactions_;
  // The commands of the last transaction that `continue_exec` has not queued yet.
  std::string_view unqueued_commands_;
  bool is_closing_ = false;
};

}  // namespace bloomsrv::resp
