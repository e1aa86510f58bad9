#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "cli/io/location.hpp"
#include "client/remote_filter.hpp"
#include "http/filter_json.hpp"

namespace bloomsrv::cli {

using client::get_item_type;
using client::ItemOperation;

/// Consumes batches of items, and produces one answer for each item. Calls throw std::exception
/// with a one-line message for the user.
class ItemSink {
 public:
  virtual ~ItemSink() = default;

  /// Starts `operation` on `items`. The batch is retried after a connection failure only if
  /// `is_idempotent` is true. A check answers `invalid_answer` for an item that is invalid for the
  /// filter's type.
  virtual void submit_batch(ItemOperation operation, std::span<const std::string_view> items,
                            std::span<Answer> answers, bool is_idempotent) = 0;
  /// Completes the oldest submitted batch. REQUIRES: `answers` is the span that was submitted with
  /// it.
  virtual void receive_answers(std::span<Answer> answers) = 0;

  /// Returns true if `submit_batch` is synchronous, and changes are lost unless they are saved.
  [[nodiscard]] virtual bool is_local() const { return false; }
};

/// The filter that a command works on.
class Target : public ItemSink {
 public:
  /// Returns the JSON of GET /filters/NAME, or std::nullopt if the filter does not exist.
  virtual std::optional<http::Json> describe_filter() = 0;
  /// Like `describe_filter`, but a filter file does not stay in memory. The stats may be 0, except
  /// for `inserted` if `counts_items` is true.
  virtual std::optional<http::Json> describe_without_loading(bool /*counts_items*/) {
    return describe_filter();
  }
  /// `settings` has the fields of a REST create request.
  virtual void create_filter(const http::Json& settings) = 0;
  /// Makes `replace_filter` count any later add or remove as a change, even if it changes no item.
  /// A filter file needs no such call, since its lock excludes other commands.
  virtual void watch_filter() {}
  /// Atomically replaces the filter with the filter file that `produce_chunk` yields. With
  /// `requires_unchanged`, throws client::FilterChanged if another writer has changed the filter
  /// since it was described.
  virtual void replace_filter(const ChunkProducer& produce_chunk, bool requires_unchanged) = 0;

  /// Persists the changes so far. A server needs no such call.
  virtual void save_changes() {}
};

/// A filter in this process's memory. It does not exist until `create_filter` is called.
class MemoryTarget : public Target {
 public:
  std::optional<http::Json> describe_filter() override;
  void create_filter(const http::Json& settings) override;
  void replace_filter(const ChunkProducer& /*file*/, bool /*requires_unchanged*/) override {
    throw std::logic_error("MemoryTarget does not support replace_filter");
  }
  void submit_batch(ItemOperation operation, std::span<const std::string_view> items,
                    std::span<Answer> answers, bool is_idempotent) override;
  void receive_answers(std::span<Answer> /*answers*/) override {}
  [[nodiscard]] bool is_local() const override { return true; }

  [[nodiscard]] const Filter& get_filter() const { return *filter_; }

 protected:
  std::unique_ptr<Filter> filter_;
};

/// Opens the server filter or filter file at `location`. With `is_writable`, a file is locked
/// against other writing commands.
std::unique_ptr<Target> open_target(const Location& location, bool is_writable);

/// Returns the result of `target.describe_filter()`. Throws if the filter does not exist.
http::Json require_filter(Target& target, const Location& location);

/// Throws if the description `filter` is that of a frozen filter.
void reject_frozen_filter(const http::Json& filter);

/// Returns the create request's fields for `type`. `bytes` has none, so that it suits servers
/// before 3.0.0.
http::Json make_item_type_fields(ItemType type);

/// Converts the `fields` of a create request with `read`. Throws std::invalid_argument, naming the
/// command-line option, if a field is invalid.
Settings parse_settings(const http::Json& fields,
                        decltype(&http::read_settings) read = http::read_settings_to_create);

}  // namespace bloomsrv::cli
