#pragma once

#include <deque>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>

#include "bloomsrv/filter.hpp"
#include "client/connection.hpp"

namespace bloomsrv::client {

enum class ItemOperation { check, add, remove };

/// Another writer changed a filter between a read and the replacement that was based on it.
struct FilterChanged : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The server rejected a batch at one of its items, and processed those before it.
struct BatchRejected : std::runtime_error {
  BatchRejected(const std::string& message, const nlohmann::ordered_json& answers);

  std::size_t processed_count;
  bool has_changed_filter;
};

/// Returns the item type in a filter's description. Servers before 3.0.0 have only `bytes`.
ItemType get_item_type(const nlohmann::ordered_json& filter);

/// A filter on a server. Calls throw std::runtime_error, with the server's message if there is one.
///
/// After a connection failure or a status of 502 to 504, calls retry for some seconds, but only if
/// all requests in flight are idempotent.
class RemoteFilter {
 public:
  /// Throws std::invalid_argument if the address names no filter.
  explicit RemoteFilter(const Address& address);

  /// Returns the JSON of GET /filters/NAME, or std::nullopt if the filter does not exist.
  std::optional<nlohmann::ordered_json> describe_filter();
  /// Succeeds also if the filter already exists with the same `settings`.
  void create_filter(const nlohmann::ordered_json& settings);
  /// Makes `import_filter` count any later add or remove as a change, even if it changes no item.
  /// REQUIRES: `describe_filter` has found the filter.
  void watch_filter();
  /// Atomically replaces the filter with the filter file that `produce_chunk` yields, and keeps its
  /// expiry. With `requires_unchanged`, throws FilterChanged unless the filter is as
  /// `describe_filter` last saw it, or is still missing. Always throws if that filter had an expiry
  /// and no longer exists.
  void import_filter(const ChunkProducer& produce_chunk, bool requires_unchanged);

  /// Sends a batch, without waiting for the answers to earlier ones.
  void send_batch(ItemOperation operation, std::span<const std::string_view> items,
                  bool is_idempotent);
  /// Fills `answers` for the oldest pending batch, or throws BatchRejected. In a check, an item
  /// that is invalid for the type gets `invalid_answer`. REQUIRES: a batch is pending.
  void receive_answers(std::span<Answer> answers);

  [[nodiscard]] const std::string& get_path() const { return path_; }
  /// Returns a POST of `items` to the filter's path plus `path_suffix`.
  [[nodiscard]] Request make_items_request(const std::string& path_suffix,
                                           std::span<const std::string_view> items) const;
  /// Returns the response to `request`, which must be idempotent. Discards any pending requests
  /// that an earlier exception has left.
  Response send_request(Request request);

 private:
  struct PendingRequest {
    Request request;
    bool is_idempotent;
  };

  /// Sends the pending requests that have not been sent on this connection.
  void send_pending();
  /// Returns the response to the oldest pending request, and reconnects and retries as needed.
  Response receive_response();
  /// The next connection sends all pending requests again.
  void close_connection();

  const ServerEndpoint server_;
  const std::string path_;
  // From the last `describe_filter`. std::nullopt if there was no filter, and empty if it had no
  // ETag.
  std::optional<std::string> etag_;
  bool has_expiry_ = false;
  ItemType item_type_ = ItemType::bytes;
  std::optional<Connection> connection_;
  std::deque<PendingRequest> pending_;
  // The number of requests in `pending_` that were sent on this connection, fully or partly.
  std::size_t sent_count_ = 0;
  bool is_broken_ = false;
  bool has_answered_ = false;
};

}  // namespace bloomsrv::client
