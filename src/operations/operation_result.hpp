#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bloomsrv/registry.hpp"

namespace bloomsrv::engine {

class Export;

enum class Status : std::uint8_t {
  ok,
  not_found,
  name_in_use,
  full,
  too_many_layers,
  over_memory_limit,
  out_of_memory,
  disk_full,
  unavailable,
  /// A replica cannot confirm that it is up to date.
  replica_stale,
  /// The write may or may not be in the journal.
  commit_unknown,
  not_durable,
  /// The filter is the ReadOnlyFilter.
  read_only,
  /// The name is outside the client's Scope.
  forbidden,
  /// The condition of an Expire did not hold.
  unchanged,
  /// `details->text` has the reason.
  cannot_merge,
  cannot_remove,
  /// A claim on a counting filter.
  cannot_claim,
  /// A claim would exceed the limit for one id, or those for its filter.
  claim_too_large,
  too_many_claims,
  /// A mutation to the items of a frozen filter.
  frozen,
  /// A BF.* command met a cuckoo filter, or a CF.* command another kind.
  wrong_family,
  too_many_schemes,
  query_too_large,
  /// No filter is under the prefix of a Query.
  empty_prefix,
  /// The operation's ItemSource failed, and holds the error.
  invalid_items,
  /// The item at the index `processed_item_count` is invalid for the filter's item type.
  invalid_item,
  /// An import is not a valid filter file or backup.
  invalid_file,
  /// Import::must_exist or Import::expected_version did not hold.
  precondition_failed,
  /// The rest are internal, and never reach a protocol. The items were not hashed with the filter's
  /// key scheme.
  stale_key_scheme,
  /// A dry run found that the mutation would change something.
  has_effect,
  /// The mutation has begun a BulkMutation.
  in_progress,
};

/// The answer for an item that a failed operation did not process.
inline constexpr Answer rejected_answer = 2;

/// A copy of a filter's settings and statistics.
struct FilterInfo {
  FilterId id{};
  Settings settings{};
  /// std::nullopt if the filter never expires.
  std::optional<Time> ttl_ms{};
  /// These two are set only at the Describe::Depth that includes them.
  FilterStats stats{};
  LayerList layers{};
  /// When it expires, on the wall clock. Only a Describe fills it in.
  std::optional<Time> expiry_date{};
  /// See StoredEntry::get_version. Only a Describe fills it in.
  std::uint64_t version = 0;
};

struct ListedFilter {
  std::string name;
  FilterId id;
  Kind kind;
};

/// The fields of a result that few operations set, allocated separately to keep results small.
struct ResultDetails {
  FilterInfo filter{};
  /// The storage for an owned `OperationResult::name`, an error's message, or a dump's chunk.
  std::string text{};
  /// For ReadDump: the iterator of the next chunk, or 0 after the last.
  std::int64_t next_iterator = 0;
  std::vector<ListedFilter> list{};
  /// The filters that CountFilters found, a DeleteAll deleted, or an Import installed or merged.
  std::size_t filter_count = 0;
  std::shared_ptr<Export> stream{};
  /// The filters of an Import that could not be merged, each with its error message.
  std::vector<std::pair<std::string_view, std::string>> merge_failures{};
};

/// The result of one operation. It refers to no filter, so it does not change after it is made.
struct OperationResult {
  Status status = Status::ok;
  /// The filter that the status is about.
  std::string_view name{};
  /// The number of leading items that were looked up, added, removed or claimed.
  std::size_t processed_item_count = 0;
  /// For a Lookup or an ItemMutation: the items, and for each whether it was found, new or removed,
  /// or `rejected_answer` or `invalid_answer`.
  std::span<const std::string_view> items{};
  std::span<const Answer> answers{};
  std::unique_ptr<ResultDetails> details{};
  /// For a failed ItemMutation: whether the filter existed and rejected an item.
  bool has_reached_filter = false;
  /// For a Delete, an Expire or a Rename.
  bool has_destroyed_filter = false;
  /// Whether any answer is `invalid_answer`.
  bool has_invalid_items = false;
  /// The type for which those items, or the item of Status::invalid_item, are invalid.
  ItemType item_type = ItemType::bytes;
  /// For CountCopies.
  std::uint64_t copy_count = 0;

  [[nodiscard]] bool is_ok() const { return status == Status::ok; }

  /// For a read, to which a missing filter is a valid answer.
  [[nodiscard]] bool is_ok_or_not_found() const { return is_ok() || status == Status::not_found; }

  /// REQUIRES: the operation described, created or imported a filter, or found its name in use.
  [[nodiscard]] const FilterInfo& get_filter_info() const { return details->filter; }

  /// Sets `name` to a text that the result owns.
  void set_owned_name(std::string owned_name) {
    details = std::make_unique<ResultDetails>(ResultDetails{.text = std::move(owned_name)});
    name = details->text;
  }

  /// Allocates `details` with `field` set to `value`.
  template <typename Field>
  OperationResult&& with_detail(Field ResultDetails::* field,
                                std::type_identity_t<Field> value) && {
    details = std::make_unique<ResultDetails>();
    (*details).*field = std::move(value);
    return std::move(*this);
  }
};

/// Returns the result of merging a filter with the settings `source` into the filter `name`.
OperationResult make_merge_result(MergeResult result, std::string_view name, const Settings& target,
                                  const Settings& source);

/// Returns the message for an `item` that is invalid for `type`, with its `index` if it has one.
std::string format_item_error(ItemType type, std::string_view item,
                              std::optional<std::size_t> index = std::nullopt);

/// Returns the message that tells a user why the operation failed.
std::string format_error(const OperationResult& result);

}  // namespace bloomsrv::engine
