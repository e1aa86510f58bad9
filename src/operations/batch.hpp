#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "items/item_list.hpp"
#include "operations/operation_result.hpp"
#include "operations/packed_answers.hpp"
#include "operations/read.hpp"

// A batch is the requests that one client sent together, as plain data:
//
//   batch     := operation*
//   operation := (no request | read | mutation | save), its items, and later its result
//
// The operations run in order. Running them together lets single lookups share a prefetch, and lets
// writes share a sync.
namespace bloomsrv::engine {

/// Completes once a snapshot holds every mutation before it.
struct Save {};

/// Supplies the items of an operation that has too many to hold at once, and collects their
/// answers.
class ItemSource {
 public:
  /// About how many items `read_items` should append. A request with more should use an ItemSource.
  static constexpr std::size_t typical_item_count = 32 << 10;

  enum class Progress { more, last, failed };

  virtual ~ItemSource() = default;

  /// Appends zero or more items to `items`, within a few milliseconds.
  virtual Progress read_items(items::ItemList& items) = 0;

  /// One answer for each item that has been processed.
  PackedAnswers answers;
};

/// One request of a batch, with its items and its result.
struct Operation {
  /// An operation with no request keeps the result that it was queued with.
  using Request = std::variant<std::monostate, Read, Mutation, Save>;

  [[nodiscard]] bool has_request() const {
    return !std::holds_alternative<std::monostate>(request);
  }
  [[nodiscard]] bool is_mutation() const { return std::holds_alternative<Mutation>(request); }
  /// Returns null unless the request is a Mutation.
  [[nodiscard]] Mutation* get_mutation() { return std::get_if<Mutation>(&request); }
  [[nodiscard]] const Mutation* get_mutation() const { return std::get_if<Mutation>(&request); }

  template <typename ReadType>
  [[nodiscard]] bool is_read_of() const {
    return std::get_if<ReadType>(std::get_if<Read>(&request)) != nullptr;
  }
  /// Returns whether the result depends on which filters exist.
  [[nodiscard]] bool is_listing() const {
    return is_read_of<List>() || is_read_of<CountFilters>() ||
           (is_read_of<Query>() && get_names().has_unnamed());
  }

  [[nodiscard]] FilterNames get_names() const {
    if (const auto* const read = std::get_if<Read>(&request)) return engine::get_names(*read);
    return is_mutation() ? engine::get_names(*get_mutation()) : FilterNames();
  }

  Request request;
  /// The range of its items in `Batch::items`, unless it has an `item_source`.
  std::size_t first_item_index = 0;
  std::size_t item_count = 0;
  /// An operation with a source is never part of a transaction.
  std::shared_ptr<ItemSource> item_source{};
  /// Whether it is in one transaction with the previous operation. No other client's write comes
  /// between the two, and they are journaled in one record.
  bool joins_transaction = false;
  OperationResult result{};
};

struct Batch {
  std::vector<Operation> operations;
  items::ItemList items;
};

}  // namespace bloomsrv::engine
