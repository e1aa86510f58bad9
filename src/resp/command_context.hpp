#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "net/tokens.hpp"
#include "pipeline/pipeline.hpp"
#include "resp/listing_reservation.hpp"
#include "resp/parser.hpp"
#include "resp/transfer_table.hpp"
#include "resp/writer.hpp"

namespace bloomsrv::resp {

class Load;

/// How far one connection has got in a RedisBloom dump for the key `name`.
struct LoadPosition {
  auto operator<=>(const LoadPosition&) const = default;

  std::string name;
  std::uint64_t client_id;
  /// The iterator of the latest chunk.
  std::int64_t iterator;
  /// Identifies the contents of all the chunks so far.
  std::uint64_t history_hash;
};

/// State that all Redis protocol connections of a server share.
struct ServerContext {
  engine::Store& store;
  const net::Tokens& tokens;
  /// The `appendfsync` value for CONFIG GET. Empty with --in-memory.
  std::string_view append_fsync{};
  /// The settings of a filter that a BF.* add creates. The seed is unused.
  Settings bloom_defaults;
  /// Whether BF.* and CF.* commands create filters in RedisBloom's layouts.
  bool uses_redisbloom_layout = false;
  std::atomic<std::uint64_t> last_client_id = 0;
  std::atomic<std::size_t> transaction_bytes = 0;
  TransferTable<std::pair<std::string, std::int64_t>, engine::Export> dumps{1000};
  /// Bounds the memory of KEYS replies that are being collected or sent.
  engine::ScratchBudget listing_budget{store.get_working_memory_limits().share_bytes / 2};
  TransferTable<std::string, Load> loads{1000};
  /// Serializes the LOADCHUNK commands of a key. The index is the hash of its name.
  std::array<std::mutex, 64> load_mutexes{};
  /// The keys to which two clients may recently have been sending different dumps.
  TransferTable<std::string, void> contended_loads{10'000};
  /// The positions from which a connection may still continue a load that the server has dropped.
  TransferTable<LoadPosition, void> interrupted_loads{10'000};
  /// The id of each filter that a load recently created, with the hash of the load's last command.
  TransferTable<std::pair<FilterId, std::uint64_t>, void> finished_loads{10'000};
};

struct ClientState {
  std::uint64_t id = 0;
  std::string name{};
  /// The digest of the AUTH password. `grant` is looked up for each batch, to detect revocation.
  std::optional<net::Sha256> token{};
  const net::Grant* grant = nullptr;
  bool resp3 = false;
  bool is_in_exec = false;
  /// The batch has a transaction with a large KEYS, and must reserve from
  /// `ServerContext::listing_budget`.
  bool needs_listing_budget = false;
};

/// Thrown to reject a command. `text` is the error reply, and the connection stays open.
struct Error {
  std::string text;
};

enum class StreamState {
  finished,
  /// Call again after other clients have had a turn.
  more,
  /// Call again after the pipeline has been woken.
  waiting,
};

/// Produces the rest of a reply that is too long for one turn. Each call may append a chunk to
/// `out`. Only a command that ends its batch, outside a transaction, may set one.
using ReplyStream = std::function<StreamState(std::string& out)>;

inline constexpr const char* wrong_type_message =
    "WRONGTYPE Operation against a key holding the wrong kind of value";

Error make_arity_error(std::string_view command);
Error to_error(const engine::OperationResult& result);

/// Returns `name`. Throws Error if it is empty, which is how an invalid key is represented.
std::string_view require_valid_name(std::string_view name);

bool equals_ignore_case(std::string_view argument, std::string_view keyword);

/// Returns `arguments[next_index++]`. Throws the arity error of `command` unless at least one more
/// argument follows.
std::string_view take_option_argument(std::span<const std::string_view> arguments,
                                      std::size_t& next_index, std::string_view command);

/// Returns std::nullopt unless all of `text` is an integer.
std::optional<std::int64_t> parse_integer(std::string_view text);

/// How the answers for a command's items are encoded as an array.
enum class ArrayStyle {
  /// If the filter is missing, every answer is false.
  lookups,
  /// If an item is rejected, the error is the array's last element.
  bloom_adds,
  /// Each added item is true, and each rejected item is false (-1 in RESP2).
  cuckoo_adds,
  cuckoo_adds_if_absent,
};

/// The arguments and environment of one command. A handler queues operations that together write
/// exactly one reply, or throws Error before it has queued any.
class CommandContext {
 public:
  /// REQUIRES: the unclaimed items of `client_pipeline` are the command's name and arguments.
  CommandContext(ServerContext& server_context, ClientState& client_state,
                 engine::Pipeline& client_pipeline, const Parser& command_parser,
                 ReplyStream& reply_stream)
      : server(server_context),
        client(client_state),
        pipeline(client_pipeline),
        parser(command_parser),
        stream(reply_stream),
        arguments(client_pipeline.get_items().get_unclaimed()) {}

  /// Replaces each key in `arguments[first, end)` with its filter name. A key that is too long
  /// becomes the empty name, which no filter has.
  void convert_keys_to_names(std::size_t first, std::size_t end);

  /// Makes the arguments from index `first` on the items of the next operation. Invalidates
  /// `arguments`. Throws Error if an argument exceeds the item size limit.
  void claim_items_from(std::size_t first);

  /// Queues `request` with the arguments from index `first` on, including the parser's tail, as its
  /// items. The reply is an array of their answers.
  void queue_array_operation(engine::Operation::Request request, std::size_t first,
                             ArrayStyle style);

  /// Returns a Reply that calls `write(Writer, OperationResult)`.
  template <typename Write>
  [[nodiscard]] engine::Reply make_reply(Write write) const {
    return [resp3 = client.resp3, write = std::move(write)](const engine::OperationResult& result,
                                                            std::string& out) {
      write(Writer{out, resp3}, result);
    };
  }

  /// Returns a Reply that writes OK or the operation's error.
  [[nodiscard]] engine::Reply make_status_reply() const;

  /// Queues an operation that has no items.
  void queue_operation(engine::Operation::Request request, engine::Reply on_result) {
    pipeline.get_items().drop_unclaimed();
    pipeline.queue(std::move(request), std::move(on_result));
  }

  /// Queues a call of `write(Writer)`, which runs after the earlier replies have been written.
  template <typename Write>
  void queue_reply(Write write) {
    queue_operation({}, make_reply([write = std::move(write)](const Writer& writer,
                                                              const engine::OperationResult&) {
                      write(writer);
                    }));
  }

  /// Queues `read`. Calls `write(Writer, OperationResult)` if the status is `ok` or `not_found`,
  /// and otherwise replies with the error.
  template <typename Write>
  void queue_read(const engine::Read& read, Write write) {
    queue_operation(read,
                    make_reply([write = std::move(write)](const Writer& writer,
                                                          const engine::OperationResult& result) {
                      result.is_ok_or_not_found() ? write(writer, result)
                                                  : writer.write_error(to_error(result).text);
                    }));
  }

  void queue_status_reply(const char* text) {
    queue_reply([text](const Writer& writer) { writer.write_status(text); });
  }

  ServerContext& server;
  ClientState& client;
  engine::Pipeline& pipeline;
  const Parser& parser;
  ReplyStream& stream;
  /// Index 0 is the command's name. The viewed bytes stay valid until the batch has run.
  std::span<const std::string_view> arguments;
};

}  // namespace bloomsrv::resp
