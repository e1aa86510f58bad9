#include "operations/operation_result.hpp"

#include <format>

#include "items/text.hpp"

namespace bloomsrv::engine {
namespace {

std::string describe_kind_mismatch(const Settings& target, const Settings& source) {
  constexpr std::string_view layout_advice = " (see --redisbloom-layout)";
  if (target.kind == Kind::frozen) return "a frozen filter can only be replaced";
  if (target.kind == source.kind) {
    return std::format("two filters of the kind {} must both be in RedisBloom's layout{}",
                       name_of(target.kind), layout_advice);
  }
  const bool differs_in_layout = target.kind == Kind::bloom && source.kind == Kind::redisbloom;
  return std::format("the target is of the kind {}, and the source of the kind {}{}",
                     name_of(target.kind), name_of(source.kind),
                     differs_in_layout ? layout_advice : "");
}

std::string describe_merge_error(MergeResult result, const Settings& target,
                                 const Settings& source) {
  switch (result) {
    case MergeResult::seeds_differ:
      return "the seeds differ; create both filters with one seed";
    case MergeResult::shapes_differ:
      return target.kind == Kind::cuckoo
                 ? "the shapes differ; a cuckoo filter takes only a source of the same size with "
                   "no items added outside Redis"
                 : "the shapes differ; create both filters with the same item_count, rate and "
                   "expansion";
    case MergeResult::has_window:
      return "a filter with a window has no fixed shape";
    case MergeResult::too_full:
      return "the union would exceed the target false-positive rate; size both filters for all the "
             "items";
    case MergeResult::item_types_differ:
      return std::format("the target has the item type {}, and the source the item type {}",
                         name_of(target.item_type), name_of(source.item_type));
    case MergeResult::wrong_kind:
      return describe_kind_mismatch(target, source);
    case MergeResult::over_budget:
    case MergeResult::done:
      break;
  }
  return {};
}

}  // namespace

OperationResult make_merge_result(MergeResult result, std::string_view name, const Settings& target,
                                  const Settings& source) {
  if (result == MergeResult::done) return {Status::ok, name};
  if (result == MergeResult::over_budget) return {Status::over_memory_limit, name};
  return OperationResult{Status::cannot_merge, name}.with_detail(
      &ResultDetails::text, "Cannot merge: " + describe_merge_error(result, target, source));
}

std::string format_item_error(ItemType type, std::string_view item,
                              std::optional<std::size_t> index) {
  return std::format("{}, {}, {}", index ? std::format("Item {}", *index + 1) : "The item",
                     items::format_quoted(item),
                     describe_item_error(type, item).value_or("is invalid"));
}

std::string format_error(const OperationResult& result) {
  const std::string_view name = result.name;
  switch (result.status) {
    case Status::not_found:
      return std::format("Filter '{}' not found", name);
    case Status::name_in_use:
      return std::format("Cannot create filter '{}', name is already in use", name);
    case Status::full:
      return std::format("Filter '{}' has a fixed size and is full", name);
    case Status::too_many_layers:
      return std::format("Filter '{}' is full at the limit of {} layers; use a larger expansion",
                         name, max_layers);
    case Status::over_memory_limit:
      if (result.details && !result.details->text.empty()) return result.details->text;
      return std::format("Filter '{}' needs more memory than --max-memory leaves", name);
    case Status::out_of_memory:
      return "The system has no memory for this write";
    case Status::disk_full:
      return "The disk is full, so the write was refused";
    case Status::unavailable:
      return "The journal or the snapshot cannot be written; /readyz or the log says why";
    case Status::replica_stale:
      return "This replica is not up to date with the database; /readyz or the log says why";
    case Status::commit_unknown:
      return "The write was not confirmed, and may or may not take effect; /readyz or the log says "
             "why";
    case Status::not_durable:
      return "Nothing is saved with --in-memory";
    case Status::read_only:
      return std::format("Filter '{}' follows a database table: use /check and /register", name);
    case Status::forbidden:
      return std::format("The name '{}' is outside this token's prefix", name);
    case Status::cannot_merge:
    case Status::invalid_item:
      return result.details->text;
    case Status::query_too_large:
      return "A query may have at most 1,000 filters, and 10,000,000 pairs of an item and a filter";
    case Status::empty_prefix:
      return std::format("No filter has the prefix '{}'", name);
    case Status::cannot_remove:
      return std::format("Filter '{}' cannot remove items; a filter of the kind cuckoo can", name);
    case Status::cannot_claim:
      return std::format(
          "Filter '{}' counts copies, so it takes no claims; a filter of the kind bloom or window "
          "does, and so does a cuckoo filter without counting",
          name);
    case Status::claim_too_large:
      return "A claim may have at most 100,000 items; use one id for each smaller batch";
    case Status::too_many_claims:
      return std::format(
          "Filter '{}' may have at most 500,000 open claims and 10,000,000 claimed items; add or "
          "release some items, or wait for their leases to end",
          name);
    case Status::frozen:
      return std::format(
          "Filter '{}' is frozen, so its items cannot change; those of the kind bloom "
          "can, and bloomsrv freeze --replace swaps in a new list",
          name);
    case Status::wrong_family:
      return std::format("Filter '{}' is of another kind", name);
    case Status::too_many_schemes:
      return "A transaction may bring filters with at most 8 different seeds to one name";
    case Status::invalid_file:
      return "Cannot import the file: " + result.details->text;
    case Status::precondition_failed:
      return std::format(
          "Filter '{}' is missing or does not match If-Match, so nothing was imported; a GET of "
          "the "
          "filter, not of its export, returns the current ETag",
          name);
    case Status::invalid_items:
    case Status::has_effect:
    case Status::in_progress:
    case Status::unchanged:
    case Status::ok:
    case Status::stale_key_scheme:
      break;
  }
  return {};
}

}  // namespace bloomsrv::engine
