#pragma once

#include <cassert>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "pipeline/scope.hpp"

namespace bloomsrv::engine {

/// A protocol's callback that appends the reply for a result to `out`. It runs on the event loop.
using Reply = std::function<void(const OperationResult&, std::string& out)>;

/// One client's interface to the store: it queues operations with their replies, and runs them as a
/// batch. Batches come from a pool for each thread, so an idle client holds none. For one thread.
class Pipeline {
 public:
  /// `wake` is called, from any thread, to end a wait.
  Pipeline(Store& store, std::function<void()> wake) : store_(store), wake_(std::move(wake)) {}
  ~Pipeline();
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  /// Sets the client address for the audit log.
  void set_address(std::string address) { address_ = std::move(address); }
  /// Sets the token of the operations that are queued from now on. Both texts must stay valid for
  /// the lifetime of the server.
  void set_principal(std::string_view token_name, std::string_view prefix);
  [[nodiscard]] const Scope& get_scope() const { return scope_; }

  /// Returns whether there is memory to parse `input_bytes`. If not, `wake` is called later.
  bool may_parse(std::size_t input_bytes);

  /// The unclaimed items belong to the next operation that is queued. Their bytes, and the names in
  /// an operation, must stay valid until the batch has run.
  items::ItemList& get_items() { return get_batch().job.batch.items; }

  /// Appends an operation. Operations with the same nonzero `series` and filter differ only in
  /// their items, so `try_extend` can combine them.
  void queue(Operation::Request request, Reply reply, std::uint8_t series = 0);
  /// Appends an operation whose items come from `item_source`, which also collects their answers.
  void queue_streamed(Operation::Request request, std::shared_ptr<ItemSource> item_source,
                      Reply reply);
  /// Append an operation that only replies, whatever the state of the store.
  void queue_reply(Reply reply) { queue({}, std::move(reply)); }
  void queue_text_reply(std::string text);

  /// Gives the unclaimed items to the last operation if that has this `series` and filter `name`.
  bool try_extend(std::uint8_t series, std::string_view name);

  /// The operations that are queued between these two calls are one transaction. They may nest.
  void begin_transaction();
  void end_transaction() {
    assert(transaction_depth_ > 0);
    --transaction_depth_;
  }

  [[nodiscard]] bool has_work() const { return batch_ && !batch_->replies.empty(); }
  /// Returns whether the batch should run before more is queued, which would cost memory and gain
  /// little.
  [[nodiscard]] bool is_full() const;

  enum class Progress {
    /// Every queued operation has replied.
    finished,
    /// Call again, after other clients have had their turn.
    yield,
    /// Do not use the pipeline until `wake` is called, and then call again.
    wait
  };
  /// Runs one slice, and appends the replies that are ready to `out`.
  Progress run(std::string& out);

  /// Returns the number of items that have run since the last call.
  std::size_t take_item_count() { return std::exchange(item_count_, 0); }

  /// For a session that waits on something other than the store.
  void wake() const { wake_(); }

 private:
  struct PooledBatch {
    Job job;
    /// One for each operation.
    std::vector<Reply> replies;
    /// The indexes of the destructive operations that are not logged yet, each with its token's
    /// name.
    std::deque<std::pair<std::size_t, std::string_view>> audited;
  };

  PooledBatch& get_batch() { return batch_ ? *batch_ : acquire_batch(); }
  PooledBatch& acquire_batch();
  static std::vector<std::unique_ptr<PooledBatch>>& get_batch_pool();
  bool send_replies(std::string& out);
  void count_traffic(const Operation& operation);
  void count_query_traffic(const QueryMatches& matches);
  void audit_completed_operations();
  void reserve_scratch();
  void end_batch();

  Store& store_;
  const std::function<void()> wake_;
  std::string address_;
  std::string_view token_name_;
  Scope scope_;
  std::unique_ptr<PooledBatch> batch_;
  std::size_t replied_count_ = 0;
  std::size_t scratch_bytes_ = 0;
  std::size_t item_count_ = 0;

  // The series and the filter name of the last operation.
  std::uint8_t series_ = 0;
  std::string_view series_name_;

  int transaction_depth_ = 0;
  bool has_transaction_operation_ = false;
};

}  // namespace bloomsrv::engine
